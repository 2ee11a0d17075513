package protobuf

import (
	"cmp"
	"slices"

	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// plan says how the fast path writes a message as a struct of the columns as they are.
type plan struct {
	t *messageType
	// steps are in the order of their columns.
	steps []step
	// unplanned are the slots of the fields that have no step. A message that has one of them takes the tape.
	unplanned []int
	// mark is the field that format.Shortcut calls so, or nil.
	mark *field
	// onePass is set if a message may be tried with fastPath.inOrder.
	onePass bool
}

// step writes one field into its column.
type step struct {
	field *field
	// index is the column's place in its struct.
	index int
	// tag is the usual one of the field.
	tag uint64
	// writer is for the field's value, for each element of a list, or for each value of a map.
	writer
}

// writer writes one value.
type writer struct {
	op op
	// of is the field that the value is of, and column the one that it goes into.
	of     *field
	column *rowbuild.Column
	// inner is set for opStruct, and wrapped for opWrapper.
	inner   *plan
	wrapped *writer
}

type op uint8

const (
	opNone op = iota
	opWhole
	opUnsigned
	opBool
	opFloat
	opDouble
	opText
	opBytes
	opEnum
	opTimestamp
	opWrapper
	opStruct
)

// planner makes the plans for one version of the columns.
type planner struct {
	shortcut format.Shortcut
	keys     rowbuild.Keys
}

// plan returns nil if every message of the type must take the tape.
func (p planner) plan(t *messageType, place *rowbuild.NumberedMessage, parent *rowbuild.Column) *plan {
	if parent.RequiredFields() > 0 {
		return nil
	}
	made := &plan{t: t}
	for i, f := range t.fields {
		numbered := &place.Fields[i]
		key := p.keys.Of(numbered)
		if key == p.shortcut.Mark && parent.Parent() == nil {
			if f.kind != protoreflect.BoolKind || f.repeated {
				return nil
			}
			made.mark = f
			continue
		}

		if column := parent.Child([]byte(key)); column != nil {
			if w := p.fieldWriter(f, numbered.Message, column); w.op != opNone {
				made.steps = append(made.steps, step{field: f, index: column.Index(), tag: usualTag(f), writer: w})
				continue
			}
		}
		// A field that was not sent still has a value, unless it has presence. Only an empty list can do with no column.
		isBareList := f.repeated && !f.isMap && !numbered.JSON && parent.IsFreeKey(key) && !p.shortcut.Rows.IsPinned(parent, key)
		if !f.hasPresence && !isBareList {
			return nil
		}
		made.unplanned = append(made.unplanned, f.slot)
	}
	slices.SortFunc(made.steps, func(a, b step) int { return cmp.Compare(a.index, b.index) })
	made.onePass = allowsOnePass(made.steps)
	return made
}

func (p planner) fieldWriter(f *field, place *rowbuild.NumberedMessage, column *rowbuild.Column) writer {
	switch {
	case !f.repeated:
		return p.writer(f, place, column)
	case !f.isMap && column.Kind == schema.List:
		return p.writer(f, place, column.Element())
	case f.isMap && column.Kind == schema.Map:
		hasTextKeys := f.message.byNumber(1).kind == protoreflect.StringKind && column.Children[0].Kind == schema.String
		if hasTextKeys {
			return p.writer(f.message.byNumber(2), nil, column.Element())
		}
	}
	return writer{}
}

// writer has opNone unless the column takes the field's values as they are.
func (p planner) writer(f *field, place *rowbuild.NumberedMessage, column *rowbuild.Column) writer {
	w := writer{of: f, column: column}
	switch {
	case column.HoldsJSON():
	case f.message == nil:
		w.op = scalarOp(f, column.Type)
	case f.message.form == formTimestamp && column.Kind == schema.TimestampTz:
		w.op = opTimestamp
	case f.message.form == formWrapper:
		w.wrapped = new(p.writer(f.message.fields[0], nil, column))
		if w.wrapped.op != opNone {
			w.op = opWrapper
		}
	case place != nil && column.Kind == schema.Struct:
		w.inner = p.plan(f.message, place, column)
		if w.inner != nil {
			w.op = opStruct
		}
	}
	return w
}

func scalarOp(f *field, column schema.Type) op {
	const unsignedDigits = 20
	isWhole := f.column == "int" || f.column == "long"
	switch kind := column.Kind; {
	case isWhole && (kind == schema.Int || kind == schema.Long):
		return opWhole
	case f.column == unsignedColumn && kind == schema.Decimal && column.Scale == 0 && column.Precision >= unsignedDigits:
		return opUnsigned
	case f.kind == protoreflect.BoolKind && kind == schema.Boolean:
		return opBool
	case f.kind == protoreflect.FloatKind && kind == schema.Float:
		return opFloat
	case f.kind == protoreflect.DoubleKind && kind == schema.Double:
		return opDouble
	case f.kind == protoreflect.StringKind && kind == schema.String:
		return opText
	case f.kind == protoreflect.BytesKind && kind == schema.Binary:
		return opBytes
	case f.kind == protoreflect.EnumKind && kind == schema.String:
		return opEnum
	}
	return opNone
}
