package rowbuild

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// member is a key of an object and its column, which is nil if there is none yet. The value is the
// token after the key.
type member struct {
	column *column
	key    uint32
}

// object appends an object as a value of the struct c. Outside lists it always succeeds, because
// it rescues what does not fit.
func (d *Decoder) object(c *column, token uint32) bool {
	base, begin := len(d.members), len(d.out)
	ok := d.match(c, token)
	for i := base; ok && i < len(d.members); i++ {
		child, value := d.members[i].column, d.members[i].key+1
		if child == nil {
			ok = d.newMember(c, d.members[i].key)
			continue
		}
		if d.tape.Tokens[value].Kind == tape.Null {
			continue
		}
		start, changes := len(d.out), len(d.undo)
		d.out = row.AppendTag(d.out, child.index)
		if !d.value(child, value) {
			d.out = d.out[:start]
			d.rollBack(changes)
			ok = d.rescue(c, rescued{path: child.path, value: value, column: child})
		}
	}
	d.members, d.out = d.members[:base], append(d.out, row.End)
	return ok && (c.required == 0 || d.complete(c, begin))
}

// complete checks the struct at d.out[begin] for the fields that the table requires. Inside a list,
// one that lacks any does not fit. Elsewhere its event is rejected.
func (d *Decoder) complete(c *column, begin int) bool {
	for _, child := range c.children {
		if child.Required && row.Seek(c.Field, d.out[begin:], schema.Path{child.Field}) < 0 {
			if !c.repeated && d.lacking == nil {
				d.lacking = child
			}
			return !c.repeated
		}
	}
	return true
}

// rescue keeps a value that has no place in the struct c. Inside a list it reports false instead,
// and the whole list is rescued.
func (d *Decoder) rescue(c *column, r rescued) bool {
	if !c.repeated {
		d.rescued = append(d.rescued, r)
	}
	return !c.repeated
}

// match pushes the object's members in the order of their columns, and those with no column last.
func (d *Decoder) match(c *column, token uint32) bool {
	tokens, text := d.tape.Tokens, d.tape.Text
	d.visits++
	base, guess, lastIndex := len(d.members), &c.first, -1
	ordered, plain, unknown := true, true, false
	for key := token + 1; key < tokens[token].Next; key = tokens[key+1].Next {
		name, child := text[tokens[key].Start+1:tokens[key].End-1], *guess
		if tokens[key].Kind == tape.Escaped {
			child = c.byKey[d.keyOf(key)]
		} else if child == nil || child.key != string(name) {
			if child = c.byKey[string(name)]; child != nil {
				*guess = child
			}
		}
		d.members = append(d.members, member{child, key})
		if child == nil {
			unknown, plain = true, plain && tokens[key+1].Kind == tape.Null
			continue
		}
		plain, ordered = plain && child.visit != d.visits, ordered && child.index > lastIndex
		child.visit, guess, lastIndex = d.visits, &child.follower, child.index
	}
	switch {
	case !plain:
		if !d.settle(c, base) {
			return false
		}
	case unknown:
		d.members = d.members[:base+len(slices.DeleteFunc(d.members[base:], func(m member) bool { return m.column == nil }))]
	}
	if !ordered || !plain {
		slices.SortStableFunc(d.members[base:], func(a, b member) int { return a.place() - b.place() })
	}
	return true
}

func (m member) place() int {
	if m.column == nil {
		return 1 << 30
	}
	return m.column.index
}

// noKey stands for a key that is not valid Unicode. No column has it, since it is not UTF-8.
const noKey = "\xff"

func (d *Decoder) keyOf(token uint32) string {
	text, ok := d.text(token)
	if !ok {
		return noKey
	}
	return string(text)
}

// settle deals with repeated keys, and with keys that match a column only in another letter case.
func (d *Decoder) settle(c *column, base int) bool {
	members := d.members[base:]
	keys, last := make([]string, len(members)), make(map[string]int, len(members))
	for i, m := range members {
		keys[i] = d.keyOf(m.key)
		last[keys[i]] = i
	}
	kept := members[:0]
	for i, m := range members {
		var why string
		switch key := keys[i]; {
		case key == noKey:
			raw := d.tape.Raw(m.key)
			keys[i], why = string(raw[1:len(raw)-1]), "the key is not valid Unicode"
		case nameOf(key) == "":
			why = "a column needs a name"
		case last[key] != i:
			why = "the key comes again later in the event"
		case m.column == nil:
			if other := c.byFoldedKey[strings.ToLower(key)]; other != nil && other.visit != d.visits {
				m.column, other.visit = other, d.visits
			}
		}
		if why == "" {
			kept = append(kept, m)
		} else if d.tape.Tokens[m.key+1].Kind != tape.Null && !d.rescue(c, rescued{path: c.childPath(keys[i]), value: m.key + 1, why: why}) {
			return false
		}
	}
	d.members = d.members[:base+len(kept)]
	return true
}

// newMember makes a column for a key that has none, once its value shows a type.
func (d *Decoder) newMember(c *column, keyToken uint32) bool {
	key, value := d.keyOf(keyToken), keyToken+1
	path := c.childPath(nameOf(key))
	pin, pinned := d.options.Pins[strings.ToLower(path)]
	// A declared type of single values is that of a list's elements, if the value is a list.
	if declared, ok := d.declared[path]; ok && !pinned && (declared.JSON || d.tape.Tokens[value].Kind != tape.Array) {
		pin, pinned = declared, true
	}
	if d.tape.Tokens[value].Kind == tape.Null || !pinned && d.firstScalar(value) == 0 {
		return true
	}
	start, changes := len(d.out), len(d.undo)
	var child *column
	if pinned {
		child = d.addPinned(c, key, pin)
		child.final = d.isFinal(child)
	} else {
		child = d.infer(c, key, value)
	}
	why := "no column type holds it"
	if d.leaves > schema.MaxColumns {
		why = fmt.Sprintf("the table has reached the limit of %d columns", schema.MaxColumns)
	} else if child != nil {
		d.out = row.AppendTag(d.out, child.index)
		if d.value(child, value) {
			if child.hollow() {
				d.out = d.out[:start]
				d.rollBack(changes)
			}
			return true
		}
		if pinned {
			why, changes = "the column is "+child.TypeName(), len(d.undo)
		}
	}
	d.out = d.out[:start]
	d.rollBack(changes)
	return d.rescue(c, rescued{path: path, value: value, why: why})
}

// firstScalar returns the first boolean, number or string in a value, or 0. A value with none, such
// as null, [] or {"a":null}, shows no type.
func (d *Decoder) firstScalar(token uint32) uint32 {
	tokens := d.tape.Tokens
	switch tokens[token].Kind {
	case tape.Null:
		return 0
	case tape.Array, tape.Object:
		skipKey := uint32(0)
		if tokens[token].Kind == tape.Object {
			skipKey = 1
		}
		for at := token + 1; at < tokens[token].Next; at = tokens[at+skipKey].Next {
			if found := d.firstScalar(at + skipKey); found != 0 {
				return found
			}
		}
		return 0
	}
	return token
}

// infer adds a column of the value's type, or returns nil. A struct starts with no fields.
func (d *Decoder) infer(parent *column, key string, token uint32) *column {
	tokens := d.tape.Tokens
	if declared, ok := d.declared[parent.path]; ok && parent.Kind == schema.List && tokens[token].Kind != tape.Array {
		return d.addPinned(parent, key, declared)
	}
	t, ok := d.typeOf(token)
	if nameOf(key) != key && t.Kind.IsPrimitive() {
		t.Kind = schema.String // a subject's token is text, whatever it looks like
	}
	if !ok {
		return nil
	}
	if !t.Kind.IsPrimitive() && parent.depth+1 >= maxDepth {
		t.Kind = schema.String
	}
	c := d.add(parent, key, t)
	c.final = d.isFinal(c)
	if t.Kind == schema.List {
		element, scalar := token+1, d.firstScalar(token)
		for tokens[element].Next <= scalar {
			element = tokens[element].Next
		}
		if d.infer(c, "element", element) == nil {
			return nil
		}
	}
	return c
}

// isFinal reports whether the settings fix a column's type.
func (d *Decoder) isFinal(c *column) bool {
	_, pinned := d.options.Pins[strings.ToLower(c.path)]
	return pinned || slices.Contains(d.options.Fixed, strings.ToLower(c.path))
}

func (d *Decoder) addPinned(parent *column, key string, pin schema.Pin) *column {
	if pin.Map {
		parent = d.add(parent, key, schema.Type{Kind: schema.Map})
		d.add(parent, "key", schema.Type{Kind: schema.String}).Required = true
		key = "value"
	}
	c := d.add(parent, key, pin.Type)
	c.pin, c.final = pin, pin.Map
	if pin.Map {
		return parent
	}
	return c
}

// entries appends an array as a list, or an object as a map.
func (d *Decoder) entries(c *column, token uint32) bool {
	tokens, element := d.tape.Tokens, c.children[len(c.children)-1]
	if !c.repeated {
		d.longs = d.longs[:0]
	}
	var seen map[string]bool
	for at := token + 1; at < tokens[token].Next; at = tokens[at].Next {
		marker := len(d.out)
		if d.out = append(d.out, row.Present); c.Kind == schema.Map {
			if seen == nil {
				seen = map[string]bool{}
			}
			key := d.keyOf(at)
			if seen[key] || !d.value(c.children[0], at) {
				return false
			}
			seen[key] = true
			at++
		}
		if tokens[at].Kind == tape.Null {
			if d.out[marker] = row.Null; element.Required {
				return false
			}
		} else if !d.value(element, at) {
			return false
		}
	}
	d.out = append(d.out, row.End)
	return true
}
