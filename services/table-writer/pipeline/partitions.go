package pipeline

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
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
func (b *batch) tooManyPartitions(spec partition.Spec) error {
	followsValues := func(field partition.Field) bool {
		return field.Transform == "identity" || strings.HasPrefix(field.Transform, "truncate")
	}
	hint := "a column with many values needs a transform: set lakemill.partition-by to bucket(16, COLUMN), " +
		"truncate(WIDTH, COLUMN) or day(COLUMN). If so many partitions are meant, raise --memory"
	if !slices.ContainsFunc(spec.Fields, followsValues) {
		if b.canSplit() {
			return b.split()
		}
		hint = "set lakemill.partition-by to fewer buckets or a longer span, such as month(COLUMN), or raise --memory"
	}
	return fault.Permanentf(hint, "one commit's rows fall into more than %d partitions, and each would be a file", b.mostPartitions)
}
