// Package rowtape puts the values of a row back on a tape, where expressions and transforms can read them.
package rowtape

import (
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Appender appends to one tape.
type Appender struct {
	Tape *tape.Tape
	// AssumesUTC makes an instant of each timestamp that has no zone.
	AssumesUTC bool
}

// Append puts the value at r[at] on the tape, and returns the offset after it. A null field, and a map's entry with a
// null, are left out, so that an expression finds them missing.
func (a Appender) Append(f *schema.Field, r []byte, at int) int {
	switch {
	case f.Kind.IsWord():
		word, next := row.Word(r, at)
		a.appendWord(f.Kind, word)
		return next
	case f.Kind.IsPrimitive():
		content, next := row.Bytes(r, at)
		a.appendBytes(f.Type, content)
		return next
	case f.Kind == schema.Struct:
		return a.appendStruct(f, r, at)
	case f.Kind == schema.List:
		return a.appendList(f.Children[0], r, at)
	}
	return a.appendMap(f, r, at)
}

func (a Appender) appendStruct(f *schema.Field, r []byte, at int) int {
	object := a.Tape.Open(tape.Object)
	index, at := row.Tag(r, at)
	for index >= 0 {
		a.Tape.AppendString(f.Children[index].Name)
		at = a.Append(f.Children[index], r, at)
		index, at = row.Tag(r, at)
	}
	a.Tape.Close(object)
	return at
}

func (a Appender) appendList(element *schema.Field, r []byte, at int) int {
	list := a.Tape.Open(tape.Array)
	for r[at] != row.End {
		if r[at] == row.Present {
			at = a.Append(element, r, at+1)
		} else {
			a.Tape.AppendNull()
			at++
		}
	}
	a.Tape.Close(list)
	return at + 1
}

// appendMap gives each key as text, whatever its type.
func (a Appender) appendMap(f *schema.Field, r []byte, at int) int {
	object := a.Tape.Open(tape.Object)
	var key []byte
	for r[at] != row.End {
		hasValue := r[at] == row.Present
		if keys := f.Children[0]; keys.Kind.IsPrimitive() {
			key, at = row.AppendText(key[:0], keys.Type, r, at+1)
		} else {
			key, at = row.AppendJSON(key[:0], keys, r, at+1)
		}
		if hasValue {
			a.Tape.AppendText(key)
			at = a.Append(f.Children[1], r, at)
		}
	}
	a.Tape.Close(object)
	return at + 1
}

func (a Appender) appendWord(kind schema.Kind, word uint64) {
	n := int64(word)
	switch kind {
	case schema.Boolean:
		a.Tape.AppendBool(word != 0)
	case schema.Float:
		a.Tape.AppendFloat(float32(math.Float64frombits(word)))
	case schema.Double:
		a.Tape.AppendDouble(math.Float64frombits(word))
	case schema.Date:
		a.Tape.AppendDate(int32(n))
	case schema.Time:
		a.Tape.AppendTime(time.Duration(n) * time.Microsecond)
	case schema.Timestamp, schema.TimestampTz:
		if kind == schema.Timestamp && !a.AssumesUTC {
			a.Tape.AppendTimestamp(time.UnixMicro(n))
		} else {
			a.Tape.AppendTimestampTz(time.UnixMicro(n))
		}
	default:
		a.Tape.AppendLong(n)
	}
}

func (a Appender) appendBytes(of schema.Type, content []byte) {
	switch of.Kind {
	case schema.String:
		a.Tape.AppendText(content)
	case schema.UUID:
		a.Tape.AppendUUID([16]byte(content))
	case schema.Decimal:
		a.Tape.AppendDecimal(content, of.Scale)
	default:
		a.Tape.AppendBytes(content)
	}
}
