package predicate

import (
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// appendValue puts a value of a row on a tape, and returns the offset after it. A null field, and a map's entry with a
// null, are left out, so that an expression finds them missing.
func appendValue(t *tape.Tape, f *schema.Field, r []byte, at int) int {
	switch {
	case f.Kind.IsWord():
		word, next := row.Word(r, at)
		appendWord(t, f.Kind, word)
		return next
	case f.Kind.IsPrimitive():
		content, next := row.Bytes(r, at)
		appendBytes(t, f.Type, content)
		return next
	case f.Kind == schema.Struct:
		return appendStruct(t, f, r, at)
	case f.Kind == schema.List:
		return appendList(t, f.Children[0], r, at)
	}
	return appendMap(t, f, r, at)
}

func appendStruct(t *tape.Tape, f *schema.Field, r []byte, at int) int {
	object := t.Open(tape.Object)
	index, at := row.Tag(r, at)
	for index >= 0 {
		t.AppendString(f.Children[index].Name)
		at = appendValue(t, f.Children[index], r, at)
		index, at = row.Tag(r, at)
	}
	t.Close(object)
	return at
}

func appendList(t *tape.Tape, element *schema.Field, r []byte, at int) int {
	list := t.Open(tape.Array)
	for r[at] != row.End {
		if r[at] == row.Present {
			at = appendValue(t, element, r, at+1)
		} else {
			t.AppendNull()
			at++
		}
	}
	t.Close(list)
	return at + 1
}

// appendMap gives each key as text, whatever its type.
func appendMap(t *tape.Tape, f *schema.Field, r []byte, at int) int {
	object := t.Open(tape.Object)
	var key []byte
	for r[at] != row.End {
		hasValue := r[at] == row.Present
		if keys := f.Children[0]; keys.Kind.IsPrimitive() {
			key, at = row.AppendText(key[:0], keys.Type, r, at+1)
		} else {
			key, at = row.AppendJSON(key[:0], keys, r, at+1)
		}
		if hasValue {
			t.AppendText(key)
			at = appendValue(t, f.Children[1], r, at)
		}
	}
	t.Close(object)
	return at + 1
}

func appendWord(t *tape.Tape, kind schema.Kind, word uint64) {
	n := int64(word)
	switch kind {
	case schema.Boolean:
		t.AppendBool(word != 0)
	case schema.Float:
		t.AppendFloat(float32(math.Float64frombits(word)))
	case schema.Double:
		t.AppendDouble(math.Float64frombits(word))
	case schema.Date:
		t.AppendDate(int32(n))
	case schema.Time:
		t.AppendTime(time.Duration(n) * time.Microsecond)
	case schema.Timestamp, schema.TimestampTz:
		t.AppendTimestampTz(time.UnixMicro(n))
	default:
		t.AppendLong(n)
	}
}

func appendBytes(t *tape.Tape, of schema.Type, content []byte) {
	switch of.Kind {
	case schema.String:
		t.AppendText(content)
	case schema.UUID:
		t.AppendUUID([16]byte(content))
	case schema.Decimal:
		t.AppendDecimal(content, of.Scale)
	default:
		t.AppendBytes(content)
	}
}
