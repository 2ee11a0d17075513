package tape

import (
	"encoding/binary"
	"math"
	"time"
	"unicode/utf8"
)

// The methods here add a value at the end of the tape, and return it. A value that is appended between Open and
// Close is inside that array or object. An object takes a key and a value in turn, and its keys are Text.

// add makes a token of the data from start on.
func (t *Tape) add(kind Kind, start int) Value {
	at := uint32(len(t.Tokens))
	t.Tokens = append(t.Tokens, Token{uint32(start), uint32(len(t.data)), at + 1, label{Kind: kind, appended: true}})
	return Value{t, at}
}

func (t *Tape) addWord(kind Kind, word uint64) Value {
	start := len(t.data)
	t.data = binary.LittleEndian.AppendUint64(t.data, word)
	return t.add(kind, start)
}

func (t *Tape) addBytes(kind Kind, content []byte) Value {
	start := len(t.data)
	t.data = append(t.data, content...)
	return t.add(kind, start)
}

// Open begins an Array or an Object, which needs Close.
func (t *Tape) Open(kind Kind) Value { return t.add(kind, len(t.data)) }

// Close ends what Open began.
func (t *Tape) Close(container Value) Value {
	t.Tokens[container.At].Next = uint32(len(t.Tokens))
	return container
}

// AppendNull adds a null.
func (t *Tape) AppendNull() Value { return t.add(Null, len(t.data)) }

// AppendBool adds True or False.
func (t *Tape) AppendBool(value bool) Value {
	if value {
		return t.add(True, len(t.data))
	}
	return t.add(False, len(t.data))
}

// AppendText adds a copy of a string or a key. Text that is not UTF-8 gets its event rejected: see HasBadText.
func (t *Tape) AppendText(text []byte) Value {
	if !utf8.Valid(text) {
		t.badText = true
	}
	return t.addBytes(Text, text)
}

// AppendString is AppendText for a Go string.
func (t *Tape) AppendString(text string) Value { return t.AppendText([]byte(text)) }

// AppendLong adds a whole number.
func (t *Tape) AppendLong(n int64) Value { return t.addWord(Long, uint64(n)) }

// AppendFloat adds a float of 32 bits.
func (t *Tape) AppendFloat(value float32) Value {
	return t.addWord(Float, math.Float64bits(float64(value)))
}

// AppendDouble adds a float of 64 bits.
func (t *Tape) AppendDouble(value float64) Value { return t.addWord(Double, math.Float64bits(value)) }

// AppendDecimal adds a decimal. Its unscaled value is big-endian two's complement of any length.
func (t *Tape) AppendDecimal(unscaled []byte, scale int) Value {
	start := len(t.data)
	t.data = binary.LittleEndian.AppendUint64(t.data, uint64(scale))
	t.data = append(t.data, unscaled...)
	t.zeros += max(scale, -scale)
	return t.add(Decimal, start)
}

// AppendQuotedDecimal is AppendDecimal for a decimal that is text wherever no decimal column takes it.
func (t *Tape) AppendQuotedDecimal(unscaled []byte, scale int) Value {
	v := t.AppendDecimal(unscaled, scale)
	t.Tokens[v.At].Kind = QuotedDecimal
	return v
}

// AppendDate adds a date, in days since 1970.
func (t *Tape) AppendDate(days int32) Value { return t.addWord(Date, uint64(days)) }

// AppendTime adds a time of day, which must be from zero up to 24 hours.
func (t *Tape) AppendTime(sinceMidnight time.Duration) Value {
	return t.addWord(Time, uint64(sinceMidnight))
}

// AppendTimestamp adds a date and time with no zone: that which the instant has in UTC.
func (t *Tape) AppendTimestamp(at time.Time) Value { return t.addInstant(Timestamp, at) }

// AppendTimestampTz adds an instant.
func (t *Tape) AppendTimestampTz(at time.Time) Value { return t.addInstant(TimestampTz, at) }

func (t *Tape) addInstant(kind Kind, at time.Time) Value {
	start := len(t.data)
	t.data = binary.LittleEndian.AppendUint64(t.data, uint64(at.Unix()))
	t.data = binary.LittleEndian.AppendUint32(t.data, uint32(at.Nanosecond()))
	return t.add(kind, start)
}

// AppendBytes adds a copy of binary data.
func (t *Tape) AppendBytes(value []byte) Value { return t.addBytes(Bytes, value) }

// AppendUUID adds a UUID.
func (t *Tape) AppendUUID(id [16]byte) Value { return t.addBytes(UUID, id[:]) }

// AppendCopy adds a value that is already on this tape. It copies only tokens, and to a full tape it adds a null instead.
func (t *Tape) AppendCopy(v Value) Value {
	if v.Size() > 1 && !t.Reserve(v.Size()) {
		return t.AppendNull()
	}
	at := uint32(len(t.Tokens))
	t.Tokens = append(t.Tokens, t.Tokens[v.At:t.Tokens[v.At].Next]...)
	copied := t.Tokens[at:]
	for i := range copied {
		copied[i].Next += at - v.At
	}
	return Value{t, at}
}

// AppendObject adds an object of members that are already on this tape.
func (t *Tape) AppendObject(members []Member) Value {
	object := t.Open(Object)
	for _, m := range members {
		t.AppendCopy(m.Key)
		t.AppendCopy(m.Value)
	}
	return t.Close(object)
}

// AppendArray adds an array of elements that are already on this tape.
func (t *Tape) AppendArray(elements []Value) Value {
	array := t.Open(Array)
	for _, element := range elements {
		t.AppendCopy(element)
	}
	return t.Close(array)
}
