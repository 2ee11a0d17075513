package commit

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// check returns ErrStale if a change cannot follow head, whose state is given. It reads nothing but its arguments.
type check func(head *catalog.Table, state State, c *Change) error

// checkChange decides whether the change can follow head.
//
// Two more groups of checks need files, and come later in the attempt. The builder checks that the files to remove
// are live when it reads the manifests, and the loop passes the finished version to checkFormerIDs.
func checkChange(head *catalog.Table, state State, c *Change) error {
	checks := rulesOf[c.Kind].checks
	if len(checks) == 0 {
		return fmt.Errorf("a change of kind %d cannot be committed", c.Kind)
	}
	if err := checkWrite(head, state, c.Write); err != nil {
		return err
	}
	if err := checkNotRewound(state, c); err != nil {
		return err
	}
	for _, check := range checks {
		if err := check(head, state, c); err != nil {
			return err
		}
	}
	return nil
}

// checkWrite applies to every kind: the write's owner may commit, to this very table, and has not been fenced.
func checkWrite(head *catalog.Table, state State, w *Write) error {
	if !w.policy.Optimistic && w.Owner != OwnerWriter && w.Owner != OwnerMaintenance {
		return singleWriter(head.Name, w.Owner)
	}
	if w.tableID != "" && (!head.Exists() || head.UUID != w.tableID) {
		return stale("it was removed")
	}
	if epoch := state.Epochs[w.Owner]; epoch != w.Epoch {
		return fmt.Errorf("%w, since epoch %d has followed its epoch %d, and its files may be gone", ErrFenced, epoch, w.Epoch)
	}
	return nil
}

// checkCheckpoints keeps a message from landing twice: each checkpoint must still be where the batch began.
func checkCheckpoints(_ *catalog.Table, state State, c *Change) error {
	for _, move := range c.Moves {
		if err := checkMove(state, move, c.Checkpoints); err != nil {
			return err
		}
	}
	return nil
}

// checkMove also looks at the checkpoints of other filters that match the same messages, such as those of a writer
// that still runs on another number of shards. They must be among those that the batch was planned on.
func checkMove(state State, move Move, plannedOn []Checkpoint) error {
	from := move.From
	if stored := state.Checkpoint(from.Stream, from.Created, from.Filter); !stored.equal(from) {
		return stale("the checkpoint of %s is %d, and this batch follows %d", stored.Filter, stored.Sequence, from.Sequence)
	}
	for _, other := range state.Checkpoints {
		if other.Stream != from.Stream || !other.Created.Equal(from.Created) || other.Filter == from.Filter {
			continue
		}
		if other.Sequence < move.First {
			continue
		}
		overlaps := move.Overlaps == nil || move.Overlaps(other.Filter)
		if overlaps && !slices.ContainsFunc(plannedOn, other.equal) {
			return stale("the checkpoint of %s has moved over messages of this batch", other.Filter)
		}
	}
	return nil
}

// checkReplay keeps a reject from being replayed twice.
func checkReplay(_ *catalog.Table, state State, c *Change) error {
	if c.Retire != nil && c.Retire.From != state.Retired {
		return stale("its rejects were replayed meanwhile")
	}
	return nil
}

// checkNotRolledBack refuses a change that builds on files of a snapshot which main has since gone back behind.
func checkNotRolledBack(head *catalog.Table, _ State, c *Change) error {
	buildsOnFiles := c.alone() || len(c.Remove)+len(c.Needs) > 0
	if buildsOnFiles && RolledBack(head, c.Write.snapshotID, c.Write.Sequence) {
		return stale("it was rolled back")
	}
	if c.Carried != nil && RolledBack(head, c.Carried.ID, c.Carried.Sequence) {
		return stale("deletes that were carried over were rolled back")
	}
	return nil
}

// RolledBack reports whether main no longer descends from a snapshot, which was current at a sequence number.
func RolledBack(head *catalog.Table, snapshotID, sequence int64) bool {
	// Walk back over the snapshots that came after it.
	id := head.CurrentSnapshotID
	for id != snapshotID {
		if id == catalog.NoSnapshot {
			return true
		}
		snapshot := head.Snapshot(id)
		if snapshot == nil {
			// Main goes on in the archive, which is not read here. The check that each file is live has to suffice.
			return false
		}
		if snapshot.Sequence <= sequence {
			return true
		}
		id = snapshot.Parent()
	}
	return false
}

// checkAlone enforces Files.Alone.
func checkAlone(head *catalog.Table, _ State, c *Change) error {
	if c.alone() && head.LastSequence != c.Write.Sequence {
		return stale("another commit came during a change of type")
	}
	return nil
}

func checkColumns(head *catalog.Table, _ State, c *Change) error { return CheckColumns(head, c) }

// CheckColumns returns ErrStale unless each field id of the change means in head what it means to the change.
// Whoever reads the table's files in the change's schema asks first, or a sound file would look damaged.
func CheckColumns(head *catalog.Table, c *Change) error {
	current := head.Columns()
	grewFromHead := c.Before != nil && current.Equal(c.Before) && head.LastColumnID == c.LastColumnIDBefore
	if !grewFromHead && !current.Covers(c.Columns) {
		return stale("its columns are not those that the files were written for")
	}
	return nil
}
