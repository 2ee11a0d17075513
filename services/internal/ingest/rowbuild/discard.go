package rowbuild

import (
	"errors"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

// keptBuffer is the most bytes that one of the builder's buffers keeps from one message to the next.
const keptBuffer = 256 << 10

// pending is what the rows since the last Keep did, so that Discard can take a whole message back.
type pending struct {
	// These are the batch as it was at that Keep.
	rows            row.Mark
	ops             int
	events, rescued int64
	spent           int64

	// undo takes back the changes to the columns, and widened are the columns whose earlier values became doubles.
	undo    []func()
	widened []*Column
	// unconverted are the rows before the first change of a column's type, or nil. widenedUnconverted is how many of
	// widened came before that.
	unconverted        *row.Buffer
	widenedUnconverted int
	// misfits are not in Batch.Misfits yet.
	misfits map[string]int64
}

// Keep makes the rows so far final.
func (b *Builder) Keep() {
	if b.pending.misfits != nil {
		b.keepMisfits()
	}
	b.markBatch()
}

func (b *Builder) keepMisfits() {
	if b.batch.Misfits == nil {
		b.batch.Misfits = map[string]int64{}
	}
	for path, count := range b.pending.misfits {
		b.batch.Misfits[path] += count
	}
}

// markBatch makes the batch as it is the one that Discard goes back to, and frees the buffers of a large event.
func (b *Builder) markBatch() {
	p := &b.pending
	// Most messages change no column and rescue nothing, and are spared the writes of pointers.
	if p.undo != nil || p.misfits != nil {
		*p = pending{}
	}
	p.rows = b.batch.Rows.Mark()
	p.ops = len(b.batch.Ops)
	p.events = b.batch.Events
	p.rescued = b.batch.Rescued
	p.spent = b.spent

	const bytesPerEntry = 32
	entries := cap(b.members) + cap(b.rescued) + cap(b.longs)
	if cap(b.out)+cap(b.scratch)+entries*bytesPerEntry > keptBuffer {
		b.freeBuffers()
	}
}

func (b *Builder) freeBuffers() {
	b.draft = draft{err: b.err}
	b.scratch = nil
}

// Discard takes back the rows since the last Keep, and all that they did to the columns.
func (b *Builder) Discard() {
	p := &b.pending
	batch := &b.batch
	if p.unconverted != nil {
		batch.Rows = p.unconverted
		p.widened = p.widened[:p.widenedUnconverted]
	}
	batch.Rows.Truncate(p.rows)
	batch.Ops = batch.Ops[:p.ops]
	batch.Events = p.events
	batch.Rescued = p.rescued
	maps.DeleteFunc(batch.Unchanged, func(index int, _ []int) bool { return index >= batch.Rows.Len() })
	maps.DeleteFunc(batch.Columnless, func(index int, _ []string) bool { return index >= batch.Rows.Len() })
	b.spent = p.spent

	for _, undo := range slices.Backward(p.undo) {
		undo()
	}
	// A column is widened only if a double holds each of its values, so this is exact.
	for _, c := range p.widened {
		b.convertRows(c, toLong)
	}
	if len(p.undo) > 0 {
		b.version++
		b.keyPaths = nil
	}

	b.lists = listCells{}
	b.lists.update(&b.columns, batch.Rows)
	if errors.Is(b.err, ErrNoRoom) {
		b.err = nil
	}
	b.markBatch()
}

// convertRows changes each value that the batch has of a column in place.
func (b *Builder) convertRows(c *Column, convert func(word []byte)) {
	b.batch.Rows.Edit(func(r []byte) {
		row.Visit(b.root.Field, r, 0, c.Field, func(at int) { convert(r[at:]) })
	})
}
