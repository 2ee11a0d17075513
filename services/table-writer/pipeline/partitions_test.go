package pipeline

import (
	"errors"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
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

	groups, _, err := groupByPartition(fileKind{spec: spec, columns: columns}, slices.Values(rows), 3)
	require.NoError(t, err)
	require.Len(t, groups, 3)
	for i, count := range []int{34, 33, 33} {
		require.Equal(t, slices.Repeat([][]byte{rows[i]}, count), groups[i].rows)
		require.Equal(t, count, cap(groups[i].rows))
	}
}

func TestOnlyABatchOfSeveralMessagesInBucketsOrSpansOfTimeIsSplit(t *testing.T) {
	outcome := func(messages uint64, transforms ...string) error {
		columns := schema.Empty()
		columns.Children = []*schema.Field{
			{ID: 1, Name: "at", Type: schema.Type{Kind: schema.TimestampTz}}, {ID: 2, Name: "id", Type: schema.Type{Kind: schema.Long}},
		}
		var spec partition.Spec
		for _, transform := range transforms {
			field := partition.Field{Transform: transform, SourceID: 2}
			if transform == "hour" {
				field.SourceID = 1
			}
			spec.Fields = append(spec.Fields, field)
		}
		b := &batch{input: ingestInput(), tally: tally{delivered: messages}}
		return b.tooManyPartitions(fileKind{spec: spec, columns: columns})
	}
	require.ErrorIs(t, outcome(2, "hour", "bucket[16]"), ErrSplit)
	require.Contains(t, fault.Describe(outcome(1, "hour")), "partition-by=day(at)")
	require.Contains(t, fault.Describe(outcome(2, "hour", "identity")), "partition-by=hour(at), bucket(16, id)")
	require.Contains(t, fault.Describe(outcome(2, "truncate[10]")), "partition-by=bucket(16, id)")
}

func TestASplitHalvesTheBatchesOfItsStretchOnly(t *testing.T) {
	stages := newBareStages(t, bareOptions{buffer: 4})
	in := ingestInput()
	crowded := &batch{input: in, tally: tally{delivered: 4}}
	crowded.last.Sequence = 2
	split, ok := errors.AsType[*splitError](crowded.tooManyPartitions(fileKind{}))
	require.True(t, ok)
	stages.decoding.planner.split = split.after(&splitError{stream: split.stream, last: 4, mostMessages: 4})

	for range 10 {
		stages.add(t, in, 1)
	}
	require.Len(t, stages.sealed, 2)
	require.EqualValues(t, 2, (<-stages.sealed).last.Sequence)
	require.EqualValues(t, 4, (<-stages.sealed).last.Sequence)
}
