package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

func TestBatchesAreAdmittedInTheOrderOfAsking(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &CommitQueue{free: 1}
		join := func() *place { return queue.join(notify.NewSignal()) }
		first, dropped, second, third := join(), join(), join(), join()
		require.True(t, first.isAdmitted())

		dropped.leave()
		require.False(t, second.isAdmitted())
		first.leave()
		first.leave()
		require.True(t, second.wake.Lower())
		require.True(t, second.isAdmitted())
		require.False(t, third.isAdmitted(), "a place is freed only once")
		require.False(t, dropped.isAdmitted())
	})
}

func TestACommitThatHangsLosesItsPlace(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		queue := &CommitQueue{free: 1}
		hanging := queue.join(notify.NewSignal())
		next := queue.join(notify.NewSignal())
		time.Sleep(longCommit)
		synctest.Wait()
		require.True(t, next.isAdmitted())

		hanging.leave()
		require.Zero(t, queue.free)
		next.leave()
		require.Equal(t, 1, queue.free)
	})
}
