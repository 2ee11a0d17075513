package protobuf

import (
	"errors"

	"google.golang.org/protobuf/encoding/protowire"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

// Encoders write each field once, in the order of the numbers, and columns are mostly in that order too. Such a message
// needs no sorting by the scanner: this file writes it in one pass. Any other message is left to fastPath.sorted.

// errNotInOrder also stands for damage, which the scanner will find.
var errNotInOrder = errors.New("the fields do not come in the order of their columns")

// allowsOnePass reports whether the fields of these steps can come in their order, and none of them replaces another.
func allowsOnePass(steps []step) bool {
	var last protowire.Number
	for _, s := range steps {
		f := s.field
		if f.number < last || f.oneofSlot != 0 || f.isMap || f.wire == protowire.StartGroupType {
			return false
		}
		last = f.number
	}
	return true
}

// usualTag is the one that encoders give a field. They pack a list of numbers.
func usualTag(f *field) uint64 {
	if f.repeated {
		return protowire.EncodeTag(f.number, protowire.BytesType)
	}
	return protowire.EncodeTag(f.number, f.wire)
}

// cursor reads the fields in body[at:].
type cursor struct {
	body []byte
	at   int
}

// take moves past the next field if that has the tag and is whole, and returns its value.
func (c *cursor) take(tag uint64) (v value, taken bool) {
	rest := c.body[c.at:]
	if len(rest) < 2 {
		return v, false
	}
	found, tagSize := uint64(rest[0]), 1
	if found >= 0x80 {
		found, tagSize = protowire.ConsumeVarint(rest)
	}
	if found != tag {
		return v, false
	}

	// A length is a varint too.
	wire := protowire.Type(tag & 7)
	numberWire := wire
	if wire == protowire.BytesType {
		numberWire = protowire.VarintType
	}
	word, size := uint64(rest[1]), 1
	if tagSize > 1 || word >= 0x80 || numberWire != protowire.VarintType {
		word, size = readNumber(numberWire, rest[tagSize:])
	}
	after := c.at + tagSize + size
	switch {
	case size < 0, wire == protowire.BytesType && word > uint64(len(c.body)-after):
		return v, false
	case wire == protowire.BytesType:
		c.at = after + int(word)
		return value{word: span(after, c.at)}, true
	}
	c.at = after
	return value{word: word}, true
}

// inOrder writes a message that was sent in one piece.
func (p *fastPath) inOrder(plan *plan, sent value) error {
	p.work += 1 + len(plan.steps)/slotsPerWork
	if p.work > p.mostWork {
		return errGiveUp
	}
	c := cursor{body: p.body[:uint32(sent.word)], at: int(sent.word >> 32)}
	for i := range plan.steps {
		s := &plan.steps[i]
		v, taken := c.take(s.tag)
		if !taken && s.field.hasPresence {
			continue
		}
		p.out = row.AppendTag(p.out, s.index)
		var err error
		if s.field.repeated {
			for ; taken && err == nil; v, taken = c.take(s.tag) {
				err = p.elements(s, v)
			}
			p.out = append(p.out, row.End)
		} else {
			err = p.value(&s.writer, v)
		}
		if err != nil {
			return err
		}
	}
	if c.at != len(c.body) {
		return errNotInOrder
	}
	p.out = append(p.out, row.End)
	return nil
}

// elements writes one occurrence of a list, which is an element or a run of numbers.
func (p *fastPath) elements(s *step, v value) error {
	if s.field.wire == protowire.BytesType {
		return p.element(s, v)
	}
	return p.eachPacked(s.field, v, func(number value) error { return p.element(s, number) })
}
