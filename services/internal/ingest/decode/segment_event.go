package decode

import (
	"encoding/hex"
	"errors"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/pgtext"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/rowtape"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// This file has the way of a segment's row over the tape. The transforms and a reject get all of its values from there.
// The row builder gets only those that a transform has made, so the rules for events never change one of PostgreSQL's.

// addEvent is add for values that encode has been through.
func (l *Lines) addEvent(op rowbuild.Op, values [][]byte, refusal onRefusal) (landed bool, err error) {
	s := l.sink
	change := l.eventOf(op, values)
	in := incoming{bundle: bundle{event: change.Row}}
	o := &s.opened
	*o = opened{event: transform.NewEvent(&s.message, change.Change, tape.Value{}, nil)}
	o.Change = change.Change
	defer func() { s.Spend(s.own.transforms.Work()) }()

	if op == rowbuild.Upsert {
		keeps, cannotJudge := s.own.transforms.Keeps(&o.event)
		if cannotJudge != nil {
			s.rejectUnshaped(l.noteRefusal(cannotJudge), &in, o)
			return false, nil
		}
		if !keeps {
			s.filtered++
			return false, nil
		}
	}
	if refused := s.own.shape(o); refused != nil {
		s.rejectShaped(l.noteRefusal(refused), &in, o)
		return false, nil
	}

	change.Row = l.withoutDirect(op, o.Row)
	change.Unchanged = nil
	for _, name := range o.Unchanged {
		if pgmirror.Child(s.rows.Root().Field, name) != nil {
			change.Unchanged = append(change.Unchanged, name)
		}
	}
	reason, err := s.rows.AddEncoded(&change)
	if reason != "" && refusal == orReject {
		l.missed++
		s.rejectShaped(reason, &in, o)
	}
	return reason == "" && err == nil, err
}

// noteRefusal counts a row that the transforms have refused, unless they were meant to. It returns the reject's reason.
func (l *Lines) noteRefusal(refusal error) (reason string) {
	if !errors.Is(refusal, transform.ErrUnmet) {
		l.missed++
	}
	if errors.Is(refusal, transform.ErrReadsUnchanged) {
		return refusal.Error() + "; give the table REPLICA IDENTITY FULL in PostgreSQL, and run `lakemill resync`"
	}
	return refusal.Error()
}

// eventOf puts a row on the tape. A value that its column cannot hold is there as its text, and one that was left out as null.
func (l *Lines) eventOf(op rowbuild.Op, values [][]byte) rowbuild.Encoded {
	t := &l.tape
	t.Reset()
	change := rowbuild.Encoded{Change: rowbuild.Change{Op: op}, Fields: l.fields}
	var tooLarge []*lineColumn
	object := t.Open(tape.Object)
	for _, c := range l.columns {
		value := values[c.place]
		if op != rowbuild.Upsert && !c.isKey {
			continue
		}
		if string(value) == segment.Unchanged {
			change.Unchanged = append(change.Unchanged, c.field.Name)
			continue
		}
		t.AppendString(c.field.Name)
		if standsIn(value) {
			t.AppendNull()
			if string(value) != segment.Null && c.index >= 0 {
				tooLarge = append(tooLarge, c)
			}
			continue
		}
		appended, fits := l.appendValue(c.field, l.textOf(value))
		if !fits && c.isDirect {
			change.Misfits = append(change.Misfits, rowbuild.Misfit{Column: c.index, Value: appended})
		}
	}
	change.Row = t.Close(object)

	for _, c := range tooLarge {
		note := t.Open(tape.Object)
		t.AppendString("_unavailable")
		t.AppendString("its row had no room for its " + string(values[c.place][len(segment.TooLarge):]) + " bytes")
		change.Misfits = append(change.Misfits, rowbuild.Misfit{Column: c.index, Value: t.Close(note)})
	}
	return change
}

// appendValue appends a value to the tape, or its text if the field cannot hold it. Text that is not UTF-8 is spelled as a bytea.
func (l *Lines) appendValue(field *schema.Field, text []byte) (appended tape.Value, fits bool) {
	t := &l.tape
	l.converted, fits = pgtext.Append(l.converted[:0], field, text)
	switch {
	case fits:
		at := uint32(len(t.Tokens))
		rowtape.Appender{Tape: t}.Append(field, l.converted, 0)
		return t.Value(at), true
	case utf8.Valid(text):
		return t.AppendText(text), false
	}
	return t.AppendString(`\x` + hex.EncodeToString(text)), false
}

// withoutDirect appends a copy of a shaped row, less the columns that fields has. Unless it is an upsert, only its key stays.
func (l *Lines) withoutDirect(op rowbuild.Op, shaped tape.Value) tape.Value {
	t := shaped.Tape
	object := t.Open(tape.Object)
	for key, value := range shaped.Pairs() {
		_, name, _ := key.Scalar()
		c := l.byName[string(name)]
		if c == nil && op == rowbuild.Upsert || c != nil && !c.isDirect {
			t.AppendCopy(key)
			t.AppendCopy(value)
		}
	}
	return t.Close(object)
}
