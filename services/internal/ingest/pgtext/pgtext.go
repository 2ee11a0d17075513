// Package pgtext turns the text that PostgreSQL prints for a value into a value of a row. It converts exactly or not at all.
// Package segment names the session's settings that the text is printed with.
package pgtext

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"encoding/hex"
	"math"
	"strconv"
	"unicode/utf8"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// Append appends a value of a field that is like one from pgmirror.Column.Field. It reports false if the field cannot hold
// the value, and the caller must then cut dst back.
func Append(dst []byte, field *schema.Field, text []byte) ([]byte, bool) {
	switch field.Kind {
	case schema.String:
		return row.AppendBytes(dst, text), utf8.Valid(text)
	case schema.List:
		return appendArray(dst, field.Children[0], text)
	case schema.Struct:
		return appendRange(dst, field.Children[0], text)
	case schema.Decimal:
		return appendDecimal(dst, field.Type, text)
	case schema.UUID:
		id, err := uuid.ParseBytes(text)
		return row.AppendBytes(dst, id[:]), err == nil
	case schema.Binary:
		return appendBinary(dst, text)
	}
	word, ok := parseWord(field.Kind, text)
	return row.AppendWord(dst, uint64(word)), ok
}

func parseWord(kind schema.Kind, text []byte) (int64, bool) {
	switch kind {
	case schema.Boolean:
		if string(text) == "t" {
			return 1, true
		}
		return 0, string(text) == "f"
	case schema.Int:
		n, ok := parseWhole(text)
		return n, ok && n == int64(int32(n))
	case schema.Long:
		return parseWhole(text)
	case schema.Float:
		return parseFloat(text, 32)
	case schema.Double:
		return parseFloat(text, 64)
	case schema.Date:
		return parseDate(text)
	case schema.Time:
		micros, rest := scalar.ParseClock(text)
		return micros, micros >= 0 && len(rest) == 0
	case schema.Timestamp, schema.TimestampTz:
		return parseTimestamp(text, kind == schema.TimestampTz)
	}
	return 0, false
}

func parseWhole(text []byte) (int64, bool) {
	if !isDigits(bytes.TrimPrefix(text, []byte("-"))) {
		return 0, false
	}
	return scalar.ParseLong(text)
}

// isDigits is false for no text.
func isDigits(text []byte) bool {
	for _, c := range text {
		if c-'0' > 9 {
			return false
		}
	}
	return len(text) > 0
}

func parseFloat(text []byte, bits int) (int64, bool) {
	value, err := strconv.ParseFloat(string(text), bits)
	return int64(math.Float64bits(value)), err == nil
}

func appendDecimal(dst []byte, t schema.Type, text []byte) ([]byte, bool) {
	whole, fraction, hasPoint := bytes.Cut(bytes.TrimPrefix(text, []byte("-")), []byte("."))
	if !isDigits(whole) || hasPoint && !isDigits(fraction) {
		return dst, false
	}
	n, exact, ok := scalar.ParseScaled(text, t.Scale, t.Precision)
	value := n.Bytes()
	return row.AppendBytes(dst, value[:]), ok && exact
}

func appendBinary(dst, text []byte) ([]byte, bool) {
	digits, isHex := bytes.CutPrefix(text, []byte(`\x`))
	if !isHex {
		return dst, false
	}
	dst = binary.AppendUvarint(dst, uint64(len(digits)/2))
	dst, err := hex.AppendDecode(dst, digits)
	return dst, err == nil
}

// unescapes has the byte that each letter stands for after a backslash. Any other stands for itself.
var unescapes = [256]byte{'b': '\b', 'f': '\f', 'n': '\n', 'r': '\r', 't': '\t', 'v': '\v'}

// Unescape appends the text of a value of COPY's text format, as COPY prints it.
func Unescape(dst, value []byte) []byte {
	for {
		at := bytes.IndexByte(value, '\\')
		if at < 0 || at == len(value)-1 {
			return append(dst, value...)
		}
		dst = append(dst, value[:at]...)
		dst = append(dst, cmp.Or(unescapes[value[at+1]], value[at+1]))
		value = value[at+2:]
	}
}
