package catalog

import (
	"cmp"
	"encoding/json"
	"errors"
	"maps"
	"slices"
	"strings"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Metadata is an Iceberg v2 metadata file. One that belongs to a Table is never changed: Clone it.
type Metadata struct {
	FormatVersion       int                   `json:"format-version"`
	UUID                string                `json:"table-uuid"`
	Location            string                `json:"location"`
	LastSequence        int64                 `json:"last-sequence-number"`
	LastUpdatedMS       int64                 `json:"last-updated-ms"`
	LastColumnID        int                   `json:"last-column-id"`
	CurrentSchemaID     int                   `json:"current-schema-id"`
	Schemas             []*Schema             `json:"schemas"`
	DefaultSpecID       int                   `json:"default-spec-id"`
	Specs               []partition.Spec      `json:"partition-specs"`
	LastPartitionID     int                   `json:"last-partition-id"`
	DefaultSortOrderID  int                   `json:"default-sort-order-id"`
	SortOrders          []SortOrder           `json:"sort-orders"`
	Properties          map[string]string     `json:"properties"`
	CurrentSnapshotID   int64                 `json:"current-snapshot-id"`
	Refs                map[string]Ref        `json:"refs"`
	Snapshots           []*Snapshot           `json:"snapshots"`
	SnapshotLog         []SnapshotLogEntry    `json:"snapshot-log"`
	MetadataLog         []MetadataLogEntry    `json:"metadata-log"`
	Statistics          []*Statistics         `json:"statistics,omitempty"`
	PartitionStatistics []PartitionStatistics `json:"partition-statistics,omitempty"`
}

// NewMetadata is that of a table that does not exist yet.
func NewMetadata(location string) *Metadata {
	return &Metadata{
		FormatVersion:     2,
		UUID:              uuid.NewString(),
		Location:          location,
		LastPartitionID:   partition.FirstFieldID - 1,
		CurrentSnapshotID: NoSnapshot,
		SortOrders:        []SortOrder{{Fields: []SortField{}}},
		Snapshots:         []*Snapshot{},
		SnapshotLog:       []SnapshotLogEntry{},
		MetadataLog:       []MetadataLogEntry{},
		// Engines read these. By their defaults they try a commit four times, and fail a delete if any row
		// was added while it ran, so beside a steady writer they would never get through.
		Properties: map[string]string{
			"commit.retry.num-retries":     "40",
			"commit.retry.min-wait-ms":     "10",
			"commit.retry.max-wait-ms":     "500",
			"write.delete.isolation-level": "snapshot",
			"write.update.isolation-level": "snapshot",
			"write.merge.isolation-level":  "snapshot",
		},
	}
}

// ParseMetadata reads metadata that anyone wrote. url names it in errors.
func ParseMetadata(data []byte, url string) (*Metadata, error) {
	m := &Metadata{CurrentSnapshotID: NoSnapshot, LastPartitionID: partition.FirstFieldID - 1}
	err := json.Unmarshal(data, m)
	if m.FormatVersion != 2 && m.FormatVersion != 0 {
		return nil, fault.Permanentf("use a lakemill that knows that version",
			"%s is of Iceberg format version %d, and only 2 is supported", url, m.FormatVersion)
	}
	if err == nil && (slices.Contains(m.Schemas, nil) || slices.Contains(m.Snapshots, nil) || m.SchemaByID(m.CurrentSchemaID) == nil) {
		err = errors.New("it has no current schema")
	}
	if err != nil {
		return nil, Damaged(url, err)
	}
	m.Location = strings.TrimRight(m.Location, "/")
	slices.SortStableFunc(m.Snapshots, func(a, b *Snapshot) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return m, nil
}

// MainBranch is the ref that commits move.
const MainBranch = "main"

// The types of a Ref.
const (
	Branch = "branch"
	Tag    = "tag"
)

// Ref is a branch or a tag.
type Ref struct {
	SnapshotID         int64  `json:"snapshot-id,omitempty"`
	Type               string `json:"type,omitempty"`
	MinSnapshotsToKeep *int   `json:"min-snapshots-to-keep,omitempty"`
	MaxSnapshotAgeMS   *int64 `json:"max-snapshot-age-ms,omitempty"`
	MaxRefAgeMS        *int64 `json:"max-ref-age-ms,omitempty"`
}

// SnapshotLogEntry says when a snapshot became current.
type SnapshotLogEntry struct {
	TimestampMS int64 `json:"timestamp-ms"`
	SnapshotID  int64 `json:"snapshot-id"`
}

// MetadataLogEntry names an earlier metadata file.
type MetadataLogEntry struct {
	TimestampMS int64  `json:"timestamp-ms"`
	File        string `json:"metadata-file"`
}

// SortOrder is an order that an engine has declared. lakemill keeps it, and does not sort by it.
type SortOrder struct {
	ID     int         `json:"order-id"`
	Fields []SortField `json:"fields"`
}

// SortField is one field of a SortOrder.
type SortField struct {
	SourceID  int    `json:"source-id"`
	Transform string `json:"transform"`
	Direction string `json:"direction"`
	NullOrder string `json:"null-order"`
}

// Statistics names a file of an engine's statistics about a snapshot.
type Statistics struct {
	SnapshotID  int64           `json:"snapshot-id"`
	Path        string          `json:"statistics-path"`
	Bytes       int64           `json:"file-size-in-bytes"`
	FooterBytes int64           `json:"file-footer-size-in-bytes"`
	KeyMetadata string          `json:"key-metadata,omitempty"`
	Blobs       json.RawMessage `json:"blob-metadata"`
}

// PartitionStatistics names the file with a snapshot's totals per partition.
type PartitionStatistics struct {
	SnapshotID int64  `json:"snapshot-id"`
	Path       string `json:"statistics-path"`
	Bytes      int64  `json:"file-size-in-bytes"`
}

// Clone returns a copy that can be changed. Schemas and snapshots are shared.
func (m *Metadata) Clone() *Metadata {
	clone := *m
	clone.Schemas = slices.Clone(m.Schemas)
	clone.Specs = slices.Clone(m.Specs)
	clone.SortOrders = slices.Clone(m.SortOrders)
	clone.Snapshots = slices.Clone(m.Snapshots)
	clone.SnapshotLog = slices.Clone(m.SnapshotLog)
	clone.MetadataLog = slices.Clone(m.MetadataLog)
	clone.Statistics = slices.Clone(m.Statistics)
	clone.PartitionStatistics = slices.Clone(m.PartitionStatistics)

	// The copy's maps are never nil, so that they can be written to.
	clone.Properties = map[string]string{}
	maps.Copy(clone.Properties, m.Properties)
	clone.Refs = map[string]Ref{}
	maps.Copy(clone.Refs, m.Refs)
	return &clone
}

// GC reports whether files of the table may be deleted at all.
func (m *Metadata) GC() bool { return !strings.EqualFold(m.Properties["gc.enabled"], "false") }

// SchemaByID returns a schema, or nil.
func (m *Metadata) SchemaByID(id int) *Schema {
	return find(m.Schemas, func(s *Schema) bool { return s.ID == id })
}

// Columns is the root of the current schema. It is empty before the first commit.
func (m *Metadata) Columns() *schema.Field {
	if current := m.SchemaByID(m.CurrentSchemaID); current != nil {
		return current.Root
	}
	return schema.Empty()
}

// Spec returns a partition spec. It is empty if there is none with the id.
func (m *Metadata) Spec(id int) partition.Spec {
	return find(m.Specs, func(s partition.Spec) bool { return s.ID == id })
}

// HasSpec reports whether there is a partition spec with the id.
func (m *Metadata) HasSpec(id int) bool {
	return slices.ContainsFunc(m.Specs, func(s partition.Spec) bool { return s.ID == id })
}

// Snapshot returns a snapshot that the metadata holds, or nil.
func (m *Metadata) Snapshot(id int64) *Snapshot {
	return find(m.Snapshots, func(s *Snapshot) bool { return s.ID == id })
}

// Current is the snapshot that main points to, or nil if there is none.
func (m *Metadata) Current() *Snapshot { return m.Snapshot(m.CurrentSnapshotID) }

// Newest is the snapshot that was added last, or nil. After a rollback it is not the current one.
func (m *Metadata) Newest() *Snapshot { return find(m.Snapshots, func(*Snapshot) bool { return true }) }

// DropSnapshots removes snapshots by id, with their statistics and log entries. It reports whether any was there.
func (m *Metadata) DropSnapshots(gone map[int64]bool) bool {
	before := len(m.Snapshots)
	m.Snapshots = slices.DeleteFunc(m.Snapshots, func(s *Snapshot) bool { return gone[s.ID] })
	m.PartitionStatistics = slices.DeleteFunc(m.PartitionStatistics, func(p PartitionStatistics) bool { return gone[p.SnapshotID] })
	m.Statistics = slices.DeleteFunc(m.Statistics, func(s *Statistics) bool { return gone[s.SnapshotID] })
	// The log may have no holes, or a query by time would be given the wrong snapshot.
	for i, entry := range slices.Backward(m.SnapshotLog) {
		if gone[entry.SnapshotID] {
			m.SnapshotLog = m.SnapshotLog[i+1:]
			break
		}
	}
	return len(m.Snapshots) < before
}

// Missing returns the snapshots that the metadata does not hold.
func Missing(snapshots []*Snapshot, m *Metadata) []*Snapshot {
	held := make(map[int64]bool, len(m.Snapshots))
	for _, snapshot := range m.Snapshots {
		held[snapshot.ID] = true
	}
	return slices.DeleteFunc(slices.Clone(snapshots), func(s *Snapshot) bool { return held[s.ID] })
}

// find returns the last element that matches, or the zero value. The newest are last, and are asked for most.
func find[T any](all []T, match func(T) bool) (found T) {
	for _, each := range slices.Backward(all) {
		if match(each) {
			return each
		}
	}
	return found
}
