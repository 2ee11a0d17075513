package protobuf

import (
	"encoding/binary"
	"errors"
	"fmt"
	"slices"

	"google.golang.org/protobuf/encoding/protowire"
)

// maxDepth is how deep messages may nest. Each takes at most two of a tape's levels.
const maxDepth = 400

var (
	errTooDeep = fmt.Errorf("messages nest deeper than %d levels", maxDepth)
	// errTooMuch means that a message needs more than the scanner was allowed.
	errTooMuch = errors.New("it is past the limit on its size once decoded")
)

// scanner sorts the bytes of a body's messages by field. It has the rules of the wire format: fields come in any
// order, a single value that comes again replaces the earlier one, a message that comes again is merged with it, and a
// member of a oneof replaces the other members.
//
// Messages are opened and closed like brackets, and open does not look into the messages inside.
type scanner struct {
	body []byte
	// values and slots are stacks, with the frames of the open messages. values[0] is every field's default.
	values []value
	slots  []slot
	depth  int
	// unknown are the fields that open has found and that their types lack.
	unknown []unknownField
	// work counts the values and slots so far, about 10 ns each. Past mostWork, open fails.
	work, mostWork int
	// mostValues bounds values and unknown together.
	mostValues int
}

// value is one occurrence of a field.
type value struct {
	// word is a number's bits. For anything else, its halves are the offsets of the content's start and end.
	word uint64
	// next is the index of the field's next occurrence, or 0.
	next int32
	// packed is set if the content is a run of numbers.
	packed bool
}

// slot has the indexes of a field's first and last value, or zeros. That of a oneof has in first its member's slot plus one.
type slot struct{ first, last int32 }

// frame is an open message, with a slot for each field.
type frame []slot

// unknownField spans a field with its tag.
type unknownField struct {
	number     protowire.Number
	start, end uint32
}

// bytesPerValue is the memory of a value or an unknownField, in a slice that is copied as it grows.
const bytesPerValue = 48

// slotsPerWork is how many fields of a type it takes a unit of work to pass over.
const slotsPerWork = 4

func span(start, end int) uint64 { return uint64(start)<<32 | uint64(end) }

// begin starts on a body, and returns it as a value.
func (s *scanner) begin(body []byte) value {
	s.body = body
	s.values = append(s.values[:0], value{})
	s.slots = s.slots[:0]
	s.unknown = s.unknown[:0]
	s.depth = 0
	s.work = 0
	return value{word: span(0, len(body))}
}

// end lets go of the body, and of buffers that it has made large.
func (s *scanner) end() {
	const kept = 4 << 10
	s.body = nil
	if cap(s.values)+cap(s.slots)+cap(s.unknown) > kept {
		s.values = nil
		s.slots = nil
		s.unknown = nil
	}
}

func (s *scanner) content(v value) []byte { return s.body[v.word>>32 : uint32(v.word)] }

// last is the value of a field that is no message and is not repeated, or its default.
func (s *scanner) last(m frame, slot int) value { return s.values[m[slot].last] }

// single is the value of any field that is not repeated, or its default.
func (s *scanner) single(m frame, f *field) value {
	if f.message != nil {
		return s.values[m[f.slot].first]
	}
	return s.last(m, f.slot)
}

// open reads a message from a value and the ones that follow it. Unless it fails, close must follow with the mark.
func (s *scanner) open(t *messageType, v value) (m frame, mark int, err error) {
	s.depth++
	s.work += 1 + t.slots/slotsPerWork
	if s.depth > maxDepth {
		return nil, 0, errTooDeep
	}
	mark = len(s.values)
	base := len(s.slots)
	s.slots = slices.Grow(s.slots, t.slots)[:base+t.slots]
	m = s.slots[base:]
	clear(m)

	for {
		if err := s.scan(t, m, int(v.word>>32), int(uint32(v.word))); err != nil {
			return nil, 0, err
		}
		if v.next == 0 {
			break
		}
		v = s.values[v.next]
	}
	s.work += len(s.values) - mark
	if s.work > s.mostWork {
		return nil, 0, errTooMuch
	}
	return m, mark, nil
}

func (s *scanner) close(m frame, mark int) {
	s.depth--
	s.values = s.values[:mark]
	s.slots = s.slots[:len(s.slots)-len(m)]
}

// scan adds the fields in body[at:end] to a frame.
func (s *scanner) scan(t *messageType, m frame, at, end int) error {
	body := s.body[:end]
	for at < end {
		start := at
		tag, size := uint64(body[at]), 1
		if tag >= 0x80 {
			tag, size = protowire.ConsumeVarint(body[at:])
		}
		if size < 0 || tag>>3 == 0 || tag>>3 > uint64(protowire.MaxValidNumber) {
			return fmt.Errorf("byte %d starts no field", start)
		}
		at += size
		number := protowire.Number(tag >> 3)
		wire := protowire.Type(tag & 7)

		// Most values start with one byte that is their number or their length.
		var v value
		switch isShort := at < end && body[at] < 0x80; {
		case isShort && wire == protowire.VarintType:
			v.word = uint64(body[at])
			size = 1
		case isShort && wire == protowire.BytesType:
			size = 1 + int(body[at])
			v.word = span(at+1, at+size)
		default:
			v.word, size = s.readValue(number, wire, body, at)
		}
		at += size
		if size < 0 || at > end {
			return fmt.Errorf("the field %d at byte %d is cut off or damaged", number, start)
		}
		if len(s.values)+len(s.unknown) > s.mostValues {
			return errTooMuch
		}

		f := t.byNumber(number)
		if f == nil || wire != f.wire {
			// Only numbers can be packed, and only they have one of these wire types.
			v.packed = f != nil && f.repeated && wire == protowire.BytesType && f.wire != protowire.StartGroupType
			if !v.packed {
				s.unknown = append(s.unknown, unknownField{number, uint32(start), uint32(at)})
				continue
			}
		}
		if f.oneofSlot != 0 {
			m.choose(f)
		}
		index := int32(len(s.values))
		s.values = append(s.values, v)
		own := &m[f.slot]
		if own.first == 0 {
			own.first = index
		} else {
			s.values[own.last].next = index
		}
		own.last = index
	}
	return nil
}

// choose makes a field the member of its oneof that is set.
func (m frame) choose(f *field) {
	chosen := &m[f.oneofSlot].first
	if *chosen != 0 && int(*chosen) != f.slot+1 {
		m[*chosen-1] = slot{}
	}
	*chosen = int32(f.slot + 1)
}

// readValue returns the word of the value at body[at], and its size, which is negative if it is damaged.
func (s *scanner) readValue(number protowire.Number, wire protowire.Type, body []byte, at int) (word uint64, size int) {
	const groupBytesPerWork = 8
	switch wire {
	case protowire.BytesType:
		content, size := protowire.ConsumeBytes(body[at:])
		return span(at+size-len(content), at+size), size
	case protowire.StartGroupType:
		// A group has no length, so each level of groups is walked again for those around it.
		content, size := protowire.ConsumeGroup(number, body[at:])
		s.work += len(content) / groupBytesPerWork
		return span(at, at+len(content)), size
	}
	return readNumber(wire, body[at:])
}

func readNumber(wire protowire.Type, data []byte) (word uint64, size int) {
	switch {
	case wire == protowire.VarintType:
		return protowire.ConsumeVarint(data)
	case wire == protowire.Fixed64Type && len(data) >= 8:
		return binary.LittleEndian.Uint64(data), 8
	case wire == protowire.Fixed32Type && len(data) >= 4:
		return uint64(binary.LittleEndian.Uint32(data)), 4
	}
	return 0, -1
}

// each calls visit for each element of a repeated field, until it returns an error.
func (s *scanner) each(m frame, f *field, visit func(value) error) error {
	for index := m[f.slot].first; index != 0; index = s.values[index].next {
		v := s.values[index]
		var err error
		if v.packed {
			err = s.eachPacked(f, v, visit)
		} else {
			err = visit(value{word: v.word}) // with no next, an element is not merged with those after it
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// eachPacked calls visit for each number of a run, until it returns an error.
func (s *scanner) eachPacked(f *field, packed value, visit func(value) error) error {
	for run := s.content(packed); len(run) > 0; {
		word, size := readNumber(f.wire, run)
		if size < 0 {
			return fmt.Errorf("a number of the field %s is cut off or damaged", f.name)
		}
		if err := visit(value{word: word}); err != nil {
			return err
		}
		run = run[size:]
	}
	return nil
}
