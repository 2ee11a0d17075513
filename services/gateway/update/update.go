// Package update carries out the requirements and updates of an Iceberg REST commit, as pure functions.
package update

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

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
