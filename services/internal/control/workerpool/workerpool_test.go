package workerpool_test

import (
	"context"
	"io"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/workerpool"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
)

type worker struct{ running atomic.Bool }

func (w *worker) Run(ctx context.Context) {
	w.running.Store(true)
	<-ctx.Done()
	w.running.Store(false)
}

func TestEachTableHasOneWorkerThatRunsOnlyWhileThePoolWorks(t *testing.T) {
	group, err := bustest.Connect(t, bustest.Server(t)).Join(t.Context(), "workers")
	require.NoError(t, err)
	defer group.Leave()
	workers := workerpool.New(group, func(events.Table) *worker { return new(worker) })
	_, started := workers.Get("a.early")
	require.False(t, started)

	var first *worker
	err = workers.Work(t.Context(), func(context.Context) error {
		first, _ = workers.Get("a.b")
		again, _ := workers.Get("a.b")
		assert.Same(t, first, again)
		assert.Eventually(t, first.running.Load, 20*time.Second, time.Millisecond)
		return io.EOF
	})
	require.ErrorIs(t, err, io.EOF)
	assert.False(t, first.running.Load())
	_, started = workers.Get("a.late")
	assert.False(t, started)
	assert.Len(t, workers.All(), 1)
}
