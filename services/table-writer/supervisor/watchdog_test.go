package supervisor

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// watched is a table that counts as stalled after a minute. Its stream's last message is very old.
type watched struct {
	*watchdog
	t    *testing.T
	last uint64
}

func newWatched(t *testing.T) *watched {
	w := &watched{t: t}
	w.watchdog = &watchdog{
		pipeline:      pipeline.New(&pipeline.Shared{}, pipeline.Table{}),
		limits:        Limits{StallAfter: func(time.Duration) time.Duration { return time.Minute }},
		defaultInputs: []checkpoint.Input{{Stream: "S"}},
		queued:        func() bool { return false },
		oldestAge: func(_ context.Context, _ checkpoint.Input, after uint64) (time.Duration, bool, error) {
			return 24 * time.Hour, w.last > after, nil
		},
	}
	w.pipeline.Activity.ResetQuiet()
	return w
}

func (w *watched) stalledAfter(pause time.Duration) time.Duration {
	time.Sleep(pause)
	waited, err := w.stalledFor(w.t.Context())
	require.NoError(w.t, err)
	return waited
}

func TestATableIsStalledOnceMessagesHaveWaitedWithNoCommit(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.pipeline.Progress.StartAt(map[string]pipeline.Position{"S": {Sequence: 5}})
		w.last = 6
		require.Zero(t, w.stalledAfter(59*time.Second))
		require.Equal(t, time.Minute, w.stalledAfter(time.Second))

		w.pipeline.Activity.ResetQuiet()
		require.Zero(t, w.stalledAfter(time.Second))
	})
}

func TestOldMessagesWaitOnlyFromWhenTheyAppear(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.pipeline.Progress.StartAt(map[string]pipeline.Position{"S": {Sequence: 5}})
		require.Zero(t, w.stalledAfter(time.Hour))
		w.last = 6
		require.Zero(t, w.stalledAfter(time.Second))
		require.Equal(t, time.Minute, w.stalledAfter(59*time.Second))
	})
}

func TestATableThatIsBeingOpenedIsStalledOnlyIfThatTakesLong(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.last = 1
		require.Zero(t, w.stalledAfter(time.Hour))
		w.pipeline.Activity.Enter(pipeline.StageOpen)
		require.Zero(t, w.stalledAfter(time.Second))
		require.NotZero(t, w.stalledAfter(time.Minute))
	})
}

func TestATableInTheCommitQueueIsStalledByTheAgeOfItsMessagesWhichIsAskedOnce(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWatched(t)
		w.pipeline.Progress.StartAt(map[string]pipeline.Position{"S": {Sequence: 5}})
		w.queued = func() bool { return true }
		asked := 0
		w.oldestAge = func(context.Context, checkpoint.Input, uint64) (time.Duration, bool, error) {
			asked++
			return 10 * time.Second, true, nil
		}
		require.Zero(t, w.stalledAfter(time.Hour), "the time before the first message does not count")
		require.Zero(t, w.stalledAfter(49*time.Second))
		require.Equal(t, time.Minute, w.stalledAfter(time.Second))
		require.Equal(t, 1, asked)

		w.pipeline.Activity.ResetQuiet()
		require.Zero(t, w.stalledAfter(time.Minute))
		require.Equal(t, 2, asked)
	})
}
