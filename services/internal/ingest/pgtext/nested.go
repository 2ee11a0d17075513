package pgtext

import (
	"bytes"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// appendArray takes an array of one dimension that counts from 1. Any other begins with its bounds, or with a second brace.
func appendArray(dst []byte, element *schema.Field, text []byte) ([]byte, bool) {
	if len(text) < 2 || text[0] != '{' || text[1] == '{' || text[len(text)-1] != '}' {
		return dst, false
	}
	var unquoted []byte
	for rest := text[1:]; string(rest) != "}"; {
		var value []byte
		isQuoted := rest[0] == '"'
		value, rest = cutItem(rest, ",}", &unquoted)
		if len(rest) == 0 || rest[0] != ',' && len(rest) > 1 {
			return dst, false
		}
		rest = bytes.TrimPrefix(rest, []byte(","))
		if !isQuoted && string(value) == "NULL" {
			dst = append(dst, row.Null)
			continue
		}
		var ok bool
		dst, ok = Append(append(dst, row.Present), element, value)
		if !ok {
			return dst, false
		}
	}
	return append(dst, row.End), true
}

// The indexes of pgmirror.RangeFields.
const (
	lower = iota
	upper
	lowerIncluded
	upperIncluded
	isEmpty
)

// appendRange leaves a bound null where the range has none.
func appendRange(dst []byte, bound *schema.Field, text []byte) ([]byte, bool) {
	if string(text) == "empty" {
		return appendFlags(dst, false, false, true), true
	}
	if len(text) < 3 || text[0] != '[' && text[0] != '(' {
		return dst, false
	}
	var unquoted []byte
	rest := text
	for index, ends := range [...]string{lower: ",", upper: ")]"} {
		item := rest[1:]
		var value []byte
		value, rest = cutItem(item, ends, &unquoted)
		if len(rest) == 0 || strings.IndexByte(ends, rest[0]) < 0 {
			return dst, false
		}
		if len(rest) == len(item) {
			continue
		}
		var ok bool
		dst, ok = Append(row.AppendTag(dst, index), bound, value)
		if !ok {
			return dst, false
		}
	}
	return appendFlags(dst, text[0] == '[', rest[0] == ']', false), len(rest) == 1
}

// appendFlags appends the fields of a range that follow its bounds, and ends its struct.
func appendFlags(dst []byte, hasLower, hasUpper, empty bool) []byte {
	dst = appendFlag(dst, lowerIncluded, hasLower)
	dst = appendFlag(dst, upperIncluded, hasUpper)
	dst = appendFlag(dst, isEmpty, empty)
	return append(dst, row.End)
}

func appendFlag(dst []byte, index int, isSet bool) []byte {
	dst = row.AppendTag(dst, index)
	if isSet {
		return row.AppendWord(dst, 1)
	}
	return row.AppendWord(dst, 0)
}

// cutItem returns an element or a bound at the start of a text, and what follows it, which is empty if the item has no end.
// An item with no quotes ends at one of ends. One in quotes is put into the buffer. Inside those, an array has a backslash
// before each quote and backslash, and a range doubles them.
func cutItem(text []byte, ends string, buffer *[]byte) (item, rest []byte) {
	if len(text) == 0 || text[0] != '"' {
		end := bytes.IndexAny(text, ends)
		if end < 0 {
			return nil, nil
		}
		return text[:end], text[end:]
	}
	item = (*buffer)[:0]
	for at := 1; at < len(text)-1; at++ {
		if text[at] == '"' && text[at+1] != '"' {
			*buffer = item
			return item, text[at+1:]
		}
		if text[at] == '"' || text[at] == '\\' {
			at++
		}
		item = append(item, text[at])
	}
	return nil, nil
}
