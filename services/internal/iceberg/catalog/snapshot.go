package catalog

import (
	"encoding/json"
	"strconv"
	"time"
)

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

// NoSnapshot stands for the id of a snapshot that there is not, such as the current one of an empty table.
const NoSnapshot = -1

// Parent is the id of the snapshot's parent, or NoSnapshot.
func (s *Snapshot) Parent() int64 {
	if s.ParentID == nil {
		return NoSnapshot
	}
	return *s.ParentID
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
