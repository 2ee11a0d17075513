package rowbuild

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Retyper turns rows into those of a schema in which one column has another type. Each value is
// converted by the rules for input, from its JSON form. One that does not fit is
// rescued, and a rescued one that fits now moves into the column.
type Retyper struct {
	// From is the schema to read the rows with, and To that of the result.
	From, To *schema.Field
	LastID   int
	// Rescued and Restored count the values that went each way.
	Rescued, Restored int64

	// old and new lead to what is converted whole: the column, or the outermost list that it is in.
	old, new schema.Path
	// rescuedFrom and rescuedTo lead to _rescued in From and in To.
	rescuedFrom, rescuedTo schema.Path
	builder                *Builder
	// target is the builder's column for new.
	target    *Column
	tape      tape.Tape
	text, out []byte
	// opaque is Retyped.Opaque, and adapts puts each value through adapt.
	opaque, adapts bool
}

// NewRetyper plans the change. For a list of single values, the type is that of its elements.
func NewRetyper(root *schema.Field, lastID int, name string, pin schema.Pin) (*Retyper, error) {
	b, err := New(root, lastID, Options{})
	if err != nil {
		return nil, err
	}
	b.rescuedColumn()
	b.assignIDs(b.root.Field, &lastID)
	r := &Retyper{From: b.root.Clone(), To: b.root.Clone()}
	path := r.To.Find(name)
	if path == nil || path.Name() == schema.RescuedColumn {
		return nil, fmt.Errorf("there is no column %s to retype", name)
	}
	if slices.ContainsFunc(path, func(f *schema.Field) bool { return f.Required }) {
		return nil, fmt.Errorf("%s is required, and a value that does not fit would leave it empty; make it optional first", name)
	}
	for path.Last().Kind == schema.List {
		path = append(path, path.Last().Children[0])
	}
	if slices.ContainsFunc(path[:len(path)-1], func(f *schema.Field) bool { return f.Kind == schema.Map }) {
		return nil, errors.New("give the map itself its new type, as in map<string,double>")
	}
	r.new = path
	if list := slices.IndexFunc(path, func(f *schema.Field) bool { return f.Kind == schema.List }); list >= 0 {
		r.new = path[:list+1]
	}
	r.old = r.From.FindID(r.new.Last().ID)
	r.rescuedFrom = r.From.FindID(b.rescuedTo.ID)
	r.rescuedTo = r.To.FindID(b.rescuedTo.ID)

	leaf := path.Last()
	leaf.Type = pin.Type
	leaf.Children = nil
	leaf.Doc, _ = cutJSONDoc(leaf.Doc)
	if pin.Map {
		leaf.Type = schema.Type{Kind: schema.Map}
		leaf.Children = []*schema.Field{
			{Name: "key", Required: true, Type: schema.Type{Kind: schema.String}},
			{Name: "value", Type: pin.Type},
		}
	}
	// To Iceberg it is a new column, and so is any list that it is the element of.
	leaf.ID = 0
	for i := len(path) - 2; i >= 0 && path[i].Kind == schema.List; i-- {
		path[i].ID = 0
	}
	b.assignIDs(r.To, &lastID)
	r.LastID = lastID
	return r, r.prepare(path, pin)
}

// prepare makes the builder that converts the values of the column at path.
func (r *Retyper) prepare(path schema.Path, pin schema.Pin) error {
	c, err := r.findTarget(path, nil)
	if err != nil {
		return err
	}
	if pin.Map {
		c = c.children[1]
	}
	c.pin = pin
	c.final = true
	return nil
}

// findTarget makes the builder, and sets its target. It returns the builder's column for path.
func (r *Retyper) findTarget(path schema.Path, pins map[string]schema.Pin) (_ *Column, err error) {
	// A row's JSON has the columns' names, not the keys that they came from.
	byName := r.To.Clone()
	for each := range byName.All() {
		each.Last().Doc = ""
	}
	r.builder, err = New(byName, r.LastID, Options{Pins: pins, CanWiden: func(int) (bool, error) { return false, nil }})
	if err != nil {
		return nil, err
	}
	c := r.builder.root
	for i, f := range path {
		index := slices.IndexFunc(c.children, func(child *Column) bool { return child.ID == f.ID })
		c = c.children[index]
		if i == len(r.new)-1 {
			r.target = c
		}
	}
	return c, nil
}

// fit returns a JSON value as one of the new type, or nil.
func (r *Retyper) fit(text []byte) []byte {
	b := r.builder
	if _, err := r.tape.Parse(text, 0); err != nil {
		return nil
	}
	b.begin(&r.tape, nil)
	fits := b.value(r.target, 0)
	if !b.endUnchanged() || !fits {
		return nil
	}
	return b.out
}

// convertValue returns the old column's value at old[at] as one of the new type, or nil. It leaves its JSON in r.text.
func (r *Retyper) convertValue(old []byte, at int) []byte {
	r.text, _ = row.AppendJSON(r.text[:0], r.old.Last(), old, at)
	switch {
	case r.opaque:
		return nil
	case r.adapts:
		return r.fit(adapt(r.text, r.target.Kind))
	}
	return r.fit(r.text)
}

// Convert returns a row that is valid until the next call.
func (r *Retyper) Convert(old []byte) []byte {
	var value, rescued []byte
	if at := row.Seek(r.From, old, r.rescuedFrom); at >= 0 {
		rescued, _ = row.Bytes(old, at)
	}
	key := row.AppendQuoted(nil, []byte(r.new.Name()))
	changed := false
	if at := row.Seek(r.From, old, r.old); at >= 0 {
		value = r.convertValue(old, at)
		if value == nil {
			rescued = withMember(rescued, key, r.text)
			changed = true
			r.Rescued++
		}
	} else if text, rest := cutMember(rescued, key); text != nil && !r.opaque && !isUnavailable(text) {
		value = r.fit(text)
		if value != nil {
			rescued = rest
			changed = true
			r.Restored++
		}
	}

	r.out, _ = row.Replace(r.out[:0], r.From, old, 0, r.old, value)
	if !changed {
		return r.out
	}
	if rescued != nil {
		rescued = row.AppendBytes(nil, rescued)
	}
	converted, _ := row.Replace(nil, r.To, r.out, 0, r.rescuedTo, rescued)
	return converted
}

// cutMember returns a member's value, and the object without it, which is nil if that is empty.
func cutMember(object, key []byte) (value, rest []byte) {
	var t tape.Tape
	if len(object) == 0 {
		return nil, nil
	}
	if _, err := t.Parse(object, 0); err != nil || t.Tokens[0].Kind != tape.Object {
		return nil, object
	}
	for k, v := range t.Value(0).Pairs() {
		if value == nil && bytes.Equal(k.JSON(), key) {
			value = v.JSON()
		} else {
			rest = appendMember(rest, k.JSON(), v.JSON())
		}
	}
	return value, rest
}

func appendMember(object, key, value []byte) []byte {
	if len(object) == 0 {
		return slices.Concat([]byte("{"), key, []byte(":"), value, []byte("}"))
	}
	return slices.Concat(object[:len(object)-1], []byte(","), key, []byte(":"), value, []byte("}"))
}

// withMember adds a member to an object. It gives the key a number if the object has it already.
func withMember(object, key, value []byte) []byte {
	free := key
	for n := 1; ; n++ {
		if taken, _ := cutMember(object, free); taken == nil {
			return appendMember(object, free, value)
		}
		free = fmt.Appendf(nil, `%s_%d"`, key[:len(key)-1], n)
	}
}
