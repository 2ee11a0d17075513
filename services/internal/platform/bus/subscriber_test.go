package bus_test

import (
	"context"
	"sync"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

// watermill-nats can send on a channel that it has closed. The race detector sees that more often than it panics.
func TestFollowingEndsCleanlyWhileEventsArrive(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	var publishing sync.WaitGroup
	t.Cleanup(publishing.Wait)
	publishing.Go(func() {
		for t.Context().Err() == nil {
			for range 20 {
				_ = b.Conn.Publish(events.HaltedSubject, nil)
			}
			_, _ = b.JS.Publish(t.Context(), events.HaltedSubject, nil)
		}
	})
	for range 100 {
		ctx, stop := context.WithCancel(t.Context())
		assert.NoError(t, b.Follow(ctx, []string{events.KindJob.All()}, func(string, []byte) error {
			stop()
			return nil
		}))
		stop()
	}
}
