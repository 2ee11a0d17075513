package events

import "encoding/json"

// Op says what a Change does to a copy of a table.
type Op string

// The operations.
const (
	// OpInsert adds the row.
	OpInsert Op = "insert"
	// OpUpsert removes every row that has the row's values in the Key columns, and adds the row.
	OpUpsert Op = "upsert"
	// OpDelete with a Key removes every row that has the row's values in those columns. With none, it removes one row
	// that equals the row.
	OpDelete Op = "delete"
)

// Change is one line of a table's changes, from the gateway's GET /changes/<table> or from `lakemill changes`.
type Change struct {
	Op Op `json:"op"`
	// Key names columns, a nested one with dots. It is set on an upsert, and on a delete whose Row has only those columns.
	Key []string `json:"key,omitempty"`
	// Row is a JSON object with no null fields. An equal row always has the same text.
	Row json.RawMessage `json:"row"`
	// SnapshotID is set on the last change of each commit. With that change applied, a copy has this snapshot's rows.
	SnapshotID string `json:"snapshotId,omitempty"`
}

// The headers of the gateway's answer with changes.
const (
	// SnapshotIDHeader has the id of the snapshot whose rows a copy has after the whole answer.
	SnapshotIDHeader = "Lakemill-Snapshot-Id"
	// RecordKeyHeader has the columns that tell a keyed table's rows apart, as a JSON array of names.
	RecordKeyHeader = "Lakemill-Record-Key"
)
