package pgsource

import (
	"time"

	"github.com/lakemill/lakemill/events"
)

// Report is what one replica of postgres-source knows.
type Report struct {
	// Database is its address, as host:port/name. Slot is the name of its replication slot.
	Database string `json:"database"`
	Slot     string `json:"slot"`
	// Spare is set on a replica that stands by. It reports nothing more.
	Spare bool `json:"spare,omitempty"`
	// Problem is why the source as a whole stands still, or nil.
	Problem *Problem `json:"problem,omitempty"`
	// Warnings are about the source as a whole.
	Warnings []Problem `json:"warnings,omitempty"`
	// HeldBytes is how much of its log PostgreSQL keeps for the slot. It is nil while that is not known.
	HeldBytes *int64 `json:"heldBytes,omitempty"`
	// UnreadBytes is how much of its log PostgreSQL has yet to send. It is nil while that is not known.
	UnreadBytes *int64 `json:"unreadBytes,omitempty"`
	// Looked is when the source last asked PostgreSQL. It is zero if it never has.
	Looked time.Time `json:"looked,omitzero"`
	// Tables are in the order of their names in PostgreSQL.
	Tables []TableReport `json:"tables,omitempty"`
}

// Phase is what postgres-source does with a table.
type Phase string

// The phases.
const (
	// Waiting is before a load, and Loading from its first row until it has landed.
	Waiting Phase = "waiting"
	Loading Phase = "loading"
	// Following is for a table whose changes are passed on.
	Following Phase = "following"
	// LeftOut is for a table that was chosen and cannot be mirrored. Its Warnings say why.
	LeftOut Phase = "left out"
)

// TableReport is about one table of PostgreSQL.
type TableReport struct {
	// Source is its name there, as schema.table. Table is its mirror, and is empty if it can have none.
	Source string       `json:"source"`
	Table  events.Table `json:"table,omitempty"`
	Phase  Phase        `json:"phase"`
	// InsertsOnly is set on a table with no key.
	InsertsOnly bool `json:"insertsOnly,omitempty"`
	// CompleteThrough is a time by which PostgreSQL had committed nothing that the mirror lacks. It is zero if none is known.
	CompleteThrough time.Time `json:"completeThrough,omitzero"`
	// Reason says why a table is Waiting or Loading.
	Reason string `json:"reason,omitempty"`
	// CopiedRows counts those that a load has read. ExpectedRows is PostgreSQL's estimate of them all, or 0 if it has none.
	CopiedRows   int64     `json:"copiedRows,omitempty"`
	ExpectedRows int64     `json:"expectedRows,omitempty"`
	Warnings     []Problem `json:"warnings,omitempty"`
}
