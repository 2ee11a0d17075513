package row

import (
	"encoding/base64"
	"fmt"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// AppendJSON appends the value of f at row[at] as JSON, and returns the offset after it. Null fields
// are left out. What a JSON number would lose is text: decimals with a scale, NaN and the infinities.
func AppendJSON(dst []byte, f *schema.Field, row []byte, at int) ([]byte, int) {
	switch f.Kind {
	case schema.Struct:
		dst = append(dst, '{')
		for {
			var index int
			index, at = Tag(row, at)
			if index < 0 {
				return closeJSON(dst, '}'), at
			}
			dst = append(AppendQuoted(dst, []byte(f.Children[index].Name)), ':')
			dst, at = AppendJSON(dst, f.Children[index], row, at)
			dst = append(dst, ',')
		}
	case schema.List, schema.Map:
		return appendEntries(dst, f, row, at)
	case schema.String:
		text, next := Bytes(row, at)
		return AppendQuoted(dst, text), next
	}
	quote := f.Kind > schema.Double && (f.Kind != schema.Decimal || f.Scale > 0)
	if f.Kind == schema.Float || f.Kind == schema.Double {
		word, _ := Word(row, at)
		value := math.Float64frombits(word)
		quote = math.IsNaN(value) || math.IsInf(value, 0)
	}
	if !quote {
		return AppendText(dst, f.Type, row, at)
	}
	dst, at = AppendText(append(dst, '"'), f.Type, row, at)
	return append(dst, '"'), at
}

func appendEntries(dst []byte, f *schema.Field, row []byte, at int) ([]byte, int) {
	brackets := "[]"
	if f.Kind == schema.Map {
		brackets = "{}"
	}
	dst = append(dst, brackets[0])
	for row[at] != End {
		marker := row[at]
		at++
		if f.Kind == schema.Map {
			var key []byte
			key, at = AppendJSON(nil, f.Children[0], row, at)
			if key[0] != '"' {
				key = AppendQuoted(nil, key)
			}
			dst = append(append(dst, key...), ':')
		}
		if marker == Present {
			dst, at = AppendJSON(dst, f.Children[len(f.Children)-1], row, at)
		} else {
			dst = append(dst, "null"...)
		}
		dst = append(dst, ',')
	}
	return closeJSON(dst, brackets[1]), at + 1
}

// closeJSON puts the bracket in place of the comma after the last member.
func closeJSON(dst []byte, bracket byte) []byte {
	if dst[len(dst)-1] == ',' {
		dst = dst[:len(dst)-1]
	}
	return append(dst, bracket)
}

// AppendQuoted appends text as a JSON string.
func AppendQuoted(dst, text []byte) []byte {
	dst = append(dst, '"')
	for _, c := range text {
		switch {
		case c == '"' || c == '\\':
			dst = append(dst, '\\', c)
		case c == '\n':
			dst = append(dst, `\n`...)
		case c < ' ':
			dst = fmt.Appendf(dst, `\u%04x`, c)
		default:
			dst = append(dst, c)
		}
	}
	return append(dst, '"')
}

// AppendText appends a primitive value as plain text, and returns the offset after it.
func AppendText(dst []byte, t schema.Type, row []byte, at int) ([]byte, int) {
	if t.Kind.IsWord() {
		word, next := Word(row, at)
		return appendWordText(dst, t.Kind, word), next
	}
	value, next := Bytes(row, at)
	switch t.Kind {
	case schema.String:
		return append(dst, value...), next
	case schema.UUID:
		return append(dst, uuid.UUID(value).String()...), next
	case schema.Decimal:
		return AppendDecimal(dst, value, t.Scale), next
	}
	return base64.StdEncoding.AppendEncode(dst, value), next
}

func appendWordText(dst []byte, kind schema.Kind, word uint64) []byte {
	n := int64(word)
	switch kind {
	case schema.Boolean:
		return strconv.AppendBool(dst, word != 0)
	case schema.Float:
		return appendFloat(dst, math.Float64frombits(word), 32)
	case schema.Double:
		return appendFloat(dst, math.Float64frombits(word), 64)
	case schema.Date:
		return time.Unix(n*86400, 0).UTC().AppendFormat(dst, time.DateOnly)
	case schema.Time:
		return time.UnixMicro(n).UTC().AppendFormat(dst, "15:04:05.999999")
	case schema.Timestamp:
		return time.UnixMicro(n).UTC().AppendFormat(dst, "2006-01-02T15:04:05.999999")
	case schema.TimestampTz:
		return time.UnixMicro(n).UTC().AppendFormat(dst, time.RFC3339Nano)
	}
	return strconv.AppendInt(dst, n, 10)
}

func appendFloat(dst []byte, value float64, bits int) []byte {
	switch size := math.Abs(value); {
	case math.IsInf(value, 1):
		return append(dst, "Infinity"...)
	case math.IsInf(value, -1):
		return append(dst, "-Infinity"...)
	case size != 0 && (size < 1e-6 || size >= 1e21):
		return strconv.AppendFloat(dst, value, 'e', -1, bits)
	case size >= 1<<53:
		// The shortest form would pad with zeros, and read back as another whole number.
		return strconv.AppendFloat(dst, value, 'f', 0, bits)
	}
	return strconv.AppendFloat(dst, value, 'f', -1, bits)
}

// AppendDecimal appends the digits of a decimal. Its unscaled value is big-endian two's complement of any
// length. A negative scale adds zeros.
func AppendDecimal(dst, unscaled []byte, scale int) []byte {
	n := new(big.Int).SetBytes(unscaled)
	if len(unscaled) > 0 && unscaled[0] >= 0x80 {
		n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(unscaled))), n)
		dst = append(dst, '-')
	}
	digits := n.String()
	if scale <= 0 {
		dst = append(dst, digits...)
		if n.Sign() != 0 {
			dst = append(dst, strings.Repeat("0", -scale)...)
		}
		return dst
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	point := len(digits) - scale
	dst = append(dst, digits[:point]...)
	dst = append(dst, '.')
	return append(dst, digits[point:]...)
}

// Cells gives each column as text: nested values as JSON, and null as "".
func Cells(root *schema.Field, r []byte) []string {
	cells := make([]string, len(root.Children))
	for index, at := Tag(r, 0); index >= 0; index, at = Tag(r, at) {
		var text []byte
		if column := root.Children[index]; column.Kind.IsPrimitive() {
			text, at = AppendText(nil, column.Type, r, at)
		} else {
			text, at = AppendJSON(nil, column, r, at)
		}
		cells[index] = string(text)
	}
	return cells
}
