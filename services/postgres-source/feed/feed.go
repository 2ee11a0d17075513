// Package feed cuts a table's rows and changes into segments. It does no I/O.
package feed

import (
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

// ampleBytes is the size at which a segment ends with the transaction, with no wait for more.
const ampleBytes = 1 << 20

// Cut is a segment that is ready for the bus.
type Cut struct {
	segment.Segment
	// Needs is the point from which the log is needed to make the segment again. It is 0 if the log is not.
	Needs pgmirror.LSN
}

// Feed takes one table's changes after one load. It passes over those that it has had, so the log may be read again from
// any earlier point. A segment ends between two transactions, unless one alone is too large for it or alters the table.
type Feed struct {
	load   int64
	layout layout.Table
	shape  pgmirror.Shape
	key    []int
	// emit gets each segment.
	emit func(*Cut)

	// sent is the position after the last segment, and taken that after the last change.
	sent, taken pgmirror.Position
	// read is the position after the last change that Count was told of. It is zero between two transactions.
	read pgmirror.Position
	// whole has the changes of the transactions that have ended, and open those of the one that has not.
	whole, open changes
}

// changes are the lines of some changes, from the transaction that commits at first up to a position.
type changes struct {
	lines  []byte
	events int64
	first  pgmirror.LSN
	to     pgmirror.Position
}

// New returns the feed of a mirror that is at a point, and has a layout there.
func New(point pgmirror.Point, table layout.Table, emit func(*Cut)) *Feed {
	f := &Feed{load: point.Load, sent: point.Position, taken: point.Position, emit: emit}
	f.setLayout(table)
	return f
}

func (f *Feed) setLayout(table layout.Table) {
	f.layout = table
	f.shape = table.Shape()
	f.key = table.KeyPlaces()
}

// Layout is that of the next change.
func (f *Feed) Layout() layout.Table { return f.layout }

// HasKey is false if only inserts and truncates are mirrored.
func (f *Feed) HasKey() bool { return len(f.key) > 0 }

// Sent is the point that the mirror reaches with the segments so far.
func (f *Feed) Sent() pgmirror.Point { return pgmirror.Point{Load: f.load, Position: f.sent} }

// Bytes is the size of the changes that are in no segment yet.
func (f *Feed) Bytes() int { return len(f.whole.lines) + len(f.open.lines) }

// Needs is the point from which the log has the changes that are in no segment yet, or 0 if there are none.
func (f *Feed) Needs() pgmirror.LSN {
	if f.whole.events > 0 {
		return f.whole.first
	}
	return f.open.first
}

// IsInTransaction reports whether Count was called since Commit or Rewind.
func (f *Feed) IsInTransaction() bool { return f.read.Changes > 0 }

// Count notes a change of the transaction that commits at a point. If it reports that the change is new, Add must follow.
func (f *Feed) Count(commit pgmirror.LSN) (isNew bool) {
	f.read = pgmirror.Position{LSN: commit, Changes: f.read.Changes + 1}
	return f.taken.Before(f.read)
}

// beforeChange is the position that the change which was counted last follows.
func (f *Feed) beforeChange() pgmirror.Position {
	return pgmirror.Position{LSN: f.read.LSN, Changes: f.read.Changes - 1}
}

// Add takes the change that was counted last. Its rows have the layout's columns, and may be overwritten.
func (f *Feed) Add(change *replication.Change) {
	if f.open.events == 0 {
		f.open.first = f.read.LSN
		f.open.lines = segment.AppendAt(f.open.lines, f.beforeChange())
	}
	f.open.lines = appendChange(f.open.lines, change, f.key)
	f.open.events++
	f.open.to = f.read
	f.taken = f.read

	if f.isFull() {
		f.CutWhole()
	}
	if f.isFull() {
		f.CutAll()
	}
}

func (f *Feed) isFull() bool {
	return f.Bytes() >= segment.MostBytes || f.whole.events+f.open.events >= segment.MostEvents
}

// Commit ends the transaction of the changes that were counted.
func (f *Feed) Commit() {
	commit := f.read.LSN
	f.read = pgmirror.Position{}
	if f.open.events == 0 || f.open.first != commit {
		return
	}

	f.taken = pgmirror.Position{LSN: commit + 1}
	if f.whole.events == 0 {
		f.whole.first = commit
	}
	f.whole.lines = append(f.whole.lines, f.open.lines...)
	f.whole.events += f.open.events
	f.whole.to = f.taken
	f.open = changes{lines: reused(f.open.lines)}
	if len(f.whole.lines) >= ampleBytes {
		f.CutWhole()
	}
}

// reused keeps a buffer for the next transaction, if it is small enough for every table to have one.
func reused(lines []byte) []byte {
	if cap(lines) > 8<<10 {
		return nil
	}
	return lines[:0]
}

// Rewind prepares for the log to be read again, from before the open transaction.
func (f *Feed) Rewind() { f.read = pgmirror.Position{} }

// CutWhole makes a segment of the transactions that have ended, if there are any.
func (f *Feed) CutWhole() { f.cut(&f.whole) }

// CutAll is CutWhole, and then makes a segment of what has come of the open transaction.
func (f *Feed) CutAll() {
	f.cut(&f.whole)
	f.cut(&f.open)
}

func (f *Feed) cut(c *changes) {
	if c.events == 0 {
		return
	}
	head := segment.Head{Kind: segment.Changes, Load: f.load, Shape: f.shape, Events: c.events, From: f.sent, To: c.to}
	f.emit(&Cut{Segment: segment.Segment{Head: head, Lines: c.lines}, Needs: c.first})
	f.sent = c.to
	*c = changes{}
}

// AlterBeforeChange gives the mirror a layout, from the change that was counted last and is not added yet.
func (f *Feed) AlterBeforeChange(table layout.Table) { f.alter(table, f.beforeChange()) }

// AlterAt gives the mirror a layout, from a point below which the feed has had all transactions. It does nothing, and
// returns false, if the feed has a change from beyond that point.
func (f *Feed) AlterAt(table layout.Table, point pgmirror.LSN) bool {
	at := pgmirror.Position{LSN: point}
	if !f.taken.Before(at) {
		return false
	}
	f.alter(table, at)
	return true
}

func (f *Feed) alter(table layout.Table, at pgmirror.Position) {
	if table.Equal(f.layout) {
		return
	}
	f.CutAll()
	head := segment.Head{
		Kind: segment.Alter, Load: f.load, From: f.sent, To: at,
		Before: f.shape, Shape: table.Shape(), Defaults: layout.Defaults(f.layout, table), Marks: table.Marks(),
	}
	f.emit(&Cut{Segment: segment.Segment{Head: head}})
	f.sent = at
	f.taken = at
	f.setLayout(table)
}
