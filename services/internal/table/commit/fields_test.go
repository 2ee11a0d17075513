package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

var (
	wholePrices    = committest.With(committest.Columns(), 2, "price", schema.Long)
	fractionPrices = committest.With(committest.Columns(), 3, "price", schema.Double)
)

// priced returns a table whose column price is a long, with the one row {1, 10}.
func priced(t *testing.T) *committest.Table {
	table := committest.Open(t, storetest.Dir(t))
	require.NoError(t, table.Finish(table.StageRows(wholePrices, committest.Row(1, 10))))
	return table
}

func stageWidening(table *committest.Table) *commit.Change {
	change := table.StageRewrite(fractionPrices, committest.Row(1, 10.0))
	change.Alone = true
	return change
}

func TestARewriteKeepsEveryColumnOfTheRowsThatItRead(t *testing.T) {
	table := priced(t)
	withCoupon := committest.With(wholePrices, 3, "coupon", schema.String)

	plannedBeforeTheColumn := table.StageRewrite(wholePrices, committest.Row(1, 10))
	require.NoError(t, table.Finish(table.StageRows(withCoupon, committest.Row(2, 20, "A"))))
	require.NoError(t, table.Finish(plannedBeforeTheColumn))

	err := table.Finish(table.StageRewrite(wholePrices, committest.Row(1, 10), committest.Row(2, 20)))
	require.ErrorIs(t, err, commit.ErrStale)
	require.ErrorContains(t, err, "coupon")
	table.RequireRows(`{"id":1,"price":10}`, `{"id":2,"price":20,"coupon":"A"}`)
}

func TestNoBranchGoesBackBehindAChangeOfType(t *testing.T) {
	for _, recorded := range []bool{true, false} {
		table := committest.Open(t, storetest.Dir(t))
		table.Append(0)
		beforeTheColumn := table.Newest().CurrentSnapshotID
		require.NoError(t, table.Finish(table.StageRewrite(wholePrices, committest.Row(1, 10))))
		beforeTheChange := table.Newest().CurrentSnapshotID
		require.NoError(t, table.Finish(stageWidening(table)))
		if !recorded {
			// An earlier release left only the schemas to tell of the change.
			table.Impose(func(next *catalog.Metadata) { delete(next.Properties, "lakemill.replaced-fields") })
		}

		for _, branch := range []string{catalog.MainBranch, "audit"} {
			err := table.Propose(committest.SetBranch(branch, beforeTheChange))
			require.ErrorIs(t, err, commit.ErrInvalid)
			require.ErrorContains(t, err, "price")
		}
		require.ErrorIs(t, table.Propose(committest.SetColumns(wholePrices)), commit.ErrInvalid)
		require.ErrorIs(t, table.Propose(committest.SortBy(2)), commit.ErrInvalid)
		table.RequireRows(`{"id":1,"price":10}`)

		tag := func(next *catalog.Metadata) { next.Refs["v1"] = catalog.Ref{SnapshotID: beforeTheChange, Type: "tag"} }
		require.NoError(t, table.Propose(tag))
		require.ErrorIs(t, table.Propose(committest.SetBranch("v1", beforeTheChange)), commit.ErrInvalid)
		require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, beforeTheColumn)))
	}
}

func TestATagLeadsBehindNoChangeOfTypeThatOnlyTheArchiveTellsOf(t *testing.T) {
	table := priced(t)
	tagged := table.Newest().CurrentSnapshotID
	require.NoError(t, table.Finish(stageWidening(table)))
	widening := table.Newest().Current()
	require.NoError(t, table.Finish(table.StageRows(fractionPrices, committest.Row(2, 0.5))))
	afterTheChange := table.Newest().CurrentSnapshotID
	require.NoError(t, table.Finish(table.StageRows(fractionPrices, committest.Row(3, 1.5))))
	// An earlier release kept no list of its changes, and has archived the commit that made this one.
	require.NoError(t, table.Newest().Archive(t.Context(), table.Store, []*catalog.Snapshot{widening}))
	table.Impose(func(next *catalog.Metadata) {
		delete(next.Properties, "lakemill.replaced-fields")
		next.Refs["v1"] = catalog.Ref{SnapshotID: tagged, Type: "tag"}
		next.DropSnapshots(map[int64]bool{widening.ID: true})
	})

	for _, branch := range []string{catalog.MainBranch, "audit"} {
		err := table.Propose(committest.SetBranch(branch, tagged))
		require.ErrorIs(t, err, commit.ErrInvalid)
		require.ErrorContains(t, err, "price")
	}
	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, afterTheChange)))
	table.RequireRows(`{"id":1,"price":10}`, `{"id":2,"price":0.5}`)

	// Once the column is dropped, there is nothing left to read as null.
	require.NoError(t, table.Propose(committest.SetColumns(committest.Columns())))
	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, tagged)))
}

func TestARollbackMayPassOverAColumnThatAnEngineDropped(t *testing.T) {
	table := priced(t)
	first := table.Newest().CurrentSnapshotID
	require.NoError(t, table.Propose(committest.SetColumns(committest.Columns())))
	require.NoError(t, table.Finish(table.StageRows(fractionPrices, committest.Row(2, 0.5))))
	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, first)))
	table.RequireRows(`{"id":1}`)
}

func TestAnEngineCannotAddAFileFromBeforeAChangeOfType(t *testing.T) {
	for _, format := range []datafile.Format{datafile.Parquet, datafile.Avro} {
		table := priced(t)
		late := table.Insert(format, wholePrices, committest.Row(2, 20))
		require.NoError(t, table.Finish(stageWidening(table)))
		// Archiving drops the old schema, so it cannot be what tells of the change.
		table.Impose(func(next *catalog.Metadata) {
			next.Snapshots = next.Snapshots[1:]
			next.Schemas = next.Schemas[1:]
		})

		err := table.Propose(late)
		require.ErrorIs(t, err, commit.ErrInvalid)
		require.ErrorContains(t, err, "price")
		forgetReplacements := func(next *catalog.Metadata) { delete(next.Properties, "lakemill.replaced-fields") }
		require.ErrorIs(t, table.Propose(forgetReplacements), commit.ErrInvalid)
		require.NoError(t, table.Propose(table.Insert(format, fractionPrices, committest.Row(2, 20.0))))
		require.NoError(t, table.Propose(table.Insert(format, committest.Columns(), committest.Row(3))))
		table.RequireRows(`{"id":1,"price":10}`, `{"id":2,"price":20}`, `{"id":3}`)
	}
}

func TestAChangeOfTypeLeavesNothingOnTheOldFieldID(t *testing.T) {
	for name, meanwhile := range map[string]func(*committest.Table, *commit.Change){
		"a sort order": func(table *committest.Table, _ *commit.Change) {
			require.NoError(t, table.Propose(committest.SortBy(2)))
		},
		"a branch": func(table *committest.Table, _ *commit.Change) {
			require.NoError(t, table.Propose(committest.SetBranch("audit", table.Newest().CurrentSnapshotID)))
		},
		"a file": func(_ *committest.Table, change *commit.Change) { change.Remove = nil },
	} {
		t.Run(name, func(t *testing.T) {
			table := priced(t)
			change := stageWidening(table)
			meanwhile(table, change)
			require.ErrorIs(t, table.Finish(change), commit.ErrStale)
			require.True(t, table.Newest().Columns().Equal(wholePrices))
		})
	}
}

func TestAWideningThatAnOutsideCatalogRolledBackStillReads(t *testing.T) {
	table := priced(t)
	first := table.Newest().CurrentSnapshotID
	require.NoError(t, table.Finish(stageWidening(table)))
	table.Impose(committest.SetBranch(catalog.MainBranch, first))
	table.RequireRows(`{"id":1,"price":10}`)

	verdict, err := scan.Verify(t.Context(), table.Newest(), func(int64, int64) {})
	require.NoError(t, err)
	require.Len(t, verdict.Problems, 1)
	require.Contains(t, verdict.Problems[0].Error, "price")
}

func TestARetypeThatAnOutsideCatalogRolledBackIsNotReadAsNull(t *testing.T) {
	table := priced(t)
	first := table.Newest().CurrentSnapshotID
	textPrices := committest.With(committest.Columns(), 3, "price", schema.String)
	require.NoError(t, table.Finish(table.StageRewrite(textPrices, committest.Row(1, "10"))))
	table.Impose(committest.SetBranch(catalog.MainBranch, first))

	err := scan.Files(t.Context(), table.Newest(), table.Files(), textPrices, func([]byte) error { return nil })
	require.ErrorContains(t, err, "price")
	require.Equal(t, fault.Permanent, fault.ClassOf(err))
	require.Equal(t, []int64{1}, table.IDs(), "the other columns still read")
}
