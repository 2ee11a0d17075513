package pipeline

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestTheLimitOfPartitionsFollowsTheMemoryAndTheColumns(t *testing.T) {
	most := func(memory int64, columns int) int {
		root := schema.Empty()
		for range columns {
			root.Children = append(root.Children, &schema.Field{Type: schema.Type{Kind: schema.Long}})
		}
		return NewMemory(memory).mostPartitions(root)
	}
	require.Equal(t, 10_000, most(64<<20, 50))
	require.Equal(t, 10_000, most(512<<20, 100))
	require.Equal(t, 32_768, most(2<<30, 100))
	require.Equal(t, 524, most(512<<20, 2000))
}

func TestRowsAreGroupedInOrderAndInListsOfTheirExactSize(t *testing.T) {
	columns := committest.Columns()
	spec, err := partition.Bind(settingstest.Resolve(t, "lakemill.partition-by=id").PartitionBy, columns, nil)
	require.NoError(t, err)
	var rows [][]byte
	for i := range 100 {
		rows = append(rows, committest.Row(2-i%3))
	}

	groups, err := groupByPartition(fileKind{spec: spec, columns: columns}, slices.Values(rows), 3)
	require.NoError(t, err)
	require.Len(t, groups, 3)
	for i, count := range []int{34, 33, 33} {
		require.Equal(t, slices.Repeat([][]byte{rows[i]}, count), groups[i].rows)
		require.Equal(t, count, cap(groups[i].rows))
	}
}
