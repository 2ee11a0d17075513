package rowbuild

import (
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file has what a format's fast path needs to make rows by itself: a view of the columns, which several
// goroutines may read while the builder is idle, and a way to hand in the rows.

// Root is the struct of the table's columns.
func (b *Builder) Root() *Column { return b.root }

// Version grows with each event that changes a column.
func (b *Builder) Version() uint64 { return b.version }

// Slots is more than any column's Slot.
func (b *Builder) Slots() int { return b.slots }

// HasPins reports whether the settings give any column a type.
func (b *Builder) HasPins() bool { return len(b.options.Pins) > 0 }

// IsPinned reports whether the settings give a type to the column that a key of a struct would get.
func (b *Builder) IsPinned(parent *Column, key string) bool {
	_, pinned := b.options.Pins[strings.ToLower(parent.childPath(key))]
	return pinned
}

// HasKeys reports whether a finished row has the key and ordering values that an upsert needs. It holds for any row
// of a table with no key, and for none of a keyed table until Add has found those columns.
func (b *Builder) HasKeys(r []byte) bool {
	if b.keyPaths == nil {
		return len(b.options.Key) == 0
	}
	for i, path := range b.keyPaths {
		if !path.Sortable() {
			return false
		}
		at := row.Seek(b.root.Field, r, path)
		if at < 0 {
			return false
		}
		isKey := i < len(b.options.Key)
		if isFloat(path.Last()) && (isKey || isNaN(r, at)) {
			return false
		}
	}
	return true
}

// AddRows takes finished rows, which in a keyed table are upserts. Each comes after its length, as four bytes
// little-endian.
func (b *Builder) AddRows(rows []byte) {
	count := b.batch.Rows.AppendAll(rows)
	b.batch.Events += int64(count)
	if len(b.options.Key) == 0 {
		return
	}
	for range count {
		b.batch.Ops = append(b.batch.Ops, Upsert)
	}
}

// EncodeFields returns an object's members as the fields of a row, with no end marker. They are valid until the
// builder is used again. It changes no column, and reports false unless all members fit the columns as they are.
func (b *Builder) EncodeFields(object tape.Value) ([]byte, bool) {
	b.begin(object.Tape, nil)
	b.object(b.root, object.At)
	// The event may have the required columns that the object lacks.
	if b.lacking != nil && b.lacking.parent == b.root {
		b.lacking = nil
	}
	fits := b.endUnchanged()
	return b.out[:len(b.out)-1], fits && b.err == nil
}

// Parent is nil for the root.
func (c *Column) Parent() *Column { return c.parent }

// Index is the column's place among its parent's.
func (c *Column) Index() int { return c.index }

// Slot is a small number that no other column has.
func (c *Column) Slot() int { return c.slot }

// Child is a struct's column for exactly this key, or nil.
func (c *Column) Child(key []byte) *Column { return c.byKey[string(key)] }

// Element is the column of a list's elements, or of a map's values.
func (c *Column) Element() *Column { return c.children[len(c.children)-1] }

// IsFreeKey reports whether a key could name a new column of a struct, and matches none in any letter case.
func (c *Column) IsFreeKey(key string) bool {
	return nameOf(key) != "" && c.byFoldedKey[strings.ToLower(key)] == nil
}

// RequiredFields counts the fields of a struct that every value must have.
func (c *Column) RequiredFields() int { return c.required }

// HoldsJSON reports whether the column keeps each value as JSON text.
func (c *Column) HoldsJSON() bool { return c.pin.JSON }

// TakesAsItIs reports whether an int or a long column takes a number with no change to the column. The first long
// that no double holds is such a change, since the column can then never widen.
func (c *Column) TakesAsItIs(n int64) bool {
	return n == int64(int32(n)) || c.Kind == schema.Long && (c.final || datafile.ExactInDouble(n))
}
