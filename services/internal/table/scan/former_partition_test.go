package scan_test

import (
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// asEqualityDelete makes the one file of a change delete the ids that it holds, in its partition.
func asEqualityDelete(table *committest.Table, c *commit.Change) *commit.Change {
	rows := c.Add[0]
	content := catalog.Content{Kind: iceberg.EntryContentEqDeletes, EqualityIDs: []int{1}}
	summary := datafile.Summary{Rows: rows.Count(), Bytes: rows.FileSizeBytes()}
	deletes, err := content.NewFile(rows.FilePath(), rows.Format(), table.Spec, rows.Partition(), summary)
	require.NoError(table.T, err)
	c.Add = []catalog.File{deletes}
	c.Operation = commit.Delete
	return c
}

func TestADeleteKeepsToItsPartitionAfterThatColumnIsDropped(t *testing.T) {
	// The manifests of the data files, or also those of the delete files, are merged by the first commit after the drop.
	const mergedAt = 16
	for _, deleteFiles := range []int{1, mergedAt} {
		table := committest.Open(t, storetest.Dir(t))
		columns := committest.With(committest.Columns(), 2, "city", schema.String)
		table.Spec = partition.Spec{Fields: []partition.Field{{SourceID: 2, ID: 1000, Name: "city", Transform: "identity"}}}
		for range mergedAt - 1 {
			require.NoError(t, table.Finish(table.StageRows(columns, committest.Row(1, "Oslo"))))
		}
		for range deleteFiles - 1 {
			require.NoError(t, table.Finish(asEqualityDelete(table, table.StageRows(columns, committest.Row(1, "Oslo")))))
		}
		last := table.StageRows(columns, committest.Row(1, "Oslo"))
		asEqualityDelete(table, last)
		// This file is older than the delete that it is committed with, and of another partition.
		kept := table.StageRows(columns, committest.Row(1, "Bergen"))
		kept.Add[0].Sequence = 1
		last.Add = append(last.Add, kept.Add[0])
		require.NoError(t, table.Finish(last))
		require.Equal(t, []int64{1}, table.IDs())

		table.Spec = partition.Spec{ID: 1, Fields: []partition.Field{}}
		table.Impose(committest.SetColumns(committest.Columns()), func(next *catalog.Metadata) {
			next.Specs = append(next.Specs, table.Spec)
			next.DefaultSpecID = 1
		})
		require.NoError(t, table.Finish(table.StageRows(committest.Columns(), committest.Row(2))))
		head := table.Newest()
		manifests, err := head.Manifests(t.Context(), head.Current())
		require.NoError(t, err)
		require.Len(t, manifests, 3)
		require.Equal(t, []int64{1, 2}, table.IDs(), "with %d delete files", deleteFiles)

		verdict, err := scan.Verify(t.Context(), head, func(int64, int64) {})
		require.NoError(t, err)
		require.Empty(t, verdict.Problems)
	}
}
