package catalog

import (
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/partition"
	"github.com/lakemill/lakemill/services/internal/schema"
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
	SortOrders          json.RawMessage       `json:"sort-orders"`
	Properties          map[string]string     `json:"properties"`
	CurrentSnapshotID   int64                 `json:"current-snapshot-id"`
	Refs                map[string]Ref        `json:"refs"`
	Snapshots           []*Snapshot           `json:"snapshots"`
	SnapshotLog         []SnapshotLogEntry    `json:"snapshot-log"`
	MetadataLog         []MetadataLogEntry    `json:"metadata-log"`
	Statistics          json.RawMessage       `json:"statistics,omitempty"`
	PartitionStatistics []PartitionStatistics `json:"partition-statistics,omitempty"`
}

// MainBranch is the ref that commits move.
const MainBranch = "main"

// Ref is a branch or a tag.
type Ref struct {
	SnapshotID         int64  `json:"snapshot-id"`
	Type               string `json:"type"`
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

// PartitionStatistics names the file with a snapshot's totals per partition.
type PartitionStatistics struct {
	SnapshotID int64  `json:"snapshot-id"`
	Path       string `json:"statistics-path"`
	Bytes      int64  `json:"file-size-in-bytes"`
}

// Clone returns a copy that can be changed. Schemas and snapshots are shared.
func (m *Metadata) Clone() *Metadata {
	clone := *m
	clone.Schemas, clone.Specs, clone.Snapshots = slices.Clone(m.Schemas), slices.Clone(m.Specs), slices.Clone(m.Snapshots)
	clone.SnapshotLog, clone.MetadataLog = slices.Clone(m.SnapshotLog), slices.Clone(m.MetadataLog)
	clone.PartitionStatistics = slices.Clone(m.PartitionStatistics)
	clone.Properties, clone.Refs = map[string]string{}, map[string]Ref{}
	maps.Copy(clone.Properties, m.Properties)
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

// Snapshot returns a snapshot that the metadata holds, or nil.
func (m *Metadata) Snapshot(id int64) *Snapshot {
	return find(m.Snapshots, func(s *Snapshot) bool { return s.ID == id })
}

// Current is the table's state, or nil if it has none.
func (m *Metadata) Current() *Snapshot { return m.Snapshot(m.CurrentSnapshotID) }

// find looks from the end, where the newest are.
func find[T any](all []T, match func(T) bool) (found T) {
	for _, each := range slices.Backward(all) {
		if match(each) {
			return each
		}
	}
	return found
}

// Schema is a stored schema with its other forms, each made once.
type Schema struct {
	schema.Stored
	json    func() ([]byte, error)
	iceberg func() (*iceberg.Schema, error)
}

// NewSchema wraps a stored schema.
func NewSchema(stored schema.Stored) *Schema {
	s := &Schema{Stored: stored}
	s.prepare(sync.OnceValues(stored.MarshalJSON))
	return s
}

func (s *Schema) prepare(encode func() ([]byte, error)) {
	s.json = encode
	s.iceberg = sync.OnceValues(func() (*iceberg.Schema, error) {
		data, err := encode()
		if err != nil {
			return nil, err
		}
		converted := new(iceberg.Schema)
		return converted, json.Unmarshal(data, converted)
	})
}

// Iceberg gives the schema in iceberg-go's form.
func (s *Schema) Iceberg() (*iceberg.Schema, error) { return s.iceberg() }

// MarshalJSON gives back what was read, with any attributes that lakemill does not know.
func (s *Schema) MarshalJSON() ([]byte, error) { return s.json() }

// UnmarshalJSON reads Iceberg's form.
func (s *Schema) UnmarshalJSON(data []byte) error {
	kept := slices.Clone(data)
	s.prepare(func() ([]byte, error) { return kept, nil })
	return s.Stored.UnmarshalJSON(data)
}

// SnapshotFields are a snapshot's fields but for its summary.
type SnapshotFields struct {
	ID           int64  `json:"snapshot-id"`
	ParentID     *int64 `json:"parent-snapshot-id,omitempty"`
	Sequence     int64  `json:"sequence-number"`
	TimestampMS  int64  `json:"timestamp-ms"`
	ManifestList string `json:"manifest-list"`
	SchemaID     int    `json:"schema-id"`
}

// Snapshot is one state of a table. Its summary stays as text until someone asks, because a writer
// holds hundreds of snapshots for each of its tables.
type Snapshot struct {
	SnapshotFields
	RawSummary json.RawMessage `json:"summary"`
}

// NewSnapshot joins the fields and the summary.
func NewSnapshot(fields SnapshotFields, summary Summary) *Snapshot {
	raw, _ := json.Marshal(summary) // a map of strings always encodes
	return &Snapshot{fields, raw}
}

// Time is when the snapshot was made.
func (s *Snapshot) Time() time.Time { return time.UnixMilli(s.TimestampMS).UTC() }

// Summary is empty for a nil snapshot, and for one whose summary is not a map of strings.
func (s *Snapshot) Summary() Summary {
	summary := Summary{}
	if s != nil {
		_ = json.Unmarshal(s.RawSummary, &summary)
	}
	return summary
}

// Summary is a snapshot's summary.
type Summary map[string]string

// Int reads a count, which is 0 if absent.
func (s Summary) Int(key string) int64 {
	n, _ := strconv.ParseInt(s[key], 10, 64)
	return n
}

// Add adds to a count.
func (s Summary) Add(key string, n int64) { s[key] = strconv.FormatInt(s.Int(key)+n, 10) }
