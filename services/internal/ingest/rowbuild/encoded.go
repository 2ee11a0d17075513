package rowbuild

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file is for a source that knows its columns' types, and so writes their values into a row by itself.

// Encoded is a change with some values that are in the form of a row already. Its Row has only the others.
type Encoded struct {
	Change
	// Fields is a row of the builder's columns.
	Fields []byte
	// Misfits are the values that their columns cannot hold.
	Misfits []Misfit
}

// Misfit is a value to rescue.
type Misfit struct {
	// Column is an index of the builder's columns.
	Column int
	// Value is on the tape of the change's Row.
	Value tape.Value
}

// AddEncoded is Add for such a change.
func (b *Builder) AddEncoded(change *Encoded) (reason string, err error) {
	unchanged, columnless := b.findUnchanged(change.Unchanged)
	b.begin(change.Row.Tape, nil)
	b.object(b.root, change.Row.At)
	for _, misfit := range change.Misfits {
		column := b.root.children[misfit.Column]
		b.rescue(b.root, rescued{path: column.path, value: misfit.Value.At, column: column})
	}
	if b.err != nil {
		b.rollBack(0)
		return "", b.err
	}
	joined := row.Join(b.scratch[:0], b.root.Field, change.Fields, b.out)
	b.scratch = b.out
	b.out = joined

	return b.finish(change.Op, unchanged, columnless)
}

// AddFinished takes a whole row with no misfit. In a keyed table it must have its key.
func (b *Builder) AddFinished(op Op, r []byte) {
	b.batch.Rows.Append(r)
	if len(b.options.Key) > 0 {
		b.batch.Ops = append(b.batch.Ops, op)
	}
	if op != OldKeyGone {
		b.batch.Events++
	}
}

// ForgetOps is for a keyed table's batch of upserts whose keys are known to be new. It then weighs as rows that are appended.
func (b *Builder) ForgetOps() { b.batch.Ops = b.batch.Ops[:0] }

// DropRows is the truncate of a table with no key. It drops the batch's rows so far, whose events still count.
func (b *Builder) DropRows() {
	b.batch.Rows.Release()
	b.batch.Events++
	b.lists = listCells{}
	b.Keep()
}
