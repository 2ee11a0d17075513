package json

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// fastPath makes a row straight from the text of an event that fits the columns as they are, with no tape.
// It gives up on all else. The event then goes to the row builder, which alone has the rules. A fastPath changes no
// column, so several can work at once, each with a plan of its own.
//
// Its methods take the offset of what they read, and return the offset after it, or a negative number.
type fastPath struct {
	plan *plan
	root *node
	// builder is only asked whether a row has its keys.
	builder *rowbuild.Builder
	// text is a copy of the message, or of a piece of a large one, with a window of zeros after it.
	text []byte
	// offset is where text begins in the message, and cut is set if the message goes on after it.
	offset int
	cut    bool
	// added is the start of each row: the fields that the message gives to all its events. addedFields says where
	// each of them lies in it.
	added       []byte
	addedFields []field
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
func (f *fastPath) event(at int) int {
	text := f.text
	if text[at] != '{' {
		return giveUp
	}
	at++
	begin := len(f.out)
	f.out = append(f.out, 0, 0, 0, 0) // the row's length
	f.fields = f.fields[:0]
	f.empties = f.empties[:0]
	from := f.open(f.root)
	if len(f.added) > 0 {
		f.appendAdded()
	}

	for {
		f.out = slices.Grow(f.out, len(window{}))
		f.fields = slices.Grow(f.fields, 1)
		from, at = f.innerLoop(from, at)
		s := f.plan.find(from, text, at)
		// More spaces may come before a value than its step has seen.
		if s != nil && s.action < closeStruct && text[at+len(s.lead.text)] <= ' ' {
			s = f.plan.learn(from, text, at)
		}
		if s == nil || s.unusual && !f.note(s, from.in) {
			return giveUp
		}
		from, at = f.take(s, at+len(s.lead.text))
		if at < 0 {
			return giveUp
		}
		if s.node == f.root {
			break
		}
	}

	made := f.out[begin+4:]
	if !f.builder.HasKeys(made) {
		return giveUp
	}
	binary.LittleEndian.PutUint32(f.out[begin:], uint32(len(made)))
	return at
}

func (f *fastPath) appendAdded() {
	for _, each := range f.addedFields {
		f.fields = append(f.fields, field{each.index, uint32(len(f.out)) + each.start})
	}
	f.out = append(f.out, f.added...)
}

// addedComeLate reports whether the event's first field belongs before the last added one. No step knows of that,
// since the added fields are not in the text.
func (f *fastPath) addedComeLate() bool {
	count := len(f.addedFields)
	return count > 0 && len(f.fields) > count && f.fields[count].index <= f.fields[count-1].index
}

// open begins a struct.
func (f *fastPath) open(n *node) *place {
	n.firstField = len(f.fields)
	n.firstEmpty = len(f.empties)
	n.disordered = false
	return &n.first
}

// note records what is unusual in a step. It reports false if a key with no column comes again after an empty
// value, which the row builder must then rescue.
func (f *fastPath) note(s *step, in *node) bool {
	in.disordered = in.disordered || s.backward
	for _, member := range s.untyped {
		if len(f.empties) >= mostEmpties || slices.Contains(f.empties[in.firstEmpty:], member.key) {
			return false
		}
		if member.empty {
			f.empties = append(f.empties, member.key)
		}
	}
	return true
}

// take does what a step does once its lead is passed.
func (f *fastPath) take(s *step, at int) (*place, int) {
	text := f.text
	n := s.node
	if s.action >= closeStruct {
		if s.action == closeStruct && !f.close(n) {
			return nil, giveUp
		}
		f.out = append(f.out, row.End)
		return s.to, at
	}
	if s.members > 0 {
		f.fields = append(f.fields, field{s.index, uint32(len(f.out))})
	}
	if text[at] == 'n' {
		if n.Required {
			return nil, giveUp
		}
		if s.members == 0 {
			f.out = append(f.out, row.Null)
		}
		return s.to, tape.ScanWord(text, at, "null")
	}
	f.out = binary.LittleEndian.AppendUint16(f.out, s.tag)[:len(f.out)+int(s.tagSize)]
	switch {
	case s.action == openStruct && text[at] == '{':
		return f.open(n), at + 1
	case s.action == openList && text[at] == '[':
		// The step to a first element has no text by which to tell it from the end of the list.
		if next := tape.SkipSpace(text, at+1); text[next] == ']' {
			f.out = append(f.out, row.End)
			return s.to, next + 1
		}
		return &n.first, at + 1
	}
	return s.to, f.value(n, at)
}

// close checks a struct for its required fields, and puts its fields in the order of their columns.
func (f *fastPath) close(n *node) bool {
	disordered := n.disordered || n == f.root && f.addedComeLate()
	fields := f.fields[n.firstField:]
	f.fields = f.fields[:n.firstField]
	f.empties = f.empties[:n.firstEmpty]
	if disordered && !f.reorder(fields) {
		return false
	}
	if n.RequiredFields() == 0 {
		return true
	}
	found := 0
	for _, each := range fields {
		if n.Children[each.index].Required {
			found++
		}
	}
	return found == n.RequiredFields()
}

// reorder sorts the fields at the end of the row by their columns. It reports false if a field repeats.
func (f *fastPath) reorder(fields []field) bool {
	begin := int(fields[0].start)
	// An entry has a field's index above its position, so that it sorts as a number.
	var room [128]uint64
	order := room[:0]
	for i, each := range fields {
		order = append(order, uint64(each.index)<<32|uint64(i))
	}
	if len(order) > len(room) {
		slices.Sort(order)
	}
	// Most are in order already, which an insertion sort makes use of.
	for i := 1; i < len(order); i++ {
		moved := order[i]
		to := i
		for ; to > 0 && order[to-1] > moved; to-- {
			order[to] = order[to-1]
		}
		order[to] = moved
		if to > 0 && order[to-1]>>32 == moved>>32 {
			return false
		}
	}

	// Each run of fields that stay together is copied back at once.
	f.scratch = append(f.scratch[:0], f.out[begin:]...)
	f.out = f.out[:begin]
	for i := 0; i < len(order); {
		first := int(uint32(order[i]))
		next := first + 1
		for i++; i < len(order) && int(uint32(order[i])) == next; i++ {
			next++
		}
		end := len(f.scratch)
		if next < len(fields) {
			end = int(fields[next].start) - begin
		}
		f.out = append(f.out, f.scratch[int(fields[first].start)-begin:end]...)
	}
	return true
}

// value appends a single value, if it is of the column's own type.
func (f *fastPath) value(n *node, at int) int {
	text := f.text
	switch n.Kind {
	case schema.String, schema.Date, schema.Timestamp, schema.TimestampTz:
		content, end := readQuoted(&f.scratch, text, at)
		if end < 0 || n.HoldsJSON() {
			return giveUp
		}
		if n.Kind == schema.String {
			f.out = row.AppendBytes(f.out, content)
			return end
		}
		value, found := scalar.ParseTimestamp(content)
		if found == n.Kind && found != schema.Date && len(content) == end-at-2 {
			n.times.learn(text[at:end], value)
		}
		return f.word(uint64(value), end, found == n.Kind)
	case schema.Long, schema.Int:
		if end, kind := tape.ScanNumber(text, at); end >= 0 && kind == tape.Integer {
			value, ok := scalar.ParseLong(text[at:end])
			return f.word(uint64(value), end, ok && n.TakesAsItIs(value))
		}
	case schema.Double:
		if end, kind := tape.ScanNumber(text, at); end >= 0 {
			value, ok := scalar.ParseFloat(text[at:end], kind, 64)
			return f.word(math.Float64bits(value), end, ok)
		}
	case schema.Boolean:
		if hasPrefix(text[at:], "true") {
			return f.word(1, at+len("true"), true)
		}
		return f.word(0, at+len("false"), hasPrefix(text[at:], "false"))
	}
	return giveUp
}

func (f *fastPath) word(word uint64, end int, ok bool) int {
	f.out = row.AppendWord(f.out, word)
	if !ok {
		return giveUp
	}
	return end
}
