package task_test

import (
	"context"
	"errors"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// ended is a context with which Take does not wait.
func ended() context.Context {
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	return ctx
}

func TestARepeatedTaskIsBegunOnceAndReportsItsOutcome(t *testing.T) {
	queue := task.Queue{Waiting: notify.NewSignal()}
	asked := task.Request{ID: "1", Task: task.Optimize{Full: true}}
	queue.Take(ended(), asked)
	require.Len(t, queue.Waiting, 1)
	progress := queue.Next()
	require.Equal(t, asked, progress.Request)
	progress.Update(func(r *task.Report) { r.AddedRows = 5 })
	require.Equal(t, task.Report{AddedRows: 5}, queue.Take(ended(), asked))
	require.Nil(t, queue.Next())

	queue.Finish(t.Context(), progress, fault.Permanentf("free some space", "the disk is full"))
	require.Equal(t, task.Report{Done: true, AddedRows: 5, Error: "the disk is full; free some space"}, queue.Take(t.Context(), asked))
}

func TestATaskThatWasCutShortIsBegunAgainOnItsNextRepeat(t *testing.T) {
	queue := task.Queue{Waiting: notify.NewSignal()}
	asked := task.Request{ID: "1"}
	queue.Take(ended(), asked)
	queue.Finish(ended(), queue.Next(), errors.New("stopped"))
	require.False(t, queue.Take(ended(), asked).Done)
	require.NotNil(t, queue.Next())
}
