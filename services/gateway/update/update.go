// Package update carries out the requirements and updates of an Iceberg REST commit, as pure functions.
package update

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// ErrUnmet is in the chain of the error for a requirement that does not hold. The client plans again.
var ErrUnmet = errors.New("the table has changed")

// Require checks a commit's requirements against a table.
func Require(head *catalog.Table, requirements []rest.Requirement) error {
	number := func(wanted *int) string {
		if wanted == nil {
			return ""
		}
		return strconv.Itoa(*wanted)
	}
	for _, r := range requirements {
		var what, wanted, found string
		switch r.Type {
		case rest.AssertCreate:
			if head.Exists() {
				return fmt.Errorf("%w: it exists already", ErrUnmet)
			}
			continue
		case rest.AssertUUID:
			what, wanted, found = "UUID", strings.ToLower(r.UUID), head.UUID
		case rest.AssertRef:
			what, wanted, found = fmt.Sprintf("ref %q", r.Ref), cmp.Or(string(r.SnapshotID), "null"), rest.RefText(head.Metadata, r.Ref)
		case rest.AssertLastColumnID:
			what, wanted, found = "last field id", number(r.LastColumnID), number(&head.LastColumnID)
		case rest.AssertSchemaID:
			what, wanted, found = "current schema", number(r.SchemaID), number(&head.CurrentSchemaID)
		case rest.AssertLastPartitionID:
			what, wanted, found = "last partition field id", number(r.LastPartitionID), number(&head.LastPartitionID)
		case rest.AssertSpecID:
			what, wanted, found = "default partition spec", number(r.SpecID), number(&head.DefaultSpecID)
		case rest.AssertSortOrderID:
			what, wanted, found = "default sort order", number(r.SortOrderID), number(&head.DefaultSortOrderID)
		default:
			return commit.Invalid("the requirement %q is not known", r.Type)
		}
		if wanted == "" {
			return commit.Invalid("%s has no value", r.Type)
		} else if wanted != found {
			return fmt.Errorf("%w: its %s is %s, not %s", ErrUnmet, what, found, wanted)
		}
	}
	return nil
}

// editor is metadata in the middle of a commit.
type editor struct {
	*catalog.Metadata
	head *catalog.Table
	now  int64
	// The ids that rest.LastAdded stands for.
	lastSchema, lastSpec, lastOrder *int
}

// Apply returns the metadata after the updates, or an error in which commit.ErrInvalid or ErrUnmet is.
func Apply(head *catalog.Table, updates []rest.Update, now time.Time) (*catalog.Metadata, error) {
	e := &editor{Metadata: head.Clone(), head: head, now: max(now.UnixMilli(), head.LastUpdatedMS+1)}
	for _, u := range updates {
		if err := e.apply(u); errors.Is(err, ErrUnmet) || errors.Is(err, commit.ErrInvalid) {
			return nil, err
		} else if err != nil {
			return nil, commit.Invalid("%s: %v", u.Action, err)
		}
	}
	e.LastUpdatedMS = e.now
	if main, ok := e.Refs[catalog.MainBranch]; !ok {
		e.CurrentSnapshotID = -1
	} else if main.SnapshotID != e.CurrentSnapshotID {
		// An engine's clock may be off, and the log must stay in order.
		e.CurrentSnapshotID, e.SnapshotLog = main.SnapshotID, append(e.SnapshotLog, catalog.SnapshotLogEntry{TimestampMS: e.now, SnapshotID: main.SnapshotID})
		if made := e.Current().TimestampMS; made > head.LastUpdatedMS && made < e.now {
			e.SnapshotLog[len(e.SnapshotLog)-1].TimestampMS = made
		}
	}
	if len(e.Specs) == 0 {
		e.Specs = []partition.Spec{{Fields: []partition.Field{}}}
	}
	if err := e.checkShape(); err != nil {
		return nil, commit.Invalid("%v", err)
	}
	return e.Metadata, nil
}

var errLacking = errors.New("a field that it needs is missing")

func (e *editor) apply(u rest.Update) error {
	switch u.Action {
	case "assign-uuid":
		id, err := uuid.Parse(u.UUID)
		if e.head.Exists() && id.String() != e.UUID {
			return errors.New("a table keeps its UUID")
		}
		e.UUID = id.String()
		return err
	case "upgrade-format-version":
		return checkVersion(strconv.Itoa(u.FormatVersion))
	case "set-location":
		return CheckLocation(e.head, u.Location)
	case rest.SetProperties:
		return e.setProperties(u.Updates)
	case rest.RemoveProperties:
		for _, key := range u.Removals {
			delete(e.Properties, key)
		}
		return nil
	case rest.AddSnapshot:
		return e.addSnapshot(u.Snapshot)
	case rest.SetSnapshotRef:
		return e.setRef(u.RefName, u.Ref)
	case "remove-snapshot-ref":
		delete(e.Refs, u.RefName)
		return nil
	case rest.RemoveSnapshots:
		return e.removeSnapshots(u.SnapshotIDs)
	case "set-statistics", "remove-statistics", rest.SetPartitionStatistics, rest.RemovePartitionStatistics:
		return e.changeStatistics(u)
	}
	return e.reshape(u)
}

func checkVersion(version string) error {
	if version != "2" {
		return fmt.Errorf("lakemill keeps tables in format version 2, not %s", version)
	}
	return nil
}

// uniqueSuffix is what Trino puts after a new table's folder.
var uniqueSuffix = regexp.MustCompile(`^(-[0-9a-f]{32})?/?$`)

// CheckLocation refuses any place for a table but the one that its name gives it.
func CheckLocation(head *catalog.Table, location string) error {
	if rest, ok := strings.CutPrefix(location, head.Location); !ok || !uniqueSuffix.MatchString(rest) {
		return commit.Invalid("the location of %s is %s, and cannot be %s", head.Name, head.Location, location)
	}
	return nil
}

func (e *editor) setProperties(properties map[string]string) (err error) {
	for key, value := range properties {
		switch key {
		case "format-version":
			err = cmp.Or(err, checkVersion(value))
			continue
		case "write.data.path", "write.metadata.path", "write.folder-storage.path", "write.object-storage.path":
			err = cmp.Or(err, commit.Inside(e.head, strings.TrimSuffix(value, "/")+"/file"))
		case "write.format.default", "write.delete.format.default":
			if strings.EqualFold(value, "orc") {
				err = errors.New("lakemill keeps tables in Parquet and Avro, not ORC")
			}
		}
		e.Properties[key] = value
	}
	return err
}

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
