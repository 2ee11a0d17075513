package datafile

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// avroOp is what the decoder does with a value.
type avroOp uint8

const (
	opSkip avroOp = iota
	opBoolean
	opLong
	opLongAsDouble
	opTime
	opFloat
	opDouble
	opBytes
	opFixed
	opDecimal
	opRecord
	opEntries
)

// avroStep says how one written type becomes a value of a row.
type avroStep struct {
	op avroOp
	// null is the branch that means null, or -1 if the type is not a union.
	null    int64
	written *avrofile.Type
	// index is the field's place in the row's struct.
	index    int
	children []avroStep
	// shuffled is set on a record whose fields are in another order than the struct's.
	shuffled bool
	// unit is that of an opTime, which is not microseconds.
	unit time.Duration
}

// avroMapKey is the type of the keys of every Avro map.
var avroMapKey = &avrofile.Type{Kind: avrofile.String}

// planAvro says how a type in the file becomes a value of the field f.
func planAvro(written *avrofile.Type, f *schema.Field, names naming) (*avroStep, error) {
	step := &avroStep{null: -1, written: written}
	if written.Kind == avrofile.Union {
		step.null = int64(slices.IndexFunc(written.Children, func(n *avrofile.Type) bool { return n.Kind == avrofile.Null }))
		if len(written.Children) != 2 || step.null < 0 {
			return nil, fmt.Errorf("the field %q is a union of several types", f.Name)
		}
		written = written.Children[1-step.null]
		step.written = written
	}
	whole := written.Kind == avrofile.Int || written.Kind == avrofile.Long
	fractional := f.Kind == schema.Float || f.Kind == schema.Double
	stored := avroStoredType(written)
	switch {
	case names.byName && f.Kind.IsPrimitive() && !stored.means(f.Type):
		return nil, fmt.Errorf("the field %q is %s in the file and %s in the table", f.Name, stored.Type, f.TypeName())
	case written.Kind == avrofile.Record && f.Kind == schema.Struct:
		return step, step.planRecord(f, names)
	case written.Kind == avrofile.Array && f.Kind == schema.List:
		return step, step.planEntries(written.Children, f, names)
	case written.Kind == avrofile.Map && f.Kind == schema.Map:
		return step, step.planEntries([]*avrofile.Type{avroMapKey, written.Children[0]}, f, names)
	case written.Kind == avrofile.Array && f.Kind == schema.Map && len(written.Children[0].Children) == 2:
		return step, step.planEntries(written.Children[0].Children, f, names)
	case written.Kind == avrofile.Boolean && f.Kind == schema.Boolean:
		step.op = opBoolean
	case whole && fractional:
		step.op = opLongAsDouble
	case whole && stored.hasOtherUnit(f.Kind):
		step.op = opTime
		step.unit = stored.unit
	case whole && f.Kind.IsWord():
		step.op = opLong
	case written.Kind == avrofile.Float && fractional:
		step.op = opFloat
	case written.Kind == avrofile.Double && fractional:
		step.op = opDouble
	case (written.Kind == avrofile.String || written.Kind == avrofile.Bytes) && (f.Kind == schema.String || f.Kind == schema.Binary):
		step.op = opBytes
	case (written.Kind == avrofile.Fixed || written.Kind == avrofile.Bytes) && f.Kind == schema.Decimal:
		step.op = opDecimal
	case written.Kind == avrofile.Fixed && written.Size == f.Width():
		step.op = opFixed
	default:
		return nil, fmt.Errorf("the field %q is %s in the file and %s in the table", f.Name, written.Kind, f.TypeName())
	}
	return step, nil
}

// avroFields lists the fields of a record.
func avroFields(record *avrofile.Type) []storedField {
	fields := make([]storedField, len(record.Children))
	for place, attributes := range record.FieldAttributes {
		id, _ := attributes["field-id"].(float64)
		fields[place] = storedField{name: record.Names[place], id: int(id)}
	}
	return fields
}

func (s *avroStep) planRecord(f *schema.Field, names naming) error {
	sources, err := names.identify(avroFields(s.written))
	if err != nil {
		return err
	}
	s.op = opRecord
	s.children = make([]avroStep, len(s.written.Children))
	for place, child := range s.written.Children {
		s.children[place] = avroStep{op: opSkip, written: child}
	}
	last := -1
	for index, child := range f.Children {
		source, ok := matching(sources, child)
		if !ok {
			continue
		}
		place := source.place
		step, err := planAvro(s.written.Children[place], child, source.names)
		if err != nil {
			return err
		}
		step.index = index
		s.children[place] = *step
		s.shuffled = s.shuffled || place < last
		last = place
	}
	return nil
}

func (s *avroStep) planEntries(written []*avrofile.Type, f *schema.Field, names naming) error {
	s.op = opEntries
	for i, child := range f.Children {
		step, err := planAvro(written[i], child, names.entry(child))
		if err != nil {
			return err
		}
		s.children = append(s.children, *step)
	}
	return nil
}

// avroDecoder reads the values of one block. It panics when they run past its end.
type avroDecoder struct {
	in  []byte
	at  int
	err error
}

func (d *avroDecoder) long() int64 {
	var n uint64
	for shift := uint(0); ; shift += 7 {
		b := d.in[d.at]
		d.at++
		n |= uint64(b&0x7f) << (shift & 63)
		if b < 0x80 {
			return int64(n>>1) ^ -int64(n&1)
		}
	}
}

func (d *avroDecoder) take(n int) []byte {
	value := d.in[d.at : d.at+n]
	d.at += n
	return value
}

func (d *avroDecoder) isNull(s *avroStep) bool { return s.null >= 0 && d.long() == s.null }

// count starts the next block of an array or a map.
func (d *avroDecoder) count() int64 {
	n := d.long()
	if n < 0 {
		d.long()
		return -n
	}
	return n
}

func (d *avroDecoder) value(out []byte, s *avroStep) []byte {
	switch s.op {
	case opBoolean:
		return row.AppendWord(out, uint64(d.take(1)[0]&1))
	case opLong:
		return row.AppendWord(out, uint64(d.long()))
	case opLongAsDouble:
		n := d.long()
		if !ExactInDouble(n) {
			d.err = ErrRounded
		}
		return row.AppendWord(out, math.Float64bits(float64(n)))
	case opTime:
		micros, err := toMicros(d.long(), s.unit)
		if err != nil {
			d.err = err
		}
		return row.AppendWord(out, uint64(micros))
	case opFloat:
		return row.AppendWord(out, math.Float64bits(float64(math.Float32frombits(binary.LittleEndian.Uint32(d.take(4))))))
	case opDouble:
		return append(out, d.take(8)...)
	case opBytes:
		return row.AppendBytes(out, d.take(int(d.long())))
	case opFixed:
		return row.AppendBytes(out, d.take(s.written.Size))
	case opDecimal:
		size := s.written.Size
		if s.written.Kind == avrofile.Bytes {
			size = int(d.long())
		}
		wide := wideDecimal(d.take(size))
		return row.AppendBytes(out, wide[:])
	case opRecord:
		return d.record(out, s)
	}
	return d.entries(out, s)
}

func (d *avroDecoder) record(out []byte, s *avroStep) []byte {
	type span struct{ index, start, end int }
	var spans []span
	base := len(out)
	for i := range s.children {
		child := &s.children[i]
		if child.op == opSkip {
			d.skip(child.written)
		} else if !d.isNull(child) {
			start := len(out)
			out = d.value(row.AppendTag(out, child.index), child)
			if s.shuffled {
				spans = append(spans, span{child.index, start - base, len(out) - base})
			}
		}
	}
	if s.shuffled {
		slices.SortFunc(spans, func(a, b span) int { return a.index - b.index })
		fields := slices.Clone(out[base:])
		out = out[:base]
		for _, field := range spans {
			out = append(out, fields[field.start:field.end]...)
		}
	}
	return append(out, row.End)
}

func (d *avroDecoder) entries(out []byte, s *avroStep) []byte {
	value := &s.children[len(s.children)-1]
	for n := d.count(); n != 0; n = d.count() {
		for range n {
			marker := len(out)
			out = append(out, row.Present)
			if len(s.children) == 2 {
				out = d.value(out, &s.children[0])
			}
			if d.isNull(value) {
				out[marker] = row.Null
			} else {
				out = d.value(out, value)
			}
		}
	}
	return append(out, row.End)
}

func (d *avroDecoder) skip(written *avrofile.Type) {
	switch written.Kind {
	case avrofile.Union:
		d.skip(written.Children[d.long()])
	case avrofile.Int, avrofile.Long, avrofile.Enum:
		d.long()
	case avrofile.String, avrofile.Bytes:
		d.take(int(d.long()))
	case avrofile.Boolean:
		d.take(1)
	case avrofile.Float:
		d.take(4)
	case avrofile.Double:
		d.take(8)
	case avrofile.Fixed:
		d.take(written.Size)
	case avrofile.Record:
		for _, field := range written.Children {
			d.skip(field)
		}
	case avrofile.Array, avrofile.Map:
		for n := d.count(); n != 0; n = d.count() {
			for range n {
				if written.Kind == avrofile.Map {
					d.skip(avroMapKey)
				}
				d.skip(written.Children[0])
			}
		}
	}
}
