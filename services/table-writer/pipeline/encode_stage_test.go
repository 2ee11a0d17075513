package pipeline

import (
	"context"
	"testing"
	"testing/synctest"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
)

func TestBatchesKeepTheirOrderOnSeveralCores(t *testing.T) {
	stages := newBareStages(t, bareOptions{format: datafile.Parquet, cores: 4})
	sizes := []int{50_000, 1, 20_000, 2, 3, 30_000, 4}
	encoded := stages.encode(t.Context(), t, len(sizes))
	in := ingestInput()
	for _, size := range sizes {
		stages.add(t, in, size)
		require.NoError(t, stages.decoding.seal(t.Context()))
	}
	close(stages.sealed)

	var got []int
	for b := range encoded {
		got = append(got, int(b.files[0].summary.Rows))
		stages.inFlight.end(b)
	}
	require.Equal(t, sizes, got)
	require.Zero(t, stages.memory.Budget.Used())
}

func TestATableWhoseCommitHangsLeavesMemoryForOthers(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stages := newBareStages(t, bareOptions{cores: 8, memory: 12 << 20, buffer: 8})
		in := ingestInput()
		for len(stages.sealed) < cap(stages.sealed) {
			stages.add(t, in, 1000)
		}
		close(stages.sealed)
		encoded := stages.encode(t.Context(), t, 0)
		synctest.Wait()
		require.GreaterOrEqual(t, len(stages.sealed), cap(stages.sealed)-2, "each is a quarter of the budget")
		for b := range encoded {
			stages.inFlight.end(b)
		}
	})
}

func TestAShedRunDropsEveryWaitingBatchAndItsMemory(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stages := newBareStages(t, bareOptions{cores: 2, buffer: 3})
		in := ingestInput()
		for range 3 {
			stages.add(t, in, 10)
			require.NoError(t, stages.decoding.seal(t.Context()))
		}
		close(stages.sealed)
		reading, shed := context.WithCancel(t.Context())
		encoded := stages.encode(reading, t, 0)
		stages.inFlight.end(<-encoded)
		shed()
		synctest.Wait()

		_, more := <-encoded
		require.False(t, more)
		require.False(t, stages.inFlight.any())
		require.Zero(t, stages.memory.Budget.Used())
	})
}
