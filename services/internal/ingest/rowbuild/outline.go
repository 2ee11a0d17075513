package rowbuild

import (
	"encoding/json"
	"maps"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file gives a field of an Avro or a Parquet schema its column before the field has had a value.
//
// Declared types are those of single values, and do not say which names are lists or in what order a struct has its
// fields. So such a schema adds marks to them, which together are its outline. Types with no outline make a column only
// for a value.

// MarkType is the declared type of a mark that has no other to tell.
const MarkType = "json"

// fieldsMarkStart begins the JSON array of a FieldsMark.
const fieldsMarkStart = `["`

// FieldsMark is the name of the mark that lists the fields of the struct at a dotted path, as in gift.["note","tags"].
// The event itself has the path "".
func FieldsMark(path string, fields []string) string {
	list, _ := json.Marshal(fields) // strings give no error
	return joinPath(path, string(list))
}

// MarkList notes in declared types that the values at a path lie in one more list. A list of lists has two marks.
func MarkList(types map[string]string, path string) {
	mark := path + ListMark
	for types[mark] != "" {
		mark += ListMark
	}
	types[mark] = MarkType
}

// WithoutOutline returns a copy of declared types that has no marks.
func WithoutOutline(types map[string]string) map[string]string {
	plain := maps.Clone(types)
	maps.DeleteFunc(plain, func(name, column string) bool {
		_, fields := parseFieldsMark(name)
		return column == MarkType && (len(fields) > 0 || strings.HasSuffix(name, ListMark))
	})
	return plain
}

// UntypedFields returns the paths that an outline lists and gives no type, in order. Their type is null.
func UntypedFields(types map[string]string) (paths []string) {
	isStruct := map[string]bool{}
	for name := range types {
		if path, fields := parseFieldsMark(name); len(fields) > 0 {
			isStruct[path] = true
			for _, field := range fields {
				paths = append(paths, joinPath(path, field))
			}
		}
	}
	slices.Sort(paths)
	return slices.DeleteFunc(paths, func(path string) bool { return isStruct[path] || types[path] != "" })
}

func joinPath(parent, name string) string {
	if parent == "" {
		return name
	}
	return parent + "." + name
}

// parseFieldsMark is the reverse of FieldsMark. It returns no fields for any other name.
func parseFieldsMark(name string) (path string, fields []string) {
	list := name
	if !strings.HasPrefix(name, fieldsMarkStart) {
		var found bool
		path, list, found = strings.Cut(name, "."+fieldsMarkStart)
		if !found {
			return "", nil
		}
		list = fieldsMarkStart + list
	}
	if json.Unmarshal([]byte(list), &fields) != nil {
		return "", nil
	}
	return path, fields
}

// outline is what the builder knows of one set of declared types.
type outline struct {
	types map[string]schema.Pin
	// fields has those of each struct, by its path.
	fields map[string][]string
	// isSettled is set if the types had no column to add when the builder's version was settledAt.
	isSettled bool
	settledAt uint64
}

// outlineOf keeps its last results, since a table's events take turns among a few versions of their schema.
func (b *Builder) outlineOf(types map[string]schema.Pin) *outline {
	for _, known := range b.outlines {
		if known != nil && sameMap(types, known.types) {
			return known
		}
	}
	o := &outline{types: types, fields: map[string][]string{}}
	for name, pin := range types {
		if path, fields := parseFieldsMark(name); pin.JSON && len(fields) > 0 {
			o.fields[path] = fields
		}
	}
	copy(b.outlines[1:], b.outlines[:])
	b.outlines[0] = o
	return o
}

// AwaitsOutline reports whether an event with these declared types may add a column for which it has no value. Such an
// event must not take a fast path.
func (b *Builder) AwaitsOutline(types map[string]schema.Pin) bool {
	if len(types) == 0 {
		return false
	}
	o := b.outlineOf(types)
	return len(o.fields[""]) > 0 && (!o.isSettled || o.settledAt != b.version)
}

// addOutline adds the columns that the outline of the row in hand has, and the table lacks. If the table has no room for
// all of them it adds none, which leaves the room to the fields that have values.
func (b *Builder) addOutline(row tape.Value) {
	walk := outlineWalk{Builder: b, outline: b.outlineOf(b.declared), seen: map[string]bool{"": true}}
	var keys map[string]bool
	hasAllKeys := true
	changes := len(b.undo)
	for _, key := range walk.outline.fields[""] {
		if b.root.find(key) == nil && walk.declares(key) {
			if keys == nil {
				keys = keySet(row)
			}
			// The outline may be that of a wrapper or an envelope, which the row was taken out of.
			if !keys[key] {
				hasAllKeys = false
				continue
			}
		}
		walk.field(b.root, key, key)
	}
	if walk.isPastLimits() {
		b.rollBack(changes)
	}
	walk.outline.isSettled = hasAllKeys && len(b.undo) == changes
	walk.outline.settledAt = b.version
}

func keySet(object tape.Value) map[string]bool {
	keys := map[string]bool{}
	for key := range object.Pairs() {
		keys[key.Content()] = true
	}
	return keys
}

// outlineWalk is one pass of addOutline.
type outlineWalk struct {
	*Builder
	outline *outline
	// seen has the paths that were passed, since a publisher's outline may name a field many times.
	seen map[string]bool
}

func (w outlineWalk) isPastLimits() bool {
	return w.leaves > schema.MaxColumns || w.nameBytes > maxNameBytes
}

// declares is false for a field that is masked, or whose type is null.
func (w outlineWalk) declares(path string) bool {
	_, isValue := w.declared[path]
	return isValue || len(w.outline.fields[path]) > 0
}

// field gives the field with a declared path its column in a struct, and the fields within it theirs.
func (w outlineWalk) field(parent *Column, key, path string) {
	isOwnColumn := parent == w.root && strings.EqualFold(key, schema.RescuedColumn)
	if w.seen[path] || !w.declares(path) || !isOfDatabase(key) || isOwnColumn || w.isPastLimits() {
		return
	}
	w.seen[path] = true
	if c := w.columnOf(parent, key, path); c != nil {
		w.fieldsOf(c, path)
		return
	}

	changes := len(w.undo)
	c := w.addField(parent, key, path)
	c.final = w.isFinal(c)
	// What lies deeper than maxDepth is kept as JSON text, in a column that its first value makes.
	if c.hollow() || c.innermost().depth >= maxDepth {
		w.rollBack(changes)
	}
}

// columnOf returns the column that a field has, or nil. That may have another letter case, unless it is another field's.
func (w outlineWalk) columnOf(parent *Column, key, path string) *Column {
	c := parent.find(key)
	if c != nil && c.key != key && w.declares(strings.TrimSuffix(path, key)+c.key) {
		return nil
	}
	return c
}

// addField adds the column that the field's first value would.
func (w outlineWalk) addField(parent *Column, key, path string) *Column {
	if pin, pinned := w.options.Pins[strings.ToLower(parent.childPath(key))]; pinned {
		return w.addPinned(parent, key, pin)
	}
	pin, isValue := w.declared[path]
	if pin.JSON {
		c := w.addPinned(parent, key, pin)
		c.Doc = withJSONDoc(c.Doc)
		return c
	}

	place := len(parent.children)
	inner := parent
	for mark := path + ListMark; w.hasMark(mark) && inner.depth < maxDepth; mark += ListMark {
		inner = w.add(inner, key, schema.Type{Kind: schema.List})
		key = "element"
	}
	if isValue {
		w.addPinned(inner, key, pin)
	} else {
		w.fieldsOf(w.add(inner, key, schema.Type{Kind: schema.Struct}), path)
	}
	return parent.children[place]
}

func (w outlineWalk) hasMark(mark string) bool {
	_, ok := w.declared[mark]
	return ok
}

// fieldsOf passes the fields of a struct, or of the struct that a list holds.
func (w outlineWalk) fieldsOf(c *Column, path string) {
	c = c.innermost()
	if c.Kind != schema.Struct || c.depth >= maxDepth {
		return
	}
	for _, key := range w.outline.fields[path] {
		w.field(c, key, joinPath(path, key))
	}
}

// innermost is the column itself, or for a list what it holds that is no list.
func (c *Column) innermost() *Column {
	for c.Kind == schema.List {
		c = c.Element()
	}
	return c
}
