package tape

import (
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// JSON is the value as JSON: the text that it was parsed from, or else text that is printed for it.
// The result is valid until the next call of JSON or Scalar on the tape.
func (v Value) JSON() []byte {
	t := v.Tape
	if token := &t.Tokens[v.At]; !token.appended {
		return t.text[token.Start:token.End]
	}
	t.printed = v.AppendJSON(t.printed[:0])
	return t.printed
}

// Scalar returns the kind of a value's JSON form, with the digits of an Integer or a Real, or the content of a
// String. The kind is never Escaped, and other kinds have no text. ok is false for a string with half a surrogate
// pair. The text is valid until the next call of JSON or Scalar on the tape.
func (v Value) Scalar() (kind Kind, text []byte, ok bool) {
	t := v.Tape
	token := &t.Tokens[v.At]
	switch token.Kind {
	case Null, False, True, Array, Object:
		return token.Kind, nil, true
	case Integer, Real:
		return token.Kind, t.text[token.Start:token.End], true
	case String, Text:
		return String, t.Plain(token), true
	case Escaped:
		t.unescaped, ok = Unescape(t.unescaped[:0], t.Plain(token))
		return String, t.unescaped, ok
	}
	// No typed value but a Text is printed with escapes.
	text = v.JSON()
	if text[0] == '"' {
		return String, text[1 : len(text)-1], true
	}
	_, kind = ScanNumber(text, 0)
	return kind, text, true
}

// MaxJSONSize is at least the size of the JSON of all typed values on the tape, and costs nothing to ask.
// It leaves out the copies that AppendCopy made.
func (t *Tape) MaxJSONSize() int {
	// No byte of data takes more than the six of an escape, and no token more than "false," beside its data.
	const perByte, perToken = 6, 6
	return perByte*len(t.data) + perToken*len(t.Tokens) + t.zeros
}

// AppendJSON appends the value's JSON form.
func (v Value) AppendJSON(out []byte) []byte {
	token := &v.Tape.Tokens[v.At]
	if !token.appended {
		return append(out, v.Tape.text[token.Start:token.End]...)
	}
	switch token.Kind {
	case Array:
		return v.appendArray(out)
	case Object:
		return v.appendObject(out)
	case False, True:
		return strconv.AppendBool(out, token.Kind == True)
	case Text:
		return jsonfmt.String(out, v.Bytes())
	case Long:
		return strconv.AppendInt(out, v.Int(), 10)
	case Float:
		return jsonfmt.Float(out, v.Float(), 32)
	case Double:
		return jsonfmt.Float(out, v.Float(), 64)
	case Decimal:
		unscaled, scale := v.Decimal()
		return jsonfmt.Decimal(out, unscaled, scale)
	case QuotedDecimal:
		unscaled, scale := v.Decimal()
		out = append(out, '"')
		out = jsonfmt.Decimal(out, unscaled, scale)
		return append(out, '"')
	case Date:
		return jsonfmt.Date(out, int32(v.Int()))
	case Time:
		return jsonfmt.Time(out, v.Int(), int64(time.Second))
	case Timestamp, TimestampTz:
		return jsonfmt.Timestamp(out, v.Instant(), token.Kind == TimestampTz)
	case Bytes:
		return jsonfmt.Bytes(out, v.Bytes())
	case UUID:
		return jsonfmt.UUID(out, v.Bytes())
	}
	return append(out, "null"...)
}

func (v Value) appendArray(out []byte) []byte {
	out = append(out, '[')
	for element := range v.Elements() {
		if element.At > v.At+1 {
			out = append(out, ',')
		}
		out = element.AppendJSON(out)
	}
	return append(out, ']')
}

func (v Value) appendObject(out []byte) []byte {
	out = append(out, '{')
	for key, value := range v.Pairs() {
		if key.At > v.At+1 {
			out = append(out, ',')
		}
		out = key.AppendJSON(out)
		out = append(out, ':')
		out = value.AppendJSON(out)
	}
	return append(out, '}')
}
