package expiry

import (
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// This file has the retention that an engine can give a branch or a tag, as the Iceberg specification describes it.

// younger reports whether a snapshot's age is below a number of milliseconds, which may be too many for a time.Duration.
func younger(snapshot *catalog.Snapshot, ms int64, now time.Time) bool {
	return now.UnixMilli()-snapshot.TimestampMS < ms
}

// expiredRefs returns the branches and tags whose snapshot is past their max-ref-age-ms. main never expires.
func expiredRefs(m *catalog.Metadata, now time.Time) (names []string) {
	for name, ref := range m.Refs {
		snapshot := m.Snapshot(ref.SnapshotID)
		if name != catalog.MainBranch && ref.MaxRefAgeMS != nil && snapshot != nil && !younger(snapshot, *ref.MaxRefAgeMS, now) {
			names = append(names, name)
		}
	}
	return names
}

// addKept adds the ids of a ref's snapshot, and of the ancestors that its min-snapshots-to-keep and its
// max-snapshot-age-ms keep.
func addKept(ids map[int64]bool, m *catalog.Metadata, ref catalog.Ref, now time.Time) {
	ids[ref.SnapshotID] = true
	snapshot := m.Snapshot(ref.SnapshotID)
	// The bound keeps parents that form a circle from being followed for ever.
	for count := 1; snapshot != nil && count <= len(m.Snapshots); count++ {
		byCount := ref.MinSnapshotsToKeep != nil && count <= *ref.MinSnapshotsToKeep
		byAge := ref.MaxSnapshotAgeMS != nil && younger(snapshot, *ref.MaxSnapshotAgeMS, now)
		if !byCount && !byAge {
			return
		}
		ids[snapshot.ID] = true
		snapshot = m.Snapshot(snapshot.Parent())
	}
}

// pinnedSnapshots returns the ids of the snapshots that a tag or a branch other than main keeps.
func pinnedSnapshots(m *catalog.Metadata, now time.Time) map[int64]bool {
	ids := map[int64]bool{}
	for name, ref := range m.Refs {
		if name != catalog.MainBranch {
			addKept(ids, m, ref, now)
		}
	}
	return ids
}

// keptByRefs returns the ids of the snapshots that must stay in the metadata for a branch or a tag.
//
// main's age does not count here, but in place of the keep duration. main gets a snapshot every few seconds, so by
// its age alone the metadata would outgrow MaxSnapshots without bound.
func keptByRefs(m *catalog.Metadata, now time.Time) map[int64]bool {
	ids := pinnedSnapshots(m, now)
	addKept(ids, m, catalog.Ref{SnapshotID: m.CurrentSnapshotID, MinSnapshotsToKeep: m.Refs[catalog.MainBranch].MinSnapshotsToKeep}, now)
	return ids
}

// archiveAge is the age at which a snapshot leaves the metadata: main's max-snapshot-age-ms, or else the keep duration.
func archiveAge(m *catalog.Metadata, r Retention) time.Duration {
	const century = 100 * 365 * 24 * time.Hour
	if ms := m.Refs[catalog.MainBranch].MaxSnapshotAgeMS; ms != nil {
		return time.Duration(min(*ms, century.Milliseconds())) * time.Millisecond
	}
	return r.KeepDuration
}
