package commit_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

func insertTwo(table *committest.Table) committest.Edit {
	return table.Insert(datafile.Parquet, committest.Columns(), committest.Row(8), committest.Row(9))
}

func requireTotalsStated(t *testing.T, table *committest.Table, rows int64) {
	t.Helper()
	totals, stated := table.Newest().Current().Summary().Totals()
	require.True(t, stated)
	require.Equal(t, rows, totals.Records)
	require.Equal(t, catalog.TotalsOf(table.Files()), totals)
}

func TestTotalsAreCountedAfterASummaryWithNone(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 2, 3)
	table.Delete(1)
	table.Impose(insertTwo(table))

	described, err := describe.Table(t.Context(), table.Newest())
	require.NoError(t, err)
	require.EqualValues(t, 5, described.Rows)
	require.EqualValues(t, 2, described.Files)
	verdict, err := scan.Verify(t.Context(), table.Newest(), func(int64, int64) {})
	require.NoError(t, err)
	require.Empty(t, verdict.Problems)
	require.True(t, table.Newest().MayHaveRows())

	table.Append(4)
	requireTotalsStated(t, table, 6)
}

func TestTotalsThatWentWrongAreMendedByTheNextCommit(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 2, 3)
	table.Impose(func(next *catalog.Metadata) {
		summary := next.Current().Summary()
		summary.SetTotals(catalog.Totals{Records: 1, DataFiles: 1, Bytes: 1})
		next.Snapshots[0] = catalog.NewSnapshot(next.Current().SnapshotFields, summary)
	})
	table.Append(4)
	requireTotalsStated(t, table, 4)
}

func TestAnEnginesSummaryGetsTheCountsThatItLacks(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 2, 3)
	require.NoError(t, table.Propose(insertTwo(table)))
	requireTotalsStated(t, table, 5)
	summary := table.Newest().Current().Summary()
	require.EqualValues(t, 1, summary.Int("added-data-files"))
	require.EqualValues(t, 2, summary.Int(commit.SummaryRows))
}

func TestSoundTotalsCostACommitNoManifest(t *testing.T) {
	manifestsRead := 0
	table := committest.Open(t, storetest.Faulty{Store: storetest.Dir(t), Around: func(op, key string, do func() error) error {
		if op == "get" && (strings.Contains(key, "-added") || strings.Contains(key, "-merged")) {
			manifestsRead++
		}
		return do()
	}})
	removed := table.Append(1, 2)
	table.Append(3)
	table.Delete(3)
	change := table.Stage(1)
	change.Remove = []string{removed}
	require.NoError(t, table.Finish(change))

	manifestsRead = 0
	table.Append(4)
	require.Zero(t, manifestsRead)
	requireTotalsStated(t, table, 3)
}
