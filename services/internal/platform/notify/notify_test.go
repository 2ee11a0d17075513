package notify_test

import (
	"context"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

func raised(signal <-chan struct{}) bool {
	select {
	case <-signal:
		return true
	default:
		return false
	}
}

func TestSleepReportsWhetherTheContextEndedFirst(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	assert.True(t, notify.Sleep(ctx, time.Millisecond))
	cancel()
	assert.False(t, notify.Sleep(ctx, time.Hour))
}

func TestASignalWakesOnceHoweverOftenItWasRaised(t *testing.T) {
	signal := notify.NewSignal()
	assert.False(t, raised(signal))
	signal.Raise()
	signal.Raise()
	assert.True(t, raised(signal))
	assert.False(t, raised(signal))
}

func TestABroadcastWakesAllWhoWaitAndNobodyWhoComesLater(t *testing.T) {
	var broadcast notify.Broadcast
	broadcast.Raise()
	first := broadcast.Next()
	second := broadcast.Next()
	assert.False(t, raised(first))
	broadcast.Raise()
	assert.True(t, raised(first))
	assert.True(t, raised(second))
	assert.False(t, raised(broadcast.Next()))
}
