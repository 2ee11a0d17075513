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
// converted by the rules for input, from the way that JSON spells it. One that does not fit is
// rescued, and a rescued one that fits now moves into the column.
type Retyper struct {
	// From is the schema to read the rows with, and To that of the result.
	From, To *schema.Field
	LastID   int
	// Rescued and Restored count the values that went each way.
	Rescued, Restored int64

	// old and new lead to what is converted whole: the column, or the outermost list that it is in.
	old, new               schema.Path
	rescuedFrom, rescuedAt schema.Path
	decoder                *Decoder
	target                 *column
	text, out              []byte
}

// NewRetyper plans the change. For a list of single values, the type is that of its elements.
func NewRetyper(root *schema.Field, lastID int, name string, pin schema.Pin) (*Retyper, error) {
	d, err := New(root, lastID, Options{})
	if err != nil {
		return nil, err
	}
	d.rescuedColumn()
	d.assignIDs(d.root.Field, &lastID)
	r := &Retyper{From: d.root.Clone(), To: d.root.Clone()}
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
	r.old, r.rescuedFrom, r.rescuedAt = r.From.FindID(r.new.Last().ID), r.From.FindID(d.rescuedTo.ID), r.To.FindID(d.rescuedTo.ID)

	leaf := path.Last()
	leaf.Type, leaf.Children = pin.Type, nil
	if pin.Map {
		leaf.Type, leaf.Children = schema.Type{Kind: schema.Map}, []*schema.Field{{Name: "key", Required: true, Type: schema.Type{Kind: schema.String}}, {Name: "value", Type: pin.Type}}
	}
	// To Iceberg it is a new column, and so is any list that it is the element of.
	for i := len(path) - 1; i == len(path)-1 || i >= 0 && path[i].Kind == schema.List; i-- {
		path[i].ID = 0
	}
	d.assignIDs(r.To, &lastID)
	r.LastID = lastID
	return r, r.prepare(path, pin)
}

func (r *Retyper) prepare(path schema.Path, pin schema.Pin) (err error) {
	// Rows are spelled with the columns' names, not with the keys that they came from.
	byName := r.To.Clone()
	for each := range byName.All() {
		each.Last().Doc = ""
	}
	if r.decoder, err = New(byName, r.LastID, Options{CanWiden: func(int) (bool, error) { return false, nil }}); err != nil {
		return err
	}
	c := r.decoder.root
	for i, f := range path {
		if c = c.children[slices.IndexFunc(c.children, func(child *column) bool { return child.ID == f.ID })]; i == len(r.new)-1 {
			r.target = c
		}
	}
	if pin.Map {
		c = c.children[1]
	}
	c.pin, c.final = pin, true
	return nil
}

// fit returns a JSON value as one of the new type, or nil.
func (r *Retyper) fit(text []byte) []byte {
	d := r.decoder
	d.out, d.rescued, d.lacking = d.out[:0], d.rescued[:0], nil
	_, err := d.tape.Parse(text, 0)
	fits := err == nil && d.value(r.target, 0) && len(d.undo) == 0 && len(d.rescued) == 0 && d.lacking == nil
	if d.rollBack(0); !fits {
		return nil
	}
	return d.out
}

// Convert returns a row that is valid until the next call.
func (r *Retyper) Convert(old []byte) []byte {
	var value, rescued []byte
	if at := row.Seek(r.From, old, r.rescuedFrom); at >= 0 {
		rescued, _ = row.Bytes(old, at)
	}
	key, changed := row.AppendQuoted(nil, []byte(r.new.Name())), false
	if at := row.Seek(r.From, old, r.old); at >= 0 {
		r.text, _ = row.AppendJSON(r.text[:0], r.old.Last(), old, at)
		if value = r.fit(r.text); value == nil {
			rescued, changed = withMember(rescued, key, r.text), true
			r.Rescued++
		}
	} else if text, rest := cutMember(rescued, key); text != nil {
		if value = r.fit(text); value != nil {
			rescued, changed = rest, true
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
	converted, _ := row.Replace(nil, r.To, r.out, 0, r.rescuedAt, rescued)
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
	for at := uint32(1); at < t.Tokens[0].Next; at = t.Tokens[at+1].Next {
		if value == nil && bytes.Equal(t.Raw(at), key) {
			value = t.Raw(at + 1)
		} else {
			rest = appendMember(rest, t.Raw(at), t.Raw(at+1))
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

// withMember gives the key a number if the object has it already.
func withMember(object, key, value []byte) []byte {
	free := key
	for n := 1; ; n++ {
		if taken, _ := cutMember(object, free); taken == nil {
			return appendMember(object, free, value)
		}
		free = fmt.Appendf(nil, `%s_%d"`, key[:len(key)-1], n)
	}
}
