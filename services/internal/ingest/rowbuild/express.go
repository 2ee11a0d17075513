package rowbuild

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// express makes a row straight from the text of an event that fits the columns as they are, with no tape.
// It gives up on all else, and the event is then decoded in full, which alone has the rules. It changes no
// column, so several can work at once, each with a plan of its own.
//
// Its methods take the offset of what they read, and return the offset after it, or a negative number.
type express struct {
	plan *plan
	root *node
	// text is a copy of the message, with room before it for added fields, and a window of zeros after it.
	text []byte
	// added is what takes the place of each event's opening brace.
	added []byte
	// out has the rows, each after its length.
	out []byte
	// fields are the members of the structs that are open, and empties those of them that are untyped and empty.
	fields  []field
	empties []string
	scratch []byte
}

// field is where a member of an object lies in the row. A null takes no bytes.
type field struct{ index, start uint32 }

const giveUp = -1

// event appends the row of the event at text[at]. If it gives up, it may leave a part of one.
func (x *express) event(at int) int {
	text := x.text
	if text[at] != '{' {
		return giveUp
	}
	at++
	if len(x.added) > 0 {
		at -= copy(text[at-len(x.added):], x.added)
	}
	begin := len(x.out)
	x.fields, x.empties, x.out = x.fields[:0], x.empties[:0], append(x.out, 0, 0, 0, 0)
	for from := x.open(x.root); ; {
		x.out, x.fields = slices.Grow(x.out, len(window{})), slices.Grow(x.fields, 1)
		from, at = x.stride(from, at)
		s := x.plan.find(from, text, at)
		// More spaces may come before a value than its step has seen.
		if s != nil && s.action < closeStruct && text[at+len(s.lead.text)] <= ' ' {
			s = x.plan.learn(from, text, at)
		}
		if s == nil || s.unusual && !x.note(s, from.in) {
			return giveUp
		}
		if from, at = x.take(s, at+len(s.lead.text)); at < 0 {
			return giveUp
		}
		if s.node == x.root {
			binary.LittleEndian.PutUint32(x.out[begin:], uint32(len(x.out)-begin-4))
			return at
		}
	}
}

func (x *express) open(n *node) *place {
	n.firstField, n.firstEmpty, n.disordered = len(x.fields), len(x.empties), false
	return &n.first
}

// note reports false if a key with no column comes again after an empty value, which is then rescued.
func (x *express) note(s *step, in *node) bool {
	in.disordered = in.disordered || s.backward
	for _, member := range s.untyped {
		if len(x.empties) >= mostEmpties || slices.Contains(x.empties[in.firstEmpty:], member.key) {
			return false
		}
		if member.empty {
			x.empties = append(x.empties, member.key)
		}
	}
	return true
}

// take does what a step does once its lead is passed.
func (x *express) take(s *step, at int) (*place, int) {
	text, n := x.text, s.node
	if s.action >= closeStruct {
		if s.action == closeStruct && !x.close(n) {
			return nil, giveUp
		}
		x.out = append(x.out, row.End)
		return s.to, at
	}
	if s.members > 0 {
		x.fields = append(x.fields, field{s.index, uint32(len(x.out))})
	}
	if text[at] == 'n' {
		if n.Required {
			return nil, giveUp
		} else if s.members == 0 {
			x.out = append(x.out, row.Null)
		}
		return s.to, tape.ScanWord(text, at, "null")
	}
	x.out = binary.LittleEndian.AppendUint16(x.out, s.tag)[:len(x.out)+int(s.tagSize)]
	switch {
	case s.action == openStruct && text[at] == '{':
		return x.open(n), at + 1
	case s.action == openList && text[at] == '[':
		// The step to a first element has no text by which to tell it from the end of the list.
		if next := tape.SkipSpace(text, at+1); text[next] == ']' {
			x.out = append(x.out, row.End)
			return s.to, next + 1
		}
		return &n.first, at + 1
	}
	return s.to, x.value(n, at)
}

// close checks a struct for its required fields, and puts its fields in the order of their columns.
func (x *express) close(n *node) bool {
	fields := x.fields[n.firstField:]
	x.fields, x.empties = x.fields[:n.firstField], x.empties[:n.firstEmpty]
	if n.disordered && !x.reorder(fields) {
		return false
	}
	if n.required == 0 {
		return true
	}
	found := 0
	for _, f := range fields {
		if n.children[f.index].Required {
			found++
		}
	}
	return found == n.required
}

// reorder fails if a field repeats.
func (x *express) reorder(fields []field) bool {
	begin := int(fields[0].start)
	// An entry has a field's index above its position, so that it sorts as a number.
	var room [128]uint64
	order := room[:0]
	for i, f := range fields {
		order = append(order, uint64(f.index)<<32|uint64(i))
	}
	if len(order) > len(room) {
		slices.Sort(order)
	}
	// Most are in order already, which an insertion sort makes use of.
	for i := 1; i < len(order); i++ {
		moved, to := order[i], i
		for ; to > 0 && order[to-1] > moved; to-- {
			order[to] = order[to-1]
		}
		if order[to] = moved; to > 0 && order[to-1]>>32 == moved>>32 {
			return false
		}
	}
	x.scratch, x.out = append(x.scratch[:0], x.out[begin:]...), x.out[:begin]
	for i := 0; i < len(order); {
		first := int(uint32(order[i]))
		next := first + 1
		for i++; i < len(order) && int(uint32(order[i])) == next; i++ {
			next++
		}
		end := len(x.scratch)
		if next < len(fields) {
			end = int(fields[next].start) - begin
		}
		x.out = append(x.out, x.scratch[int(fields[first].start)-begin:end]...)
	}
	return true
}

// value takes only a single value of the column's own type.
func (x *express) value(n *node, at int) int {
	text := x.text
	switch n.Kind {
	case schema.String, schema.Date, schema.Timestamp, schema.TimestampTz:
		content, end := readQuoted(&x.scratch, text, at)
		if end < 0 || n.pin.JSON {
			return giveUp
		}
		if n.Kind == schema.String {
			x.out = row.AppendBytes(x.out, content)
			return end
		}
		value, found := parseTimestamp(content)
		if found == n.Kind && found != schema.Date && len(content) == end-at-2 {
			n.times.learn(text[at:end], value)
		}
		return x.word(uint64(value), end, found == n.Kind)
	case schema.Long, schema.Int:
		if end, kind := tape.ScanNumber(text, at); end >= 0 && kind == tape.Integer {
			// The first that no double holds must be recorded in the column.
			value, ok := parseLong(text[at:end])
			return x.word(uint64(value), end, ok && (value == int64(int32(value)) || n.Kind == schema.Long && (n.final || datafile.ExactInDouble(value))))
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
	}
	return giveUp
}

func (x *express) word(word uint64, end int, ok bool) int {
	if x.out = row.AppendWord(x.out, word); !ok {
		return giveUp
	}
	return end
}
