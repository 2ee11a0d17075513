package commit

import (
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// SummaryComplete is what CompleteThrough reads, in nanoseconds since 1970 and base 36.
const SummaryComplete = "lakemill.complete"

// summarizeCompleteness records the time that a change is complete through. The parent's counts if it is later: a rewrite
// knows none, and a shard finds its time before it sees the other shards' newest commits.
func summarizeCompleteness(summary catalog.Summary, head *catalog.Table, c *Change) {
	parent := head.Current()
	if c.Restore != nil {
		parent = c.Restore.Target
	}
	through := c.CompleteThrough
	inherited := CompleteThrough(parent.Summary())
	if inherited != nil && inherited.After(through) && !c.MayLackOlder {
		through = *inherited
	}
	if !through.IsZero() {
		summary[SummaryComplete] = strconv.FormatInt(through.UnixNano(), timesBase)
	}
}

// CompleteThrough returns the time up to which a snapshot has all of its table's messages, or nil if it does not say.
func CompleteThrough(summary catalog.Summary) *time.Time {
	nanos, err := strconv.ParseInt(summary[SummaryComplete], timesBase, 64)
	if err != nil {
		return nil
	}
	return new(time.Unix(0, nanos).UTC())
}
