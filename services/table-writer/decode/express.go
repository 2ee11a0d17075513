package decode

import (
	"bytes"
	"math"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/datafile"
	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/table-writer/tape"
)

// express makes a row straight from the text of an event that fits the columns as they are, with no tape.
// It gives up on all else, and the event is then decoded in full, which alone has the rules. It changes no
// column, so several can work at once.
//
// Its methods take the offset of what they read, and return the offset after it, or a negative number.
type express struct {
	text, out []byte
	// typed is set if a pin or a declared type may give a column to a value that shows no type.
	typed bool
	// guesses are by a column's slot.
	guesses []guesses
	fields  []field
	// empties are the keys with no column and a value of [] or {}, in the objects that are open.
	empties [][]byte
	scratch []byte
}

// guesses are the last two columns that came first in a struct, and the last two that came after a column.
type guesses struct{ first, next [2]*column }

// field is where a member of an object lies in the row. A null takes no bytes.
type field struct{ index, start, end int }

const giveUp = -1

// event appends the row of the event at text[at], and returns the offset of the next. If it gives up, out
// is as it was.
func (x *express) event(s *columns, text []byte, at int) int {
	if text[at] != '{' {
		return giveUp
	}
	if missing := s.slots - len(x.guesses); missing > 0 {
		x.guesses = append(x.guesses, make([]guesses, missing)...)
	}
	begin := len(x.out)
	x.text, x.fields, x.empties = text, x.fields[:0], x.empties[:0]
	end := x.object(s.root, at)
	x.text = nil
	if clear(x.empties[:cap(x.empties)]); end >= 0 {
		if next := tape.SkipSpace(text, end); mayFollow(text, end, next) {
			return next
		}
	}
	x.out = x.out[:begin]
	return giveUp
}

func (x *express) object(c *column, at int) int {
	text, guess := x.text, &x.guesses[c.slot].first
	firstField, firstEmpty := len(x.fields), len(x.empties)
	ordered, last, required := true, -1, 0
	at = tape.SkipSpace(text, at+1)
	for more := at >= len(text) || text[at] != '}'; more; {
		child := guess[0]
		var key []byte
		if child != nil && child.spelled.starts(text[at:]) {
			at += len(child.spelled.text)
		} else if child, key, at = x.lookUp(c, guess, at); at < 0 {
			return giveUp
		}
		if at = tape.SkipSpace(text, at); at >= len(text) {
			return giveUp
		}
		if start := len(x.out); child == nil {
			at = x.untyped(c, key, at, firstEmpty)
		} else {
			if text[at] == 'n' {
				at = tape.ScanWord(text, at, "null")
			} else {
				x.out = row.AppendTag(x.out, child.index)
				if at = x.value(child, at); child.Required {
					required++
				}
			}
			x.fields = append(x.fields, field{child.index, start, len(x.out)})
			ordered, last, guess = ordered && child.index > last, child.index, &x.guesses[child.slot].next
		}
		// Compact text has its next key at once.
		if at >= 0 && hasPrefix(text[at:], `,"`) {
			at++
		} else if at, more = x.separator(at, '}'); at < 0 {
			return giveUp
		}
	}
	if required < c.required || !ordered && !x.reorder(x.fields[firstField:]) {
		return giveUp
	}
	x.fields, x.empties, x.out = x.fields[:firstField], x.empties[:firstEmpty], append(x.out, row.End)
	return at + 1
}

// separator passes over a comma, or stops at the closer.
func (x *express) separator(at int, closer byte) (next int, more bool) {
	if at < 0 {
		return giveUp, false
	}
	switch at = tape.SkipSpace(x.text, at); {
	case at < len(x.text) && x.text[at] == ',':
		return tape.SkipSpace(x.text, at+1), true
	case at < len(x.text) && x.text[at] == closer:
		return at, false
	}
	return giveUp, false
}

// lookUp reads a key that is not the first guess, with its colon. It returns the key if that has no column.
func (x *express) lookUp(c *column, guess *[2]*column, at int) (child *column, key []byte, next int) {
	text := x.text
	if child = guess[1]; child != nil && child.spelled.starts(text[at:]) {
		guess[0], guess[1] = child, guess[0]
		return child, nil, at + len(child.spelled.text)
	}
	if at >= len(text) || text[at] != '"' {
		return nil, nil, giveUp
	}
	end, kind := tape.ScanString(text, at+1)
	if end < 0 || kind == tape.Escaped {
		return nil, nil, giveUp
	}
	key = text[at+1 : end-1]
	if end = tape.SkipSpace(text, end); end >= len(text) || text[end] != ':' {
		return nil, nil, giveUp
	}
	if child = c.byKey[string(key)]; child != nil {
		guess[0], guess[1] = child, guess[0]
	}
	return child, key, end + 1
}

// untyped passes over a null, [] or {} whose key has no column, where that makes none and is not rescued.
func (x *express) untyped(c *column, key []byte, at, firstEmpty int) int {
	for _, earlier := range x.empties[firstEmpty:] {
		if bytes.Equal(earlier, key) {
			return giveUp
		}
	}
	if !hasPrefix(x.text[at:], "[]") && !hasPrefix(x.text[at:], "{}") {
		return tape.ScanWord(x.text, at, "null")
	}
	const most = 64
	if x.typed || len(key) == 0 || len(x.empties) >= most || c.byFoldedKey[strings.ToLower(asString(key))] != nil {
		return giveUp
	}
	x.empties = append(x.empties, key)
	return at + 2
}

// reorder puts the fields at the end of the row in the order of their columns. It fails if one repeats.
func (x *express) reorder(fields []field) bool {
	begin := fields[0].start
	if len(fields) > 64 {
		slices.SortFunc(fields, func(a, b field) int { return a.index - b.index })
	}
	// Most are in order already, which an insertion sort makes use of.
	for i := 1; i < len(fields); i++ {
		moved, to := fields[i], i
		for ; to > 0 && fields[to-1].index >= moved.index; to-- {
			if fields[to] = fields[to-1]; fields[to].index == moved.index {
				return false
			}
		}
		fields[to] = moved
	}
	x.scratch, x.out = append(x.scratch[:0], x.out[begin:]...), x.out[:begin]
	for i := 0; i < len(fields); {
		start, end := fields[i].start, fields[i].end
		for i++; i < len(fields) && fields[i].start == end; i++ {
			end = fields[i].end
		}
		x.out = append(x.out, x.scratch[start-begin:end-begin]...)
	}
	return true
}

func (x *express) list(c *column, at int) int {
	text, element := x.text, c.children[0]
	at = tape.SkipSpace(text, at+1)
	for more := at >= len(text) || text[at] != ']'; more; {
		switch {
		case at >= len(text):
			return giveUp
		case text[at] == 'n' && !element.Required:
			x.out, at = append(x.out, row.Null), tape.ScanWord(text, at, "null")
		default:
			x.out = append(x.out, row.Present)
			at = x.value(element, at)
		}
		if at, more = x.separator(at, ']'); at < 0 {
			return giveUp
		}
	}
	x.out = append(x.out, row.End)
	return at + 1
}

// value takes only a value of the column's own type.
func (x *express) value(c *column, at int) int {
	text := x.text
	switch c.Kind {
	case schema.String, schema.Date, schema.Timestamp, schema.TimestampTz:
		if text[at] == '"' && !c.pin.JSON {
			return x.quoted(c, at)
		}
	case schema.Long, schema.Int:
		if end, kind := tape.ScanNumber(text, at); end >= 0 && kind == tape.Integer {
			// The first that no double holds must be recorded in the column.
			n, ok := parseLong(text[at:end])
			return x.word(uint64(n), end, ok && (n == int64(int32(n)) || c.Kind == schema.Long && (c.final || datafile.ExactInDouble(n))))
		}
	case schema.Double:
		if end, kind := tape.ScanNumber(text, at); end >= 0 {
			value, ok := parseFloat(text[at:end], kind, 64)
			return x.word(math.Float64bits(value), end, ok)
		}
	case schema.Boolean:
		if hasPrefix(text[at:], "true") {
			return x.word(1, at+len("true"), true)
		}
		return x.word(0, at+len("false"), hasPrefix(text[at:], "false"))
	case schema.Struct:
		if text[at] == '{' {
			return x.object(c, at)
		}
	case schema.List:
		if text[at] == '[' {
			return x.list(c, at)
		}
	}
	return giveUp
}

func (x *express) word(word uint64, end int, ok bool) int {
	if x.out = row.AppendWord(x.out, word); !ok {
		return giveUp
	}
	return end
}

func (x *express) quoted(c *column, at int) int {
	end, kind := tape.ScanString(x.text, at+1)
	if end < 0 {
		return giveUp
	}
	content := x.text[at+1 : end-1]
	if kind == tape.Escaped {
		var ok bool
		if x.scratch, ok = tape.Unescape(x.scratch[:0], content); !ok {
			return giveUp
		}
		content = x.scratch
	}
	if c.Kind == schema.String {
		x.out = row.AppendBytes(x.out, content)
		return end
	}
	n, found := parseTimestamp(content)
	return x.word(uint64(n), end, found == c.Kind)
}

// plain reports whether the next events become rows as they are, so that express may try them.
func (d *Decoder) plain() bool {
	return len(d.options.Key) == 0 && !d.options.Debezium && d.Refuse == "" && len(d.Added) == 0
}

// tryExpress takes the event at body[at] if express can. After several failures in a row it lets some
// events pass, so that a table whose events never fit is not decoded twice.
func (d *Decoder) tryExpress(body []byte, at int) int {
	if d.passes--; d.passes >= 0 || !d.plain() {
		return giveUp
	}
	x := &d.express
	x.out, x.typed = x.out[:0], len(d.options.Pins)+len(d.declared) > 0
	next := x.event(&d.columns, body, at)
	if next < 0 {
		d.failures++
		d.passes = min(d.failures/4, 64)
		return giveUp
	}
	d.failures, d.passes = 0, 0
	d.batch.Rows.Append(x.out)
	d.batch.Events++
	return next
}
