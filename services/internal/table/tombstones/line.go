package tombstones

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// line is the commits whose deletes are in force: the current snapshot and its ancestors, back to the last
// truncate. A commit that was rolled back is in the table's history, but not on this line.
type line struct {
	snapshots map[int64]bool
	// unknownBefore is 0 if the line is known as far back as was asked. If an engine has expired one of its
	// snapshots, it is the sequence number of the oldest one that could be reached.
	unknownBefore int64
}

// traceLine follows the line back to a sequence number.
func traceLine(ctx context.Context, head *catalog.Table, after int64) (line, error) {
	type link struct {
		parentID  int64
		sequence  int64
		truncated bool
		// gapBefore is set if the history lacks any snapshot that is older than this one.
		gapBefore bool
	}
	links := map[int64]link{}
	err := head.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		links[snapshot.ID] = link{
			parentID:  snapshot.Parent(),
			sequence:  snapshot.Sequence,
			truncated: snapshot.Summary()[commit.SummaryTruncated] != "",
			gapBefore: snapshot.Sequence != after+int64(len(links))+1,
		}
		return true, nil
	})
	if err != nil {
		return line{}, err
	}

	traced := line{snapshots: map[int64]bool{}}
	var oldest link
	id := head.CurrentSnapshotID
	for !traced.snapshots[id] {
		next, found := links[id]
		if !found {
			// The parent is older than was asked for, unless it is in a gap.
			if oldest.gapBefore && head.Snapshot(id) == nil {
				traced.unknownBefore = oldest.sequence
			}
			break
		}
		oldest = next
		traced.snapshots[id] = true
		if oldest.truncated || oldest.parentID == catalog.NoSnapshot {
			break
		}
		id = oldest.parentID
	}
	return traced, nil
}
