package expression

import (
	"bytes"
	"maps"
	"math"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// read gives a value on a tape its CEL type. It does not look into an array or an object.
func (s *Scope) read(source tape.Value) value {
	v := value{source: source}
	switch kind := source.Kind(); kind {
	case tape.Null:
	case tape.False:
		v.kind = boolKind
	case tape.True:
		v.kind = boolKind
		v.bits = 1
	case tape.String, tape.Text:
		v.kind = stringKind
		v.text = source.Tape.Plain(&source.Tape.Tokens[source.At])
	case tape.Array:
		v.kind = listKind
	case tape.Object:
		v.kind = mapKind
	case tape.Long:
		v.kind = intKind
		v.bits = uint64(source.Int())
	case tape.Double:
		v.kind = doubleKind
		v.bits = math.Float64bits(source.Float())
	case tape.Integer, tape.Real:
		v.kind, v.bits = s.parseNumber(source.JSON(), kind)
	default:
		v = s.readRare(source)
		v.source = source
	}
	return v
}

func (s *Scope) readRare(source tape.Value) value {
	s.spend(elementCost)
	switch source.Kind() {
	case tape.Float:
		// By way of its digits, a float that is printed as 0.1 equals 0.1.
		n, _ := strconv.ParseFloat(strconv.FormatFloat(source.Float(), 'g', -1, 32), 64)
		return doubleValue(n)
	case tape.Decimal, tape.QuotedDecimal:
		digits := digitsOf(source)
		_, form := tape.ScanNumber(digits, 0)
		kind, bits := s.parseNumber(digits, form)
		return value{kind: kind, bits: bits}
	case tape.Date:
		return timestampValue(time.Unix(0, 0).UTC().AddDate(0, 0, int(source.Int())))
	case tape.Time:
		return durationValue(time.Duration(source.Int()))
	case tape.Timestamp, tape.TimestampTz:
		return timestampValue(source.Instant())
	case tape.Bytes:
		return value{kind: bytesKind, text: source.Bytes()}
	}
	// What is left is a string with escapes, or a UUID.
	_, text, ok := source.Scalar()
	if !ok || !s.spend(len(text)/bytesMade) {
		return value{kind: brokenKind}
	}
	start := len(s.scratch)
	s.scratch = append(s.scratch, text...)
	return stringValue(s.scratch[start:])
}

// parseNumber reads a JSON number as an int, or else as a uint, or else as the nearest double.
func (s *Scope) parseNumber(digits []byte, form tape.Kind) (kind, uint64) {
	s.spend(1 + len(digits)/bytesMade)
	if form == tape.Integer {
		if n, ok := scalar.ParseLong(digits); ok {
			return intKind, uint64(n)
		}
		if n, err := strconv.ParseUint(string(digits), 10, 64); err == nil {
			return uintKind, n
		}
	} else if word, end := scalar.ScanDouble(digits, 0); end == len(digits) {
		return doubleKind, word
	}
	// The only error is that of a number beyond a double's range, for which n is infinite and compares as it should.
	n, _ := strconv.ParseFloat(string(digits), 64)
	return doubleKind, math.Float64bits(n)
}

// digitsOf is the text of a number that a tape holds in decimal digits, and nil for any other value. It is valid until
// the tape prints something else.
func digitsOf(source tape.Value) []byte {
	switch source.Kind() {
	case tape.Integer, tape.Real, tape.Decimal, tape.QuotedDecimal:
		return bytes.Trim(source.JSON(), `"`)
	}
	return nil
}

// member is tape.Value.Get for an object, without a call for each key.
func (s *Scope) member(object tape.Value, name []byte) tape.Value {
	t := object.Tape
	tokens := t.Tokens
	var found tape.Value
	keys := 0
	for at, end := object.At+1, tokens[object.At].Next; at < end; at = tokens[at+1].Next {
		keys++
		key := &tokens[at]
		if key.Kind == tape.String && int(key.End-key.Start) != len(name)+len(`""`) {
			continue
		}
		text := t.Plain(key)
		if key.Kind == tape.Escaped {
			s.spend(len(text) / bytesMade)
			_, text, _ = t.Value(at).Scalar()
		}
		if string(text) == string(name) {
			found = t.Value(at + 1)
		}
	}
	s.spend(1 + keys/keysScanned + keys*(len(name)/bytesScanned))
	return found
}

// header finds a header's first value in any letter case. Of several spellings it takes the exact one, or else the least.
func (s *Scope) header(all nats.Header, name []byte) (value, bool) {
	s.spend(2 + 2*len(all))
	if values := all[string(name)]; len(values) > 0 {
		return s.text(values[0]), true
	}
	wanted := string(name)
	least := ""
	for key, values := range all {
		if len(values) > 0 && strings.EqualFold(key, wanted) && (least == "" || key < least) {
			least = key
		}
	}
	if least == "" {
		return value{}, false
	}
	return s.text(all[least][0]), true
}

// find looks a key up in a map.
func (s *Scope) find(container, key value) (value, bool) {
	if entries, ok := container.held.([]entry); ok {
		for i := range entries {
			if s.equal(entries[i].key, key) {
				return entries[i].value, true
			}
		}
		return value{}, false
	}
	if key.kind != stringKind {
		return value{}, false
	}
	if headers, ok := container.held.(nats.Header); ok {
		return s.header(headers, key.text)
	}
	found := s.member(container.source, key.text)
	return s.read(found), found.Exists()
}

// element is a list's element by its index.
func (s *Scope) element(list value, index int64) (value, bool) {
	if elements, ok := list.held.([]value); ok {
		if index < 0 || index >= int64(len(elements)) {
			return value{}, false
		}
		return elements[index], true
	}
	var passed int64
	for element := range list.source.Elements() {
		if passed == index {
			s.spend(int(passed) / keysScanned)
			return s.read(element), true
		}
		passed++
	}
	s.spend(int(passed) / keysScanned)
	return value{}, false
}

// length is the number of a list's elements.
func (v value) length() int {
	if elements, ok := v.held.([]value); ok {
		return len(elements)
	}
	count := 0
	for range v.source.Elements() {
		count++
	}
	return count
}

// each yields the elements of a list or the keys of a map. It stops at the cost limit.
func (s *Scope) each(container value, yield func(value) bool) {
	if container.kind == mapKind {
		for _, entry := range s.entries(container) {
			if !s.spend(1) || !yield(entry.key) {
				return
			}
		}
		return
	}
	elements, _ := container.held.([]value)
	for _, element := range elements {
		if !s.spend(1) || !yield(element) {
			return
		}
	}
	for element := range container.source.Elements() {
		if !s.spend(2) || !yield(s.read(element)) {
			return
		}
	}
}

// elements lists those of a list. The caller must not change them. Past the cost limit some are left out.
func (s *Scope) elements(list value) []value {
	if elements, ok := list.held.([]value); ok {
		return elements
	}
	var elements []value
	s.each(list, func(element value) bool {
		elements = append(elements, element)
		return s.spend(elementCost)
	})
	return elements
}

// entries lists those of a map, each key once: in the order of the event or the expression, and headers by name.
// Past the cost limit some are left out.
func (s *Scope) entries(container value) []entry {
	if entries, ok := container.held.([]entry); ok {
		return entries
	}
	var entries []entry
	headers, _ := container.held.(nats.Header)
	for _, name := range slices.Sorted(maps.Keys(headers)) {
		if s.spend(2*elementCost) && len(headers[name]) > 0 {
			entries = append(entries, entry{s.text(name), s.text(headers[name][0])})
		}
	}
	positions := map[string]int{}
	for key, member := range container.source.Pairs() {
		next := entry{s.read(key), s.read(member)}
		if !s.spend(3*elementCost + len(next.key.text)/bytesMade) {
			break
		}
		if at, repeated := positions[string(next.key.text)]; repeated && next.key.kind == stringKind {
			entries[at] = next
			continue
		}
		positions[string(next.key.text)] = len(entries)
		entries = append(entries, next)
	}
	return entries
}
