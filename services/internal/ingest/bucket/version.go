package bucket

import (
	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Version is where a table's main branch stood at some time.
type Version struct {
	snapshotID   int64
	lastSequence int64
}

// VersionOf returns the version that the metadata describes.
func VersionOf(table *catalog.Metadata) Version {
	return Version{snapshotID: table.CurrentSnapshotID, lastSequence: table.LastSequence}
}

// OnlyLakemillWrote reports whether the table has come from this version by lakemill's commits alone, with no rollback.
// It reports false if the snapshots that would tell are gone from the metadata.
func (v Version) OnlyLakemillWrote(table *catalog.Metadata) bool {
	id := table.CurrentSnapshotID
	for sequence := table.LastSequence; sequence > v.lastSequence; sequence-- {
		snapshot := table.Snapshot(id)
		if snapshot == nil || snapshot.Sequence != sequence {
			return false
		}
		origin := events.Origin(snapshot.Summary()[commit.SummaryOrigin])
		if origin != events.OriginWriter && origin != events.OriginUpkeep {
			return false
		}
		id = snapshot.Parent()
	}
	return id == v.snapshotID
}
