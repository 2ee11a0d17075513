package rowbuild

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// newMember makes a column for a key that has none, once its value shows a type.
func (b *Builder) newMember(c *Column, keyToken uint32) bool {
	value := keyToken + 1
	showsType := b.firstScalar(value) != 0
	// What is dropped here adds no weight, just as when a fast path drops it.
	mayHavePin := b.HasPins() || len(b.declared) > 0
	if b.tape.Tokens[value].Kind == tape.Null || !showsType && !mayHavePin {
		return true
	}
	key := b.keyOf(keyToken)
	if b.isUnknown(key, value) {
		return b.rescueUnknown(value)
	}
	path := c.childPath(nameOf(key))
	if !b.spendOnRow(len(path) / rowBytesPerWork) {
		return false
	}
	pin, pinned := b.pinFor(c.pinPath(nameOf(key), path), value)
	if !pinned && !showsType {
		return true
	}

	if b.nameBytes+len(path) > maxNameBytes {
		why := fmt.Sprintf("the names of the table's columns have reached the limit of %d MiB", maxNameBytes>>20)
		return b.rescue(c, rescued{path: path, value: value, why: why})
	}

	start := len(b.out)
	changes := len(b.undo)
	var child *Column
	if pinned {
		child = b.addPinned(c, key, pin)
		child.final = b.isFinal(child)
		// The settings pin a column again whenever its table is opened. A declared type lasts only in the column's doc.
		if pin.JSON && !b.IsPinned(c, nameOf(key)) {
			child.Doc = withJSONDoc(child.Doc)
		}
	} else {
		child = b.infer(c, key, value)
	}

	why := "no column type holds it"
	if b.leaves > schema.MaxColumns {
		why = fmt.Sprintf("the table has reached the limit of %d columns", schema.MaxColumns)
	} else if child != nil {
		b.out = row.AppendTag(b.out, child.index)
		if b.value(child, value) {
			if child.hollow() {
				b.out = b.out[:start]
				b.rollBack(changes)
			}
			return true
		}
		if pinned {
			// A pinned column stays, though its first value does not fit.
			why = "the column is " + child.TypeName()
			changes = len(b.undo)
		}
	}
	b.out = b.out[:start]
	b.rollBack(changes)
	return b.rescue(c, rescued{path: path, value: value, why: why})
}

// pinPath is the name under which a new child with a path is pinned. A column that lakemill adds keeps its pins if it had
// to take another name than it asked for.
func (c *Column) pinPath(child, path string) string {
	if asked := nameOf(c.key); asked != c.key {
		return asked + "." + child
	}
	return path
}

// pinFor returns the type that the settings, or else the event, give a new column.
func (b *Builder) pinFor(path string, value uint32) (schema.Pin, bool) {
	if pin, pinned := b.options.Pins[strings.ToLower(path)]; pinned {
		return pin, true
	}
	// If the value is a list, a declared type of single values is that of its elements, and infer takes it up.
	declared, ok := b.declared[path]
	return declared, ok && (declared.JSON || b.tape.Tokens[value].Kind != tape.Array)
}

// firstScalar returns the first boolean, number or string in a value, or 0. A value with none, such
// as null, [] or {"a":null}, shows no type.
func (b *Builder) firstScalar(token uint32) uint32 {
	tokens := b.tape.Tokens
	switch tokens[token].Kind {
	case tape.Null:
		return 0
	case tape.Array, tape.Object:
		skipKey := uint32(0)
		if tokens[token].Kind == tape.Object {
			skipKey = 1
		}
		for at := token + 1; at < tokens[token].Next; at = tokens[at+skipKey].Next {
			if found := b.firstScalar(at + skipKey); found != 0 {
				return found
			}
		}
		return 0
	}
	return token
}

// infer adds a column of the value's type, or returns nil. A struct starts with no fields.
func (b *Builder) infer(parent *Column, key string, token uint32) *Column {
	tokens := b.tape.Tokens
	if declared, ok := b.declared[parent.path]; ok && parent.Kind == schema.List && tokens[token].Kind != tape.Array {
		return b.addPinned(parent, key, declared)
	}
	t, ok := typeOf(b.tape.Value(token))
	if !ok {
		return nil
	}
	if nameOf(key) != key && t.Kind.IsPrimitive() {
		t.Kind = schema.String // a subject's token is text, whatever it looks like
	}
	if !t.Kind.IsPrimitive() && parent.depth+1 >= maxDepth {
		t.Kind = schema.String
	}
	c := b.add(parent, key, t)
	c.final = b.isFinal(c)
	if t.Kind == schema.List {
		// The first element that shows a type gives it.
		element := token + 1
		first := b.firstScalar(token)
		for tokens[element].Next <= first {
			element = tokens[element].Next
		}
		if b.infer(c, "element", element) == nil {
			return nil
		}
	}
	return c
}

// typeOf gives a new column its type from its first value. A typed value counts as its JSON form does, since only
// a declared type says what the column's other values will be.
func typeOf(value tape.Value) (schema.Type, bool) {
	form, text, ok := value.Scalar()
	kind := schema.Boolean
	switch form {
	case tape.Object:
		kind = schema.Struct
	case tape.Array:
		kind = schema.List
	case tape.Real:
		kind = schema.Double
	case tape.Integer:
		if _, ok := scalar.ParseLong(text); !ok {
			return schema.Type{Kind: schema.Decimal, Precision: 38}, true
		}
		kind = schema.Long
	case tape.String:
		_, kind = scalar.ParseTimestamp(text)
		if kind == schema.TimestampTz && scalar.MayBeSpan(text) {
			kind = schema.String
		}
	}
	return schema.Type{Kind: kind}, ok
}

// isFinal reports whether the settings fix a column's type.
func (b *Builder) isFinal(c *Column) bool {
	_, pinned := b.options.Pins[strings.ToLower(c.path)]
	return pinned || slices.Contains(b.options.Fixed, strings.ToLower(c.path))
}

// addPinned adds a column of the pin's type.
func (b *Builder) addPinned(parent *Column, key string, pin schema.Pin) *Column {
	if !pin.Map {
		c := b.add(parent, key, pin.Type)
		c.pin = pin
		return c
	}
	c := b.add(parent, key, schema.Type{Kind: schema.Map})
	keys := b.add(c, "key", schema.Type{Kind: schema.String})
	keys.Required = true
	values := b.add(c, "value", pin.Type)
	values.pin = pin
	values.final = true
	return c
}
