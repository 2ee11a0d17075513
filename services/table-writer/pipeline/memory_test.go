package pipeline

import (
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

func TestTheLargestOpenBatchIsSealedWhenMemoryIsShort(t *testing.T) {
	memory := NewMemory(3 * 1600)
	small := notify.NewSignal()
	large := notify.NewSignal()
	memory.resizeOpen(large, 900)
	memory.resizeOpen(small, 300)
	require.Empty(t, large)

	memory.resizeOpen(small, 301)
	require.Len(t, large, 1)
	require.Empty(t, small)
}

func TestOnlyARunInALongCommitIsShed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		memory := NewMemory(3 * 1000)
		var shed []string
		running := func(name string, holds int64, stage string) *Pipeline {
			p := &Pipeline{Activity: &Activity{}}
			r := &run{inFlight: newInFlight(&memory.Budget, false), shed: func() { shed = append(shed, name) }}
			r.inFlight.hold(holds)
			p.running.Store(r)
			p.Activity.Enter(stage)
			return p
		}
		pipelines := []*Pipeline{running("large", 400, StageHooks), running("small", 100, StageHooks), running("idle", 500, "")}
		memory.shedHanging(pipelines, true)
		require.Empty(t, shed)

		time.Sleep(longCommit)
		memory.shedHanging(pipelines[:1], true)
		require.Empty(t, shed, "a table that is alone holds up no other")
		memory.shedHanging(pipelines, false)
		require.Equal(t, []string{"large"}, shed)
		memory.shedHanging(pipelines, true)
		require.Equal(t, []string{"large", "large", "small"}, shed)
	})
}
