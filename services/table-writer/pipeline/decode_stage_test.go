package pipeline

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
)

func TestABatchGrowsWhileTheCommitBeforeItLasts(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		stages := newBareStages(t, bareOptions{buffer: 3})
		in := ingestInput()
		in.subscription = &fakeSubscription{}
		pacer := newPacer(stages.decoding, NewCommitQueue(1))
		sealed := func(after time.Duration) int {
			time.Sleep(after)
			require.NoError(t, pacer.sealIfDue(t.Context()))
			return len(stages.sealed)
		}
		stages.add(t, in, 1)
		require.Equal(t, 0, sealed(time.Minute))
		require.Equal(t, 1, sealed(time.Hour))
		for range 2 {
			stages.add(t, in, 1)
			require.Equal(t, 1, sealed(time.Hour))
		}
		stages.inFlight.end(<-stages.sealed)
		require.Len(t, stages.inFlight.ended, 1)
		require.Equal(t, 1, sealed(0))
		require.EqualValues(t, 2, (<-stages.sealed).rows.Events)
	})
}

func TestEachBatchIsPlannedOnTheOneBeforeIt(t *testing.T) {
	stages := newBareStages(t, bareOptions{buffer: 2})
	in := ingestInput()
	for i, body := range []string{`{"id":1}`, `{"id":2,"name":"two"}`} {
		require.NoError(t, stages.decoding.add(t.Context(), in, []source.Message{message(uint64(i+1), body)}, 0))
		require.NoError(t, stages.decoding.seal(t.Context()))
	}
	first := <-stages.sealed
	second := <-stages.sealed
	require.Same(t, first.change.Columns, second.change.Before)
	require.Equal(t, first.change.LastColumnID, second.change.LastColumnIDBefore)
	require.Greater(t, second.change.LastColumnID, first.change.LastColumnID)
	require.Equal(t, first.last.Sequence, second.tally.after)
}

func TestAVetoedBatchIsReadAgainAsRejectsAndEndsWhereItDid(t *testing.T) {
	stages := newBareStages(t, bareOptions{buffer: 2})
	stages.decoding.veto = &veto{stream: events.IngestStream, last: checkpoint.Point{Sequence: 2, Time: time.Now()}, reason: "no"}
	in := ingestInput()
	for range 3 {
		stages.add(t, in, 1)
	}
	require.NoError(t, stages.decoding.seal(t.Context()))

	vetoed := <-stages.sealed
	require.Len(t, vetoed.rejects, 2)
	require.Zero(t, vetoed.rows.Events)
	later := <-stages.sealed
	require.Empty(t, later.rejects)
	require.EqualValues(t, 1, later.rows.Events)
}

func TestAVetoSparesNewMessagesWithTheSameSequences(t *testing.T) {
	at := time.Now()
	v := &veto{stream: "S", last: checkpoint.Point{Sequence: 5, Time: at}}
	require.True(t, v.covers("S", source.Message{Sequence: 5, Nanos: at.UnixNano()}))
	require.False(t, v.covers("S", source.Message{Sequence: 1, Nanos: at.UnixNano() + 1}))
	require.False(t, v.covers("OTHER", source.Message{Sequence: 1}))
}

func TestABatchThatIsShortOfMemoryIsPackedAndSealedOnlyIfThatGainsLittle(t *testing.T) {
	stages := newBareStages(t, bareOptions{buffer: 1})
	stages.memory.largestPacked = 1 << 20
	in := ingestInput()
	stages.add(t, in, 20_000)
	stages.decoding.reportSize()
	before := stages.memory.Budget.Used()

	require.NoError(t, stages.decoding.relieve(t.Context()))
	require.Empty(t, stages.sealed)
	require.Less(t, stages.memory.Budget.Used(), before/2)

	require.NoError(t, stages.decoding.relieve(t.Context()))
	b := <-stages.sealed
	require.Len(t, slices.Collect(b.rows.Rows.All()), 20_000)
	stages.inFlight.end(b)
	require.Zero(t, stages.memory.Budget.Used())

	stages.add(t, in, 500_000)
	require.NoError(t, stages.decoding.relieve(t.Context()))
	require.Len(t, stages.sealed, 1, "it would be too large to unpack")
}
