package commit_test

import (
	"context"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// appendedTwice returns a table with the ids 1 and 2, and its first snapshot.
func appendedTwice(t *testing.T) (*committest.Table, *catalog.Snapshot) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	first := table.Newest().Current()
	table.Append(2)
	return table, first
}

func TestABatchThatWasPlannedBeforeARewindIsStale(t *testing.T) {
	table, first := appendedTwice(t)
	begunBefore := table.Stage(3)
	require.NoError(t, table.Finish(table.StageRewind(first)))
	require.ErrorIs(t, table.Finish(begunBefore), commit.ErrStale)

	onlyPlannedBefore := table.Stage(4)
	onlyPlannedBefore.LastRewind = 0
	require.ErrorIs(t, table.Finish(onlyPlannedBefore), commit.ErrStale)
	table.Append(5)
	require.Equal(t, []int64{1, 5}, table.IDs())
}

func TestARewindAlsoUndoesLaterBatchesOfTheIngestStreamAndNothingElse(t *testing.T) {
	table, first := appendedTwice(t)
	rewind := table.StageRewind(first)
	table.Delete(1)
	require.ErrorIs(t, table.Finish(rewind), commit.ErrStale)

	rewind = table.StageRewind(first)
	batch := table.Stage(3, 4)
	batch.Source = &events.Source{Stream: events.IngestStream, FirstSequence: 1, LastSequence: 1}
	require.NoError(t, table.Finish(batch))
	require.NoError(t, table.Finish(rewind))
	require.Equal(t, []int64{1}, table.IDs())
	require.EqualValues(t, 2, commit.UndoneBy(table.Newest().Current().Summary()).AddedRows)
}

func TestTheHoldOfAKilledRewindEndsOnlyOnceItCannotCommit(t *testing.T) {
	table, first := appendedTwice(t)
	isHeld := func() bool {
		holds, err := commit.ListHolds(t.Context(), table.Store, "")
		require.NoError(t, err)
		head := table.Newest()
		state, err := commit.StateOf(head)
		require.NoError(t, err)
		return holds.On(head, state)
	}
	require.False(t, isHeld())
	killed := table.StageRewind(first)
	require.True(t, isHeld())
	_, err := table.CleanFailed(t.Context(), table.Owner, table.Policy, time.Now())
	require.NoError(t, err)
	require.False(t, isHeld())
	require.ErrorIs(t, table.Finish(killed), commit.ErrStale)

	slow := table.StageRewind(first)
	table.Impose(func(next *catalog.Metadata) { next.LastUpdatedMS += (2 * time.Hour).Milliseconds() })
	require.False(t, isHeld())
	require.ErrorIs(t, table.Finish(slow), commit.ErrStale)
}

func TestEachPartOfTheStateGoesBackOrIsKnownToStay(t *testing.T) {
	stays := []string{"Epochs", "SeriesEnds", "Announced", "Sent", "Numbers", "FieldNames", "LastMinor", "LastFull", "FullSequence"}
	// A mirror of PostgreSQL cannot be rewound. In a table that has been one, a rewind clears these.
	stays = append(stays, "Postgres", "StagedList", "Differences")
	for _, field := range reflect.VisibleFields(reflect.TypeFor[commit.State]()) {
		_, goesBack := reflect.TypeFor[commit.Position]().FieldByName(field.Name)
		require.NotEqual(t, goesBack, slices.Contains(stays, field.Name), "does a rewind take State.%s back?", field.Name)
	}
}

// asOutside is a catalog whose tables count as those of a REST catalog, in which engines commit past lakemill.
type asOutside struct{ catalog.Catalog }

func (c asOutside) Load(ctx context.Context, name events.Table, _ *catalog.Table) (*catalog.Table, error) {
	head, err := c.Catalog.Load(ctx, name, nil)
	if err != nil {
		return nil, err
	}
	outside := *head
	outside.Outside = true
	return &outside, nil
}

func TestARollbackInAnOutsideCatalogGetsOneSnapshot(t *testing.T) {
	table, first := appendedTwice(t)
	table.Impose(committest.SetBranch(catalog.MainBranch, first.ID))
	table.Catalog = asOutside{table.Catalog}
	for range 2 {
		_, err := table.RecordRollbacks(t.Context(), table.Newest(), table.Owner, table.Policy)
		require.NoError(t, err)
	}
	told := table.Newest().Current()
	require.EqualValues(t, 3, told.Sequence)
	require.Equal(t, string(events.CauseRollback), told.Summary()[commit.SummaryCause])
	require.Equal(t, first.Sequence, commit.UndoneBy(told.Summary()).ToSequenceNumber)
	require.Equal(t, []int64{1}, table.IDs())
}
