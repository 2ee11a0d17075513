package bus_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// watermill-nats can send on a channel that it has closed. The race detector sees that more often than it panics.
func TestFollowingEndsCleanlyWhileEventsArrive(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	var publishing sync.WaitGroup
	t.Cleanup(publishing.Wait)
	publishing.Go(func() {
		for t.Context().Err() == nil {
			for range 20 {
				_ = b.Conn.Publish(events.HaltedSubject, []byte("{}"))
			}
			_, _ = b.JS.Publish(t.Context(), events.HaltedSubject, []byte("{}"))
		}
	})
	for range 100 {
		ctx, stop := context.WithCancel(t.Context())
		b.Follow(ctx, bus.On(events.KindJob, func(string, events.Job) { stop() }))
		stop()
	}
}

func TestAnEventThatCannotBeHandledGoesToThePoisonSubject(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	poisoned, err := b.Conn.SubscribeSync(bus.PoisonSubject)
	require.NoError(t, err)
	reasons := make(chan string, 1000)
	var following sync.WaitGroup
	t.Cleanup(following.Wait)
	following.Go(func() {
		b.Follow(t.Context(), bus.On(events.KindJob, func(_ string, event events.Job) {
			if event.Reason == "panic" {
				panic("a bug in the handler")
			}
			reasons <- event.Reason
		}))
	})
	require.Eventually(t, func() bool {
		return b.Conn.Publish(events.HaltedSubject, []byte(`{"reason":"full"}`)) == nil && len(reasons) > 0
	}, time.Minute, 20*time.Millisecond)
	require.Equal(t, "full", <-reasons)

	panicsBefore := fault.Panics()
	for _, body := range []string{`{"reason":1}`, `{"reason":"panic"}`} {
		require.NoError(t, b.Conn.Publish(events.HaltedSubject, []byte(body)))
		copied, err := poisoned.NextMsg(time.Minute)
		require.NoError(t, err)
		require.Equal(t, body, string(copied.Data))
	}
	require.Greater(t, fault.Panics(), panicsBefore)
}
