package update

import (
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
	// head is the version that the commit follows.
	head *catalog.Table
	// lastSchema, lastSpec and lastOrder are the ids that rest.LastAdded stands for, or nil.
	lastSchema, lastSpec, lastOrder *int
}

// Apply returns the metadata after the updates. Its error has commit.ErrInvalid or ErrUnmet in its chain.
func Apply(head *catalog.Table, updates []rest.Update, now time.Time) (*catalog.Metadata, error) {
	e := &editor{Metadata: head.Clone(), head: head}
	for _, u := range updates {
		err := e.apply(u)
		if errors.Is(err, ErrUnmet) || errors.Is(err, commit.ErrInvalid) {
			return nil, err
		}
		if err != nil {
			return nil, commit.Invalid("%s: %v", u.Action, err)
		}
	}

	e.LastUpdatedMS = max(now.UnixMilli(), head.LastUpdatedMS+1)
	e.followMain()
	if len(e.Specs) == 0 {
		e.Specs = []partition.Spec{{Fields: []partition.Field{}}}
	}
	if err := e.checkShape(); err != nil {
		return nil, commit.Invalid("%v", err)
	}
	return e.Metadata, nil
}

var (
	errLacking = errors.New("a field that it needs is missing")
	errUnknown = errors.New("lakemill does not know this action, or a field that it needs is missing")
)

// apply carries out one update. To add an action, give it a constant in the package rest, and a case here.
func (e *editor) apply(u rest.Update) error {
	switch u.Action {
	case rest.AssignUUID:
		return e.assignUUID(u.UUID)
	case rest.UpgradeFormatVersion:
		return checkVersion(strconv.Itoa(u.FormatVersion))
	case rest.SetLocation:
		return checkLocation(e.head, u.Location)
	case rest.SetProperties:
		return e.setProperties(u.Updates)
	case rest.RemoveProperties:
		for _, key := range u.Removals {
			delete(e.Properties, key)
		}
		return nil

	case rest.AddSchema:
		return e.addSchema(u.Schema, u.LastColumnID)
	case rest.AddSpec:
		return e.addSpec(u.Spec)
	case rest.AddSortOrder:
		return e.addOrder(u.SortOrder)
	case rest.SetCurrentSchema:
		return setID(&e.CurrentSchemaID, u.SchemaID, e.lastSchema)
	case rest.SetDefaultSpec:
		return setID(&e.DefaultSpecID, u.SpecID, e.lastSpec)
	case rest.SetDefaultSortOrder:
		return setID(&e.DefaultSortOrderID, u.SortOrderID, e.lastOrder)
	case rest.RemoveSchemas, rest.RemovePartitionSpecs:
		// These only tidy, and are ignored. Archiving drops the schemas that nothing needs, and archived snapshots need their specs.
		return nil

	case rest.AddSnapshot:
		return e.addSnapshot(u.Snapshot)
	case rest.RemoveSnapshots:
		return e.removeSnapshots(u.SnapshotIDs)
	case rest.SetSnapshotRef:
		return e.setRef(u.RefName, u.Ref)
	case rest.RemoveSnapshotRef:
		delete(e.Refs, u.RefName)
		return nil

	case rest.SetStatistics:
		return e.setStatistics(u.Statistics)
	case rest.SetPartitionStatistics:
		return e.setPartitionStatistics(u.PartitionStatistics)
	case rest.RemoveStatistics:
		e.removeStatistics(u.SnapshotID)
		return nil
	case rest.RemovePartitionStatistics:
		e.removePartitionStatistics(u.SnapshotID)
		return nil
	}
	return errUnknown
}

func (e *editor) assignUUID(text string) error {
	id, err := uuid.Parse(text)
	if e.head.Exists() && id.String() != e.UUID {
		return errors.New("a table keeps its UUID")
	}
	if err != nil {
		return err
	}
	e.UUID = id.String()
	return nil
}

func checkVersion(version string) error {
	if version != "2" {
		return fmt.Errorf("lakemill keeps tables in format version 2, not %s", version)
	}
	return nil
}

// uniqueSuffix is what Trino puts after a new table's folder.
var uniqueSuffix = regexp.MustCompile(`^(-[0-9a-f]{32})?/?$`)

// checkLocation refuses any place for a table but the one that its name gives it.
func checkLocation(head *catalog.Table, location string) error {
	suffix, ok := strings.CutPrefix(location, head.Location)
	if !ok || !uniqueSuffix.MatchString(suffix) {
		return commit.Invalid("the location of %s is %s, and cannot be %s", head.Name, head.Location, location)
	}
	return nil
}

func (e *editor) setProperties(properties map[string]string) error {
	for key, value := range properties {
		if err := checkProperty(e.head, key, value); err != nil {
			return err
		}
		// The format version is a field of the metadata, which engines only send as a property.
		if key != "format-version" {
			e.Properties[key] = value
		}
	}
	return nil
}

// checkProperty refuses a property that would make engines write files which lakemill cannot keep.
func checkProperty(head *catalog.Table, key, value string) error {
	switch key {
	case "format-version":
		return checkVersion(value)
	case "write.data.path", "write.metadata.path", "write.folder-storage.path", "write.object-storage.path":
		return commit.Inside(head, strings.TrimSuffix(value, "/")+"/file")
	case "write.format.default", "write.delete.format.default":
		if strings.EqualFold(value, "orc") {
			return errors.New("lakemill keeps tables in Parquet and Avro, not ORC")
		}
	}
	return nil
}
