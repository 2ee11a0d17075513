package pipeline

import (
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

func tooManyPartitions(most int) error {
	const hint = "a column with many values needs a transform: set lakemill.partition-by to bucket(16, COLUMN), " +
		"truncate(WIDTH, COLUMN) or day(COLUMN). For events of many years, take month(COLUMN). " +
		"If so many partitions are meant, raise --memory"
	return fault.Permanentf(hint, "one commit's rows fall into more than %d partitions, and each would be a file", most)
}
