package view

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Source is what a version of the view is made of: the files of a table's current snapshot, less Removed, plus Added.
// Those must give the same rows as the snapshot's own files do, as the result of one compaction plan does.
//
// No later snapshot could serve in its place. It has newer Avro files, and their deletes may be folded in already.
type Source struct {
	// Table is the version that was planned on. It was the newest at the time Seen.
	Table *catalog.Table
	Seen  time.Time
	// Manifests are those of its current snapshot.
	Manifests []Manifest

	Added   []catalog.File
	Removed []string
	// Spec is the partition spec of the added data files, which Table may lack.
	Spec partition.Spec
}

// Manifest is one of a snapshot's manifests with its live files, which need no statistics.
type Manifest struct {
	iceberg.ManifestFile
	Files []catalog.File
}

func isLeftOut(file catalog.File) bool { return !Takes(file) }

// Converts reports whether the snapshot itself has any file that a view does not take.
func (s Source) Converts() bool {
	return slices.ContainsFunc(s.Manifests, func(m Manifest) bool { return slices.ContainsFunc(m.Files, isLeftOut) })
}

// Rewrites reports whether the source's files differ from the snapshot's.
func (s Source) Rewrites() bool { return len(s.Added)+len(s.Removed) > 0 }

// fits reports whether there is a snapshot, and a view takes all of the source's files.
func (s Source) fits() bool {
	removed := setOf(s.Removed)
	isInTheWay := func(file catalog.File) bool { return isLeftOut(file) && !removed[file.FilePath()] }
	for _, manifest := range s.Manifests {
		if slices.ContainsFunc(manifest.Files, isInTheWay) {
			return false
		}
	}
	return s.Table.Current() != nil && !slices.ContainsFunc(s.Added, isLeftOut)
}

func (s Source) position() Position {
	snapshot := s.Table.Current()
	return Position{SnapshotID: snapshot.ID, Sequence: snapshot.Sequence, SchemaID: s.Table.CurrentSchemaID, AsOf: s.Seen.UTC()}
}

// metadata returns the view's metadata with no snapshot. It has the table's columns as they were planned on, since a
// later change of type gives a column a field id that these files lack.
func (s Source) metadata() *catalog.Metadata {
	table := s.Table
	m := catalog.NewMetadata(table.Location)
	m.UUID = uuid.NewSHA1(uuid.NameSpaceURL, []byte(table.UUID+Suffix)).String()
	m.LastSequence = table.LastSequence
	m.LastUpdatedMS = table.LastUpdatedMS
	m.LastColumnID = table.LastColumnID
	m.Schemas = table.Schemas
	m.CurrentSchemaID = table.CurrentSchemaID
	m.Refs = map[string]catalog.Ref{}

	m.Specs = slices.Clone(table.Specs)
	m.DefaultSpecID = table.DefaultSpecID
	m.LastPartitionID = table.LastPartitionID
	if len(s.Added) > 0 && !table.HasSpec(s.Spec.ID) {
		m.Specs = append(m.Specs, s.Spec)
		for _, field := range s.Spec.Fields {
			m.LastPartitionID = max(m.LastPartitionID, field.ID)
		}
	}

	m.Properties = map[string]string{}
	maps.Copy(m.Properties, table.Properties)
	maps.DeleteFunc(m.Properties, func(key, _ string) bool { return strings.HasPrefix(key, "lakemill.") })
	// The files are the table's, so no engine may clean them through the view.
	m.Properties["gc.enabled"] = "false"
	return m
}

// snapshotFields are those of the view's one snapshot. It has the id and the time of the table's, so that a reader can
// tell which commit it sees.
func (s Source) snapshotFields(manifestList string) catalog.SnapshotFields {
	fields := s.Table.Current().SnapshotFields
	fields.ParentID = nil
	fields.SchemaID = s.Table.CurrentSchemaID
	fields.ManifestList = manifestList
	// Rewritten files have the table's last sequence number, which after a rollback is above the snapshot's.
	fields.Sequence = s.Table.LastSequence
	return fields
}

// setSnapshot gives the view's metadata its one snapshot. Its operation must stay "replace": that makes ClickHouse,
// which is told the table's own location, refuse an OPTIMIZE of the view.
func setSnapshot(m *catalog.Metadata, fields catalog.SnapshotFields, totals catalog.Totals) {
	summary := catalog.Summary{"operation": commit.Replace}
	summary.SetTotals(totals)
	m.Snapshots = []*catalog.Snapshot{catalog.NewSnapshot(fields, summary)}
	m.SnapshotLog = []catalog.SnapshotLogEntry{{TimestampMS: fields.TimestampMS, SnapshotID: fields.ID}}
	m.CurrentSnapshotID = fields.ID
	m.Refs[catalog.MainBranch] = catalog.Ref{SnapshotID: fields.ID, Type: catalog.Branch}
}
