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
		if b.input != nil && b.tally.delivered > 1 {
			return &splitError{stream: b.input.start.Stream, last: b.last.Sequence, mostMessages: b.tally.delivered / 2}
		}
		hint = "set lakemill.partition-by to fewer buckets or a longer span, such as month(COLUMN), or raise --memory"
	}
	return fault.Permanentf(hint, "one commit's rows fall into more than %d partitions, and each would be a file", b.mostPartitions)
}

// splitError is ErrSplit, with how the next run must cut its batches.
type splitError struct {
	stream string
	// A batch that begins at or before the sequence last may take mostMessages.
	last         uint64
	mostMessages uint64
}

func (s *splitError) Error() string { return ErrSplit.Error() }

func (s *splitError) Unwrap() error { return ErrSplit }

// after returns the split that follows an earlier one, which may be nil. It reaches as far as both, so that the
// batches of a stretch only get smaller.
func (s *splitError) after(earlier *splitError) *splitError {
	next := *s
	if earlier != nil && earlier.stream == s.stream {
		next.last = max(s.last, earlier.last)
	}
	return &next
}

// ends reports whether an open batch must take no further message. A nil split ends none.
func (s *splitError) ends(b *batch) bool {
	if s == nil || b.input == nil || b.input.start.Stream != s.stream {
		return false
	}
	return b.first <= s.last && b.tally.delivered >= s.mostMessages
}
