package row

import (
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Projection turns rows into those of a schema that has some of their fields, in the same order.
type Projection struct {
	from *schema.Field
	// to has each child's index in the other struct, or -1. below is set for structs, and for lists that lose a field.
	to    []int
	below []*Projection
	// last is the index past which no field is wanted.
	last int
}

// Project matches the fields of two structs by id. A map is taken whole, as Select takes it.
func Project(from, to *schema.Field) *Projection {
	p := &Projection{from: from, to: make([]int, len(from.Children)), below: make([]*Projection, len(from.Children)), last: -1}
	for i, child := range from.Children {
		p.to[i] = slices.IndexFunc(to.Children, func(f *schema.Field) bool { return f.ID == child.ID })
		if p.to[i] < 0 {
			continue
		}
		p.last = i
		if wanted := to.Children[p.to[i]]; child.Kind == schema.Struct || child.Kind == schema.List && losesField(child, wanted) {
			p.below[i] = Project(child, wanted)
		}
	}
	return p
}

// losesField reports whether to lacks a field that lies somewhere below from.
func losesField(from, to *schema.Field) bool {
	isWhole := func(from, to *schema.Field) bool { return !losesField(from, to) }
	return !slices.EqualFunc(from.Children, to.Children, isWhole)
}

// Append appends the wanted fields of the struct at the start of r.
func (p *Projection) Append(dst, r []byte) []byte {
	if p.from.Kind == schema.List {
		return p.appendElements(dst, r)
	}
	for index, at := Tag(r, 0); index >= 0 && index <= p.last; index, at = Tag(r, at) {
		end := Skip(p.from.Children[index], r, at)
		if below := p.below[index]; below != nil {
			dst = below.Append(AppendTag(dst, p.to[index]), r[at:])
		} else if p.to[index] >= 0 {
			dst = append(AppendTag(dst, p.to[index]), r[at:end]...)
		}
		at = end
	}
	return append(dst, End)
}

// appendElements appends the list at the start of r, with the wanted fields of each element.
func (p *Projection) appendElements(dst, r []byte) []byte {
	for at := 0; r[at] != End; {
		marker := r[at]
		dst = append(dst, marker)
		at++
		if marker == Present {
			dst = p.below[0].Append(dst, r[at:])
			at = Skip(p.from.Children[0], r, at)
		}
	}
	return append(dst, End)
}

// Value returns the bytes of the value at path, which leads through structs only, or nil for null.
func Value(root *schema.Field, r []byte, path schema.Path) []byte {
	at := Seek(root, r, path)
	if at < 0 {
		return nil
	}
	return r[at:Skip(path.Last(), r, at)]
}
