package pipeline

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// Each partition of a batch is a file, whose summary and manifest entry are in memory until the commit.
const (
	// A batch may have leastPartitions, or one for each memoryPerPartition of --memory if that gives more.
	leastPartitions    = 10_000
	memoryPerPartition = 64 << 10
	// memoryPerFileColumn is what each column of each file takes, which lowers the limit of a wide table.
	memoryPerFileColumn = 512
)

// mostPartitions is how many partitions a batch with these columns may have.
func (m *Memory) mostPartitions(columns *schema.Field) int {
	count := 0
	for range columns.All() {
		count++
	}
	byFiles := max(leastPartitions, m.heavyRoom/memoryPerPartition)
	byColumns := m.heavyRoom / memoryPerFileColumn / int64(max(count, 1))
	return int(min(byFiles, byColumns))
}

// tooManyPartitions is the error for a batch whose rows fall into more than its mostPartitions of a spec.
//
// Buckets and spans of time are few among the events of any one moment, and are many in a batch only when a backlog
// covers a long time. Such a batch is split. Any other partition field may have a value for each event, and smaller
// batches would only hide that.
func (b *batch) tooManyPartitions(kind fileKind) error {
	followsValues := func(field partition.Field) bool {
		return field.Transform == "identity" || strings.HasPrefix(field.Transform, "truncate")
	}
	byValues := slices.ContainsFunc(kind.spec.Fields, followsValues)
	if !byValues && b.canSplit() {
		return b.split()
	}

	var fewer []partition.Term
	for _, field := range kind.spec.Fields {
		path := kind.columns.FindID(field.SourceID)
		if path == nil {
			continue
		}
		term := partition.Term{Transform: field.Transform, Column: path.Name()}
		if !byValues || followsValues(field) {
			term.Transform = coarser(field.Transform, path.Last().Kind)
		}
		if term.Transform != "" && !slices.Contains(fewer, term) {
			fewer = append(fewer, term)
		}
	}
	crowded := fmt.Errorf("one commit's rows fall into more than %d partitions, and each would be a file", b.mostPartitions)
	const lead = "if so many are meant, raise --memory; otherwise choose transforms that give fewer, such as these"
	return advice.Setting(crowded, lead, partition.Assignment(fewer))
}

// coarser suggests a transform that gives a kind of column fewer partitions, or "" if there is none.
func coarser(transform string, kind schema.Kind) string {
	isTime := kind == schema.Date || kind == schema.Timestamp || kind == schema.TimestampTz
	switch {
	case kind == schema.Boolean:
		return transform
	case kind == schema.Float || kind == schema.Double:
		return ""
	case !isTime:
		return "bucket[16]"
	case transform == "month" || transform == "year":
		return "year"
	case transform == "day" || kind == schema.Date:
		return "month"
	}
	return "day"
}
