package digest

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// commits are count snapshots that each took in some events, replaced some files, and wrote rows of 100 bytes.
func commits(count int, origin events.Origin, taken, replacedFiles, rows int64) []*catalog.Snapshot {
	summary := catalog.Summary{commit.SummaryOrigin: string(origin)}
	summary.Add(commit.SummaryRows, taken)
	summary.Add("deleted-data-files", replacedFiles)
	summary.Add("added-records", rows)
	summary.Add("added-files-size", 100*rows)
	return slices.Repeat([]*catalog.Snapshot{catalog.NewSnapshot(catalog.SnapshotFields{}, summary)}, count)
}

func TestOnlyCostlyRewritingGetsAdvice(t *testing.T) {
	const writer = events.OriginWriter
	load := commits(1, writer, 1_000_000, 0, 1_000_000)
	costly := commits(10, writer, 10, 1, 1_000_000)
	compaction := commits(20, events.OriginUpkeep, 0, 5, 1_000_000)
	for name, c := range map[string]struct {
		history []*catalog.Snapshot
		advised bool
	}{
		"no commits":                 {nil, false},
		"a hundred times":            {commits(3, writer, 1000, 1, 100_000), true},
		"just below that":            {commits(3, writer, 1000, 1, 99_999), false},
		"a tiny table":               {commits(100, writer, 1, 1, 10_000), false},
		"two corrections":            {costly[:2], false},
		"soon after a large load":    {slices.Concat(load, costly[:9]), false},
		"later":                      {slices.Concat(load, costly), true},
		"with compaction since":      {slices.Concat(costly, compaction), true},
		"compaction alone":           {slices.Concat(commits(5, writer, 1, 0, 1), compaction), false},
		"an engine's rewrites":       {commits(10, events.OriginOutside, 10, 1, 1_000_000), false},
		"the updates have long gone": {slices.Concat(costly, commits(10, writer, 10, 0, 10)), false},
	} {
		assert.Equal(t, c.advised, switchAdvice("a.b", c.history) != "", name)
	}
	assert.Contains(t, switchAdvice("a.b", costly), "100,000 times the rows that its last 10 commits took in, 954 MiB in all")
}
