package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

func TestTheGraceOfABacklogGrowsWithTheTablesAndIsBoundedByTheInterval(t *testing.T) {
	require.Equal(t, 10*time.Second, backlogGrace(5*time.Second, 1))
	require.Equal(t, 15*time.Second, backlogGrace(5*time.Second, 100))
	require.Equal(t, 100*time.Second, backlogGrace(5*time.Second, 1000))
	require.Equal(t, 200*time.Millisecond, backlogGrace(100*time.Millisecond, 1))
	require.Equal(t, 2*time.Second, backlogGrace(100*time.Millisecond, 1000))
}

// fillQueue takes every place of the stage's queue, shortly before a batch that opens now is due.
func (f *fedStages) fillQueue() (others []*place) {
	time.Sleep(f.decoding.planner.settings.CommitInterval - longCommit/2)
	for range 2 * placesPerCore {
		others = append(others, f.stage.pacer.queue.join(notify.NewSignal()))
	}
	time.Sleep(longCommit / 2)
	synctest.Wait()
	return others
}

func TestADueBatchGrowsUntilItHasAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		f.deliver("A", event)
		others := f.fillQueue()
		f.deliver("A", event)
		require.Empty(t, f.commitSealed())
		require.True(t, f.inFlight.queued.Load())

		others[0].leave()
		require.Equal(t, []string{"A 1-2"}, f.commitSealed())
		require.False(t, f.inFlight.queued.Load())
		require.True(t, f.stage.pacer.queue.join(notify.NewSignal()).isAdmitted(), "the batch gave its place back")
	})
}

func TestAStopDoesNotWaitForAPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		f := startSourceStage(t, "", "A")
		f.deliver("A", event)
		f.fillQueue()
		f.stop()
		require.NoError(t, <-f.ended)
		require.Equal(t, []string{"A 1-1"}, f.commitSealed())
		require.Empty(t, f.stage.pacer.queue.waiting)
	})
}
