package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// stageMove stages a row that takes a mirror from one load to another.
func stageMove(table *committest.Table, from, to int64) *commit.Change {
	change := table.Stage(to)
	change.Postgres = &commit.PostgresMove{From: pgmirror.State{Load: from}, To: pgmirror.State{Load: to}}
	return change
}

func TestABatchCommitsOnlyIfTheMirrorIsWhereItBegan(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	require.NoError(t, table.Finish(stageMove(table, 0, 1)))
	rival := stageMove(table, 1, 3)
	require.NoError(t, table.Finish(stageMove(table, 1, 2)))
	require.ErrorIs(t, table.Finish(rival), commit.ErrStale)
	require.Equal(t, []int64{1, 2}, table.IDs())
}

func TestATaskThatChangesRowsEndsAMirror(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	require.NoError(t, table.Finish(stageMove(table, 0, 1)))
	isMirror := func() bool {
		state, err := commit.StateOf(table.Newest())
		require.NoError(t, err)
		return state.Postgres.IsMirror()
	}
	for _, kind := range []commit.Kind{commit.Compaction, commit.Removal} {
		require.True(t, isMirror())
		change := table.StageRewrite(committest.Columns(), committest.Row(1))
		change.Kind = kind
		require.NoError(t, table.Finish(change))
	}
	require.False(t, isMirror())
}

func TestAnEngineChangesNeitherRowsNorColumnsOfAMirror(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	first := table.Newest().CurrentSnapshotID
	table.Append(2)
	table.Policy.MirrorsPostgres = true

	for _, edit := range []committest.Edit{
		table.Insert(datafile.Parquet, committest.Columns(), committest.Row(3)),
		committest.SetBranch(catalog.MainBranch, first),
		committest.SetColumns(committest.With(committest.Columns(), 2, "added", schema.Long)),
	} {
		require.ErrorContains(t, table.Propose(edit), "mirrors a table of PostgreSQL")
	}
	require.NoError(t, table.Propose(committest.SetBranch("old", first), committest.SortBy(1)))
	require.Equal(t, []int64{1, 2}, table.IDs())
}
