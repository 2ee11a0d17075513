package update

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// This file has the updates of snapshots, refs and statistics.

// maxSequenceGap is how many sequence numbers a new snapshot may skip.
const maxSequenceGap = 1 << 20

func (e *editor) addSnapshot(s *catalog.Snapshot) error {
	switch {
	case s == nil || s.ID <= 0 || s.ManifestList == "":
		return errLacking
	case !slices.Contains([]string{commit.Append, commit.Overwrite, commit.Replace, commit.Delete}, s.Summary()["operation"]):
		return errors.New("its summary must be a map of strings, with an operation")
	case e.Snapshot(s.ID) != nil:
		return fmt.Errorf("%w: it has the snapshot %d already", ErrUnmet, s.ID)
	case s.Sequence <= e.LastSequence:
		return fmt.Errorf("%w: the sequence number %d is taken", ErrUnmet, s.Sequence)
	case s.Sequence > e.LastSequence+maxSequenceGap:
		return fmt.Errorf("the sequence number %d is far past the last one, %d", s.Sequence, e.LastSequence)
	case s.ParentID != nil && e.Snapshot(*s.ParentID) == nil && !commit.IsRewind(s):
		return fmt.Errorf("%w: it has no snapshot %d to build on", ErrUnmet, *s.ParentID)
	}

	added := *s
	if e.SchemaByID(added.SchemaID) == nil {
		added.SchemaID = e.CurrentSchemaID
	}
	e.Snapshots = append(e.Snapshots, &added)
	e.LastSequence = s.Sequence
	return nil
}

func (e *editor) setRef(name string, ref catalog.Ref) error {
	typeFits := ref.Type == catalog.Branch || (ref.Type == catalog.Tag && name != catalog.MainBranch)
	if name == "" || !typeFits {
		return errors.New("a ref has a name and is a branch or a tag, and main is a branch")
	}
	target := e.Snapshot(ref.SnapshotID)
	if target == nil {
		return fmt.Errorf("the metadata has no snapshot %d; it may have been archived", ref.SnapshotID)
	}

	// A new snapshot that passes over the branch's last commits would lose their events in silence.
	old, moves := e.Refs[name]
	isNew := e.head.Snapshot(target.ID) == nil
	if moves && isNew && target.ParentID != nil && !e.descends(target, old.SnapshotID) && !commit.IsRewind(target) {
		return fmt.Errorf("%w: the snapshot %d does not build on %s", ErrUnmet, target.ID, name)
	}
	e.Refs[name] = ref
	return nil
}

// followMain makes main's snapshot the current one, and logs a move. It comes after all updates and after
// LastUpdatedMS is set.
func (e *editor) followMain() {
	main, ok := e.Refs[catalog.MainBranch]
	if !ok {
		e.CurrentSnapshotID = catalog.NoSnapshot
		return
	}
	if main.SnapshotID == e.CurrentSnapshotID {
		return
	}
	e.CurrentSnapshotID = main.SnapshotID

	// An engine's clock may be off, and the log must stay in order. So the snapshot's own time counts only if it lies
	// between the last version and this one.
	loggedAt := e.Current().TimestampMS
	if loggedAt <= e.head.LastUpdatedMS || loggedAt > e.LastUpdatedMS {
		loggedAt = e.LastUpdatedMS
	}
	e.SnapshotLog = append(e.SnapshotLog, catalog.SnapshotLogEntry{TimestampMS: loggedAt, SnapshotID: main.SnapshotID})
}

// descends reports whether a snapshot is the one with an id, or has it among its ancestors in the metadata.
func (e *editor) descends(s *catalog.Snapshot, from int64) bool {
	for s != nil && s.ID != from && s.ParentID != nil {
		s = e.Snapshot(*s.ParentID)
	}
	return s != nil && s.ID == from
}

func (e *editor) removeSnapshots(ids []int64) error {
	gone := map[int64]bool{}
	for _, id := range ids {
		gone[id] = true
	}
	if main, ok := e.Refs[catalog.MainBranch]; ok && gone[main.SnapshotID] {
		return errors.New("the current snapshot cannot be expired")
	}
	maps.DeleteFunc(e.Refs, func(_ string, ref catalog.Ref) bool { return gone[ref.SnapshotID] })
	e.DropSnapshots(gone)
	return nil
}

// setStatistics replaces a snapshot's statistics. An entry with no path only removes them.
func (e *editor) setStatistics(s *catalog.Statistics) error {
	if s == nil || !bytes.HasPrefix(s.Blobs, []byte("[")) {
		return errLacking
	}
	e.removeStatistics(s.SnapshotID)
	if s.Path == "" {
		return nil
	}
	e.Statistics = append(e.Statistics, s)
	return commit.Inside(e.head, s.Path)
}

// setPartitionStatistics is setStatistics for partition statistics.
func (e *editor) setPartitionStatistics(s *catalog.PartitionStatistics) error {
	if s == nil {
		return errLacking
	}
	e.removePartitionStatistics(s.SnapshotID)
	if s.Path == "" {
		return nil
	}
	e.PartitionStatistics = append(e.PartitionStatistics, *s)
	return commit.Inside(e.head, s.Path)
}

func (e *editor) removeStatistics(id int64) {
	e.Statistics = slices.DeleteFunc(e.Statistics, func(s *catalog.Statistics) bool { return s.SnapshotID == id })
}

func (e *editor) removePartitionStatistics(id int64) {
	e.PartitionStatistics = slices.DeleteFunc(e.PartitionStatistics, func(s catalog.PartitionStatistics) bool { return s.SnapshotID == id })
}
