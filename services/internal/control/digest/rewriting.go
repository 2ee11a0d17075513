package digest

import (
	"fmt"
	"slices"

	"github.com/dustin/go-humanize"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// When a table's last batches count as costly.
const (
	// judgedBatches is how many of the last batches are looked at.
	judgedBatches = 10
	// leastRewrites of them must have rewritten files. One correction, or one widening, is no pattern.
	leastRewrites = 3
	// leastFactor is how many rows they must have written for each event.
	leastFactor = 100
	// leastBytesPerBatch leaves out the tables that are so small that rewriting them costs next to nothing.
	leastBytesPerBatch = 1 << 20
)

// writing adds up what some batches took in and wrote.
type writing struct {
	batches, rewrites   int64
	events, rows, bytes int64
}

// lastBatches adds up the summaries of the writer's last commits that took in events. Compaction is no part of them.
func lastBatches(snapshots []*catalog.Snapshot) (w writing) {
	for _, snapshot := range slices.Backward(snapshots) {
		summary := snapshot.Summary()
		if events.Origin(summary[commit.SummaryOrigin]) != events.OriginWriter || summary.Int(commit.SummaryRows) == 0 {
			continue
		}
		w.batches++
		if summary.Int("deleted-data-files") > 0 {
			w.rewrites++
		}
		w.events += summary.Int(commit.SummaryRows)
		w.rows += summary.Int("added-records")
		w.bytes += summary.Int("added-files-size")
		if w.batches == judgedBatches {
			break
		}
	}
	return w
}

// switchAdvice tells how to make a table merge on read, if its last batches wrote far more than they took in. Otherwise it is "".
func switchAdvice(table events.Table, snapshots []*catalog.Snapshot) string {
	w := lastBatches(snapshots)
	if w.rewrites < leastRewrites || w.rows < leastFactor*w.events || w.bytes < leastBytesPerBatch*w.batches {
		return ""
	}
	command := advice.Set(table, "hoodie.table.type=MERGE_ON_READ", "lakemill.write.format=parquet")
	return fmt.Sprintf("copy-on-write wrote %s times the rows that its last %d commits took in, %s in all; "+
		"position deletes rewrite no file at a commit, and nearly every engine reads them: %s",
		humanize.Comma(w.rows/w.events), w.batches, humanize.IBytes(uint64(w.bytes)), command)
}
