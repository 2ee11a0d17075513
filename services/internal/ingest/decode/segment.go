package decode

import (
	"bytes"
	"cmp"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/pgtext"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Lines reads the lines of postgres-source's segments into a decoder's open batch. They must all be of one shape.
//
// A value goes straight from its text into the row. Only a row that has transforms to pass, or a value to rescue or to
// take from the table, is also put on a tape: see segment_event.go.
type Lines struct {
	sink  *sink
	shape pgmirror.Shape
	// columns are in the order of a line's values. direct are those of them that are stored as they come, in that of a row.
	columns []*lineColumn
	direct  []*lineColumn
	byName  map[string]*lineColumn
	// isPlain is set if every column is direct, and the table has no transform.
	isPlain bool
	// missed is what TakeMissed returns.
	missed int64

	// values are those of the line in hand, and oldKey those of the line before it if hasOldKey is set.
	values, oldKey [][]byte
	hasOldKey      bool
	// fields is the row of the direct columns, and the others are scratch space.
	fields, unescaped, converted []byte
	tape                         tape.Tape
}

// lineColumn is a column of the shape.
type lineColumn struct {
	// field is what holds its values as they come.
	field *schema.Field
	// place is its index among a line's values. index is that among the table's columns, or -1 if it is dropped or computed.
	place, index    int
	isKey, isDirect bool
}

// NewLines returns a decoder for a mirror with some columns, and the reader of its segments. The options' transforms and
// key are replaced with those of the shaping and the shape.
func NewLines(columns *schema.Field, lastID int, options Options, shaping Shaping, shape pgmirror.Shape) (*Decoder, *Lines, error) {
	options.Transforms = shaping.Transforms
	options.Rows.Key = shape.KeyNames()
	options.Rows.CanWiden = func(int) (bool, error) { return false, nil }
	d, err := New(columns, lastID, options)
	if err != nil {
		return nil, nil, err
	}

	l := &Lines{sink: &d.sink, shape: shape, byName: map[string]*lineColumn{}}
	for place, column := range shape.Columns {
		c := &lineColumn{field: column.Field(), place: place, index: -1, isKey: slices.Contains(shape.Key, column.Number)}
		if stored := pgmirror.Child(columns, column.Name); stored != nil && shaping.Wanted(column) != nil {
			c.index = slices.Index(columns.Children, stored)
			c.isDirect = pgmirror.SameType(stored, c.field) && !reaches(shaping.Transforms.Hash, column.Name)
		}
		l.columns = append(l.columns, c)
		l.byName[column.Name] = c
		if c.isDirect {
			l.direct = append(l.direct, c)
		}
	}
	slices.SortFunc(l.direct, func(a, b *lineColumn) int { return cmp.Compare(a.index, b.index) })
	l.isPlain = len(l.direct) == len(l.columns) && d.sink.own.transforms.IsEmpty()
	return d, l, nil
}

// begin takes the message in hand that has ended a segment. Its header and body are of no use to a transform or a reject.
func (l *Lines) begin(m *Message) {
	l.sink.begin(&Message{Stream: m.Stream, Subject: m.Subject, Sequence: m.Sequence, Time: m.Time})
	l.sink.rows.Allow(0)
}

// end keeps what the segment has become, and lets go of its lines.
func (l *Lines) end() {
	l.sink.keepMessage()
	clear(l.values[:cap(l.values)])
	clear(l.oldKey[:cap(l.oldKey)])
	l.hasOldKey = false
	l.fields = nil
	l.unescaped = nil
	l.converted = nil
	l.tape = tape.Tape{}
}

// Copy adds the rows of a copy. Their keys are new, so the batch gets no Ops. After an error it must not be committed.
func (l *Lines) Copy(m *Message, lines []byte) error {
	l.begin(m)
	defer l.end()
	for len(lines) > 0 {
		var line []byte
		line, lines = cutLine(lines)
		if err := l.insert(line); err != nil {
			return err
		}
		l.sink.rows.ForgetOps()
	}
	return nil
}

func cutLine(lines []byte) (line, rest []byte) {
	end := bytes.IndexByte(lines, '\n')
	if end < 0 {
		return lines, nil
	}
	return lines[:end], lines[end+1:]
}

// Cursor is a place in the lines of a segment of changes.
type Cursor struct {
	// Lines are those that are left, and Position is what they follow.
	Lines    []byte
	Position pgmirror.Position
}

// Taken tells of the changes that one call has added.
type Taken struct {
	Changes int64
	// Truncated is set if the table has no key, and one of them has emptied it. The batch then has only the later rows.
	Truncated bool
}

// Changes adds the changes after a position, and moves the cursor over them. It stops after the most that it may take.
// After an error the batch must not be committed.
func (l *Lines) Changes(m *Message, cursor *Cursor, after pgmirror.Position, most int64) (taken Taken, err error) {
	l.begin(m)
	defer l.end()
	for len(cursor.Lines) > 0 && taken.Changes < most {
		var line []byte
		line, cursor.Lines = cutLine(cursor.Lines)
		if len(line) == 0 {
			continue
		}
		kind := line[0]
		switch kind {
		case segment.At:
			if position, ok := segment.ParseAt(line); ok {
				cursor.Position = position
			} else {
				l.rejectLine("a line of the segment has no position")
			}
		case segment.OldKey:
			l.oldKey, l.hasOldKey = l.split(l.oldKey, line[1:])
		default:
			cursor.Position.Changes++
			if after.Before(cursor.Position) {
				taken.Changes++
				taken.Truncated = taken.Truncated || kind == segment.Truncate && len(l.shape.Key) == 0
				if err := l.change(kind, line[1:]); err != nil {
					return taken, err
				}
			}
			l.hasOldKey = false
		}
	}
	return taken, nil
}

func (l *Lines) change(kind byte, line []byte) (err error) {
	isKeyed := len(l.shape.Key) > 0
	switch {
	case kind == segment.Insert:
		return l.insert(line)
	case kind == segment.Update && isKeyed:
		return l.update(line)
	case kind == segment.Delete && isKeyed:
		if l.takeValues(line) {
			_, err = l.add(rowbuild.DeleteNow, l.values, orReject)
		}
	case kind == segment.Truncate && isKeyed:
		_, err = l.sink.rows.Add(&rowbuild.Change{Op: rowbuild.Truncate})
	case kind == segment.Truncate:
		l.sink.rows.DropRows()
	default:
		l.rejectLine(fmt.Sprintf("a line of the segment is of the kind %q, which this table cannot take", kind))
	}
	return err
}

func (l *Lines) insert(line []byte) error {
	if !l.takeValues(line) {
		return nil
	}
	_, err := l.add(rowbuild.Upsert, l.values, orReject)
	return err
}

// update removes the old row also if the new one does not land, since PostgreSQL has the old one no more.
func (l *Lines) update(line []byte) error {
	if !l.takeValues(line) {
		return nil
	}
	oldKey := l.values
	if l.hasOldKey {
		oldKey = l.oldKey
		for _, c := range l.columns {
			if c.isKey && string(l.values[c.place]) == segment.Unchanged {
				l.values[c.place] = oldKey[c.place]
			}
		}
	}
	landed, err := l.add(rowbuild.Upsert, l.values, orReject)
	switch {
	case err != nil:
	case !landed:
		_, err = l.add(rowbuild.DeleteNow, oldKey, orPassOver)
	case l.hasOldKey:
		_, err = l.add(rowbuild.OldKeyGone, oldKey, orPassOver)
	}
	return err
}

// takeValues makes a row's values those in hand, or rejects its line and reports false.
func (l *Lines) takeValues(line []byte) (ok bool) {
	l.values, ok = l.split(l.values, line)
	if !ok {
		l.rejectLine(fmt.Sprintf("a line of the segment does not have a value for each of the table's %d columns", len(l.columns)))
	}
	return ok
}

// split reports whether a row has a value for each column. It uses the memory of spent for them.
func (l *Lines) split(spent [][]byte, line []byte) (values [][]byte, ok bool) {
	values = spent[:0]
	if len(l.columns) == 0 {
		return values, len(line) == 0
	}
	for len(values) < len(l.columns) {
		end := bytes.IndexByte(line, '\t')
		if end < 0 {
			values = append(values, line)
			return values, len(values) == len(l.columns)
		}
		values = append(values, line[:end])
		line = line[end+1:]
	}
	return values, false
}

// rejectLine keeps nothing of the line, since nobody knows where its masked values are.
func (l *Lines) rejectLine(reason string) {
	l.missed++
	l.sink.rejectMessage(reason, revealsNothing)
}

// TakeMissed counts the lines that were rejected since its last call, other than for failing a requirement.
func (l *Lines) TakeMissed() int64 {
	missed := l.missed
	l.missed = 0
	return missed
}

// onRefusal says what becomes of a row that the table cannot take. An old key that it cannot hold names none of its rows.
type onRefusal bool

const (
	orReject   onRefusal = true
	orPassOver onRefusal = false
)

// add reports whether the values have become a row of the batch. Only their key counts unless they are an upsert.
func (l *Lines) add(op rowbuild.Op, values [][]byte, refusal onRefusal) (landed bool, err error) {
	if isWhole := l.encode(op, values); isWhole && l.isPlain {
		l.sink.rows.AddFinished(op, l.fields)
		return true, nil
	}
	return l.addEvent(op, values, refusal)
}

// encode makes fields of the direct columns. It reports whether that row has the key, and lacks nothing but nulls.
func (l *Lines) encode(op rowbuild.Op, values [][]byte) (isWhole bool) {
	fields := l.fields[:0]
	isWhole = true
	for _, c := range l.direct {
		value := values[c.place]
		switch {
		case op != rowbuild.Upsert && !c.isKey:
		case standsIn(value):
			isWhole = isWhole && string(value) == segment.Null && !c.isKey
		default:
			if longer, fits := pgtext.Append(row.AppendTag(fields, c.index), c.field, l.textOf(value)); fits {
				fields = longer
			} else {
				isWhole = false
			}
		}
	}
	l.fields = append(fields, row.End)
	return isWhole
}

// standsIn reports whether a value of a line is a null, or stands for a value that was left out.
func standsIn(value []byte) bool {
	if len(value) < 2 || value[0] != '\\' {
		return false
	}
	return value[1] == segment.Null[1] || value[1] == segment.Unchanged[1] || value[1] == segment.TooLarge[1]
}

// textOf returns a value without its escapes. The result is valid until the next call.
func (l *Lines) textOf(value []byte) []byte {
	if bytes.IndexByte(value, '\\') < 0 {
		return value
	}
	l.unescaped = pgtext.Unescape(l.unescaped[:0], value)
	return l.unescaped
}
