package commit

import (
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// SummaryComplete is what CompleteThrough reads, in nanoseconds since 1970 and base 36.
const SummaryComplete = "lakemill.complete"

// summarizeCompleteness records the time that a change is complete through. One that knows none repeats its parent's.
func summarizeCompleteness(summary catalog.Summary, head *catalog.Table, c *Change) {
	if !c.CompleteThrough.IsZero() {
		summary[SummaryComplete] = strconv.FormatInt(c.CompleteThrough.UnixNano(), timesBase)
		return
	}
	parent := head.Current()
	if c.Restore != nil {
		parent = c.Restore.Target
	}
	if inherited := parent.Summary()[SummaryComplete]; inherited != "" {
		summary[SummaryComplete] = inherited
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
