package changes

import (
	"context"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// versionOf gives a snapshot the schema that it was written with, so that its rows read the same whenever they are asked
// for. Only if an engine has removed that schema does it get today's.
func versionOf(table *catalog.Table, snapshot *catalog.Snapshot, written *catalog.Schema) scan.Version {
	if written == nil {
		return scan.Version{Snapshot: snapshot, Columns: table.Columns()}
	}
	return scan.Version{Snapshot: snapshot, Columns: written.Root}
}

// tip is the version that main has now. After a rollback through the gateway, it is the snapshot that tells of the
// rollback. That has the same rows as main's, and comes after all that was undone.
func tip(table *catalog.Table) scan.Version {
	newest := table.Current()
	for _, snapshot := range slices.Backward(table.Snapshots) {
		if snapshot.Sequence <= sequenceOf(newest) {
			break
		}
		if standsFor(snapshot, table.CurrentSnapshotID) {
			newest = snapshot
			break
		}
	}
	if newest == nil {
		return scan.Version{}
	}
	return versionOf(table, newest, table.SchemaByID(newest.SchemaID))
}

// standsFor reports whether a snapshot tells of a rollback to the one with an id, and so has its files.
func standsFor(snapshot *catalog.Snapshot, id int64) bool {
	return snapshot.Parent() == id && events.Cause(snapshot.Summary()[commit.SummaryCause]) == events.CauseRollback
}

// isOnBranch is true for a commit through the gateway that was not for main. Nothing marks one in an outside catalog.
func isOnBranch(snapshot *catalog.Snapshot) bool {
	return snapshot.Summary()[commit.SummaryBranch] != ""
}

// find returns the version with a snapshot's id, or ErrNoSnapshot.
func find(ctx context.Context, table *catalog.Table, id int64) (scan.Version, error) {
	if held := table.Snapshot(id); held != nil {
		return versionOf(table, held, table.SchemaByID(held.SchemaID)), nil
	}
	found, err := lastBefore(ctx, table, table.LastSequence+1, func(s *catalog.Snapshot) bool { return s.ID == id })
	if err == nil && found.Snapshot == nil {
		err = fmt.Errorf("%w: %s has none with the id %d", ErrNoSnapshot, table.Name, id)
	}
	return found, err
}

// mainBefore returns what the last commit to main before a snapshot left. That is not its parent if main went back.
func mainBefore(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (scan.Version, error) {
	previous, err := lastBefore(ctx, table, snapshot.Sequence, func(*catalog.Snapshot) bool { return true })
	if err != nil {
		return previous, err
	}
	if snapshot.ParentID != nil && sequenceOf(previous.Snapshot) != commit.Previous(snapshot, snapshot.Summary()) {
		return previous, gone("an engine has expired the snapshot of %s that came before %d", table.Name, snapshot.ID)
	}
	return lastBefore(ctx, table, snapshot.Sequence, func(s *catalog.Snapshot) bool { return !isOnBranch(s) })
}

// lastBefore returns the newest version below a sequence number whose snapshot matches, or the zero one. It looks
// further back each time, so that a recent one costs little of a long archive.
func lastBefore(ctx context.Context, table *catalog.Table, sequence int64, matches func(*catalog.Snapshot) bool) (scan.Version, error) {
	var found scan.Version
	for reach := int64(1); sequence > 1 && found.Snapshot == nil; reach *= 16 {
		after := max(sequence-1-reach, 0)
		err := table.History(ctx, after, func(snapshot *catalog.Snapshot, written *catalog.Schema) (bool, error) {
			if snapshot.Sequence < sequence && matches(snapshot) {
				found = versionOf(table, snapshot, written)
			}
			return snapshot.Sequence < sequence-1, nil
		})
		if err != nil {
			return scan.Version{}, err
		}
		sequence = after + 1
	}
	return found, nil
}

// parentsAfter returns the parent of each snapshot after a sequence number, by id. It returns ErrGone if one is an erasure's.
// An erasure takes rows out of the earlier snapshots too, so no comparison could tell a copy which rows to drop.
func parentsAfter(ctx context.Context, table *catalog.Table, sequence int64) (map[int64]int64, error) {
	erased := gone("rows have been erased from %s since, and a copy may still hold them", table.Name)
	// The property tells of an erasure also after an engine has expired its snapshots.
	if stored, ok := table.Properties[catalog.RelistingProperty]; ok {
		var relisting catalog.Relisting
		if err := store.DecodeRecord([]byte(stored), "the property "+catalog.RelistingProperty, &relisting); err != nil {
			return nil, err
		}
		if sequence <= relisting.Through {
			return nil, erased
		}
	}

	parents := map[int64]int64{}
	err := table.History(ctx, sequence, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if events.Cause(snapshot.Summary()[commit.SummaryCause]) == events.CauseErase {
			return false, erased
		}
		parents[snapshot.ID] = snapshot.Parent()
		return true, nil
	})
	return parents, err
}

// ancestors returns the ids of a snapshot's ancestors, as far back as parents has them.
func ancestors(snapshot *catalog.Snapshot, parents map[int64]int64) map[int64]bool {
	found := map[int64]bool{}
	if snapshot == nil {
		return found
	}
	for id := snapshot.Parent(); !found[id]; id = parents[id] {
		if _, known := parents[id]; !known {
			break
		}
		found[id] = true
	}
	return found
}

// isOffMain reports whether a snapshot is a branch's commit that is neither main's tip nor an ancestor of that. between
// has the tip's ancestors that came after the snapshot.
func isOffMain(snapshot, tip *catalog.Snapshot, between map[int64]bool, parents map[int64]int64) bool {
	if snapshot == nil || !isOnBranch(snapshot) || snapshot.ID == idOf(tip) {
		return false
	}
	for id, parent := range parents {
		isOnMain := between[id] || id == idOf(tip)
		if isOnMain && parent == snapshot.ID {
			return false
		}
	}
	return true
}
