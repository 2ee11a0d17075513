// Package envelope is the seam for what an event does to its table: insert, update, delete or truncate. An envelope
// reads typed values, so it works with every format.
//
// To add an envelope, make a folder here with an Envelope, and give it a line in ingest/decode/registry.go.
// The folder plain is an example.
package envelope

import (
	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Envelope opens the events of one table, in order.
type Envelope interface {
	// Open says what an event does. It may append to the event's tape. Its error is the reason to reject the event.
	Open(m *message.Message, event tape.Value) (Action, error)
	// SkipsEmpty reports whether an empty message is passed over. Otherwise it is a reject.
	SkipsEmpty() bool
	// Transparent reports whether an object is simply a row to append or upsert, so that a format may go past Open.
	// mark, unless it is empty, is the one key for which that does not hold: see format.Shortcut.
	Transparent() (mark string, ok bool)
}

// Typed is an Envelope that works out its rows' types from those that the message declares.
type Typed interface {
	// Declare comes before each Open.
	Declare(types map[string]schema.Pin)
}

// Action is what an event does. Its rows are whole, also that of a delete, since the transforms may compute the key from
// any field. Table.Changes narrows them afterwards.
type Action struct {
	// Change is the event's row. If it has no Types, those of the message hold.
	rowbuild.Change
	// Skip is set for what is no event at all, and so becomes neither a row nor a reject.
	Skip bool
	// Wrapper is what was around the row, if anything was. Expressions see it as parent.
	Wrapper tape.Value

	// FromDatabase marks a change to a row of a database. It needs a keyed table, and only it has the fields below.
	FromDatabase bool
	// Before is the row before an update. KeyBefore is the key that an inserted row had, before the database changed it.
	// Either may be missing.
	Before, KeyBefore tape.Value
}

// Table is what an envelope may know of its table.
type Table struct {
	// Name is for the commands that a reject's reason advises. It may be empty.
	Name events.Table
	// Key is empty for a table that only appends. Ordering are the ordering columns, and Scope those that a key is
	// unique within. All are dotted names.
	Key, Ordering, Scope []string
	// Placeholder is what Debezium sends for an unchanged value, as its own setting has it. Empty means its default.
	Placeholder string
}
