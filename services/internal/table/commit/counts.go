package commit

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// fileCounts gives the keys by which Iceberg's summary tells what a commit added and removed.
func fileCounts(added, removed catalog.Totals) catalog.Summary {
	counts := catalog.Summary{}
	count := func(files catalog.Totals, dataVerb, otherVerb string) {
		addUnlessZero(counts, map[string]int64{
			dataVerb + "-data-files":        files.DataFiles,
			dataVerb + "-records":           files.Records,
			otherVerb + "-files-size":       files.Bytes,
			otherVerb + "-delete-files":     files.DeleteFiles,
			otherVerb + "-position-deletes": files.PositionDeletes,
			otherVerb + "-equality-deletes": files.EqualityDeletes,
		})
	}
	count(added, "added", "added")
	count(removed, "deleted", "removed")
	return counts
}

// countsAfter gives the counts and totals for the summary of a commit to head. An engine's summary need
// not have totals, so the parent's are not simply carried on.
func countsAfter(ctx context.Context, head *catalog.Table, addedFiles, removedFiles []catalog.File) (catalog.Summary, error) {
	totals, err := head.Totals(ctx, head.Current())
	if err != nil {
		return nil, err
	}
	added := catalog.TotalsOf(addedFiles)
	removed := catalog.TotalsOf(removedFiles)
	counts := fileCounts(added, removed)
	counts.SetTotals(catalog.Totals{
		Records:         totals.Records + added.Records - removed.Records,
		Bytes:           totals.Bytes + added.Bytes - removed.Bytes,
		DataFiles:       totals.DataFiles + added.DataFiles - removed.DataFiles,
		DeleteFiles:     totals.DeleteFiles + added.DeleteFiles - removed.DeleteFiles,
		PositionDeletes: totals.PositionDeletes + added.PositionDeletes - removed.PositionDeletes,
		EqualityDeletes: totals.EqualityDeletes + added.EqualityDeletes - removed.EqualityDeletes,
	})
	return counts, nil
}

// CurrentTotals returns the totals of a table's current snapshot, and its number of rows. That number is
// exact unless an engine's delete files are part of the snapshot. No file is read unless the summary lacks totals.
func CurrentTotals(ctx context.Context, table *catalog.Table) (totals catalog.Totals, rows int64, err error) {
	summary := table.Current().Summary()
	totals, stated := summary.Totals()
	if !stated {
		totals, err = table.Totals(ctx, table.Current())
	}
	if _, keyed := summary[SummaryLiveRows]; keyed {
		return totals, summary.Int(SummaryLiveRows), err
	}
	return totals, totals.Records, err
}

// Rows counts a snapshot's rows. That is exact unless an engine's delete files are part of it.
func Rows(snapshot *catalog.Snapshot) int64 {
	summary := snapshot.Summary()
	if _, known := summary[SummaryLiveRows]; known {
		return summary.Int(SummaryLiveRows)
	}
	return summary.Int("total-records")
}

// OutsideRows counts the rows that an engine's commit took in.
func OutsideRows(summary catalog.Summary) int64 {
	if summary["operation"] == Replace {
		return 0
	}
	return summary.Int("added-records")
}

// AddedFiles counts the data files and the delete files that a summary says were added.
func AddedFiles(summary catalog.Summary) int64 {
	return summary.Int("added-data-files") + summary.Int("added-delete-files")
}

// RemovedFiles counts the data files and the delete files that a summary says were removed.
func RemovedFiles(summary catalog.Summary) int64 {
	return summary.Int("deleted-data-files") + summary.Int("removed-delete-files")
}
