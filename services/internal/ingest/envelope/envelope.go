// Package envelope is the seam for what an event does to its table: insert, update, delete or truncate. An envelope
// reads typed values, so it works with every format.
//
// To add an envelope, make a folder here with an Envelope, and give it a line in ingest/decode/registry.go.
// The folder plain is an example.
package envelope

import (
	"slices"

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

// Action is what an event does.
type Action struct {
	// Change is the event's row. If it has no Types, those of the message hold.
	rowbuild.Change
	// OldKey, if it has a Row, is the key that the row had before. Its Op is rowbuild.OldKey or rowbuild.OldKeyGone.
	OldKey rowbuild.Change
	// Skip is set for what is no event at all, and so becomes neither a row nor a reject.
	Skip bool
	// Unusable is the reason to reject an event that is well formed, but that this table cannot apply.
	Unusable string
}

// Table is what an envelope may know of its table.
type Table struct {
	// Key is empty for a table that only appends. Ordering are the ordering columns, and Scope those that a key is
	// unique within. All are dotted names.
	Key, Ordering, Scope []string
	// HasColumn reports whether a key of a row has a column yet.
	HasColumn func(key string) bool
}

// Identity makes a row of only the members that name a row and its version, so that the other fields of a delete
// make no columns.
func (table Table) Identity(t *tape.Tape, members []tape.Member) tape.Value {
	return t.AppendObject(Select(members, slices.Concat(table.Key, table.Ordering, table.Scope)...))
}

// Select returns the members that are one of the columns, or that hold one.
func Select(members []tape.Member, columns ...string) []tape.Member {
	var selected []tape.Member
	for _, m := range members {
		if slices.ContainsFunc(columns, func(column string) bool { return rowbuild.LeadsTo(m.Name, column) }) {
			selected = append(selected, m)
		}
	}
	return selected
}
