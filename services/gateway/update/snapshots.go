package update

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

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
	case s.Sequence > e.LastSequence+1<<20:
		return fmt.Errorf("the sequence number %d is far past the last one, %d", s.Sequence, e.LastSequence)
	case s.ParentID != nil && e.Snapshot(*s.ParentID) == nil:
		return fmt.Errorf("%w: it has no snapshot %d to build on", ErrUnmet, *s.ParentID)
	}
	added := *s
	if e.SchemaByID(added.SchemaID) == nil {
		added.SchemaID = e.CurrentSchemaID
	}
	e.Snapshots, e.LastSequence = append(e.Snapshots, &added), s.Sequence
	return nil
}

func (e *editor) setRef(name string, ref catalog.Ref) error {
	target := e.Snapshot(ref.SnapshotID)
	switch {
	case name == "" || ref.Type != "branch" && (ref.Type != "tag" || name == catalog.MainBranch):
		return errors.New("a ref has a name and is a branch or a tag, and main is a branch")
	case target == nil:
		return fmt.Errorf("the metadata has no snapshot %d; it may have been archived", ref.SnapshotID)
	}
	// A new snapshot that passes over the branch's last commits would lose their events in silence.
	if old, moves := e.Refs[name]; moves && e.head.Snapshot(target.ID) == nil && target.ParentID != nil && !e.descends(target, old.SnapshotID) {
		return fmt.Errorf("%w: the snapshot %d does not build on %s", ErrUnmet, target.ID, name)
	}
	e.Refs[name] = ref
	return nil
}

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

func (e *editor) changeStatistics(u rest.Update) error {
	id, path, partitions := u.SnapshotID, "", strings.Contains(u.Action, "partition")
	switch setting := strings.HasPrefix(u.Action, "set"); {
	case setting && partitions && u.PartitionStatistics != nil:
		id, path = u.PartitionStatistics.SnapshotID, u.PartitionStatistics.Path
	case setting && !partitions && u.Statistics != nil && bytes.HasPrefix(u.Statistics.Blobs, []byte("[")):
		id, path = u.Statistics.SnapshotID, u.Statistics.Path
	case setting:
		return errLacking
	}
	if partitions {
		e.PartitionStatistics = slices.DeleteFunc(e.PartitionStatistics, func(s catalog.PartitionStatistics) bool { return s.SnapshotID == id })
	} else {
		e.Statistics = slices.DeleteFunc(e.Statistics, func(s *catalog.Statistics) bool { return s.SnapshotID == id })
	}
	if path == "" {
		return nil
	} else if partitions {
		e.PartitionStatistics = append(e.PartitionStatistics, *u.PartitionStatistics)
	} else {
		e.Statistics = append(e.Statistics, u.Statistics)
	}
	return commit.Inside(e.head, path)
}
