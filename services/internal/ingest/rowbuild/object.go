package rowbuild

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// member is a key of an object and its column, which is nil if there is none yet. The value is the
// token after the key.
type member struct {
	column *Column
	key    uint32
}

// object appends an object as a value of the struct c. Outside lists it always succeeds, because
// it rescues what does not fit.
func (b *Builder) object(c *Column, token uint32) bool {
	base := len(b.members)
	begin := len(b.out)
	ok := b.match(c, token)
	for i := base; ok && i < len(b.members); i++ {
		child := b.members[i].column
		value := b.members[i].key + 1
		if child == nil {
			ok = b.newMember(c, b.members[i].key)
			continue
		}
		if b.tape.Tokens[value].Kind == tape.Null {
			continue
		}
		start := len(b.out)
		changes := len(b.undo)
		b.out = row.AppendTag(b.out, child.index)
		if !b.value(child, value) {
			b.out = b.out[:start]
			b.rollBack(changes)
			ok = b.rescue(c, rescued{path: child.path, value: value, column: child})
		}
	}
	b.members = b.members[:base]
	b.out = append(b.out, row.End)
	return ok && (c.required == 0 || b.complete(c, begin))
}

// complete checks the struct at b.out[begin] for the fields that the table requires. Inside a list,
// one that lacks any does not fit. Elsewhere its event is rejected.
func (b *Builder) complete(c *Column, begin int) bool {
	for _, child := range c.children {
		if child.Required && row.Seek(c.Field, b.out[begin:], schema.Path{child.Field}) < 0 {
			if !c.repeated && b.lacking == nil {
				b.lacking = child
			}
			return !c.repeated
		}
	}
	return true
}

// match pushes the object's members in the order of their columns, and those with no column last.
func (b *Builder) match(c *Column, token uint32) bool {
	tokens := b.tape.Tokens
	base := len(b.members)
	b.visits++
	// guess points to the column that is likeliest to come next.
	guess := &c.first
	lastIndex := -1
	// An object is plain if no key repeats, and each key with no column has a null.
	plain := true
	ordered := true
	unknown := false

	for key := token + 1; key < tokens[token].Next; key = tokens[key+1].Next {
		child := *guess
		if tokens[key].Kind == tape.Escaped {
			child = c.byKey[b.keyOf(key)]
		} else if name := b.tape.Plain(&tokens[key]); child == nil || child.key != string(name) {
			child = c.byKey[string(name)]
			if child != nil {
				*guess = child
			}
		}
		b.members = append(b.members, member{child, key})
		if child == nil {
			unknown = true
			plain = plain && tokens[key+1].Kind == tape.Null
			continue
		}
		plain = plain && child.visit != b.visits
		ordered = ordered && child.index > lastIndex
		child.visit = b.visits
		guess = &child.follower
		lastIndex = child.index
	}

	switch {
	case !plain:
		if !b.settle(c, base) {
			return false
		}
	case unknown:
		known := slices.DeleteFunc(b.members[base:], func(m member) bool { return m.column == nil })
		b.members = b.members[:base+len(known)]
	}
	if !ordered || !plain {
		slices.SortStableFunc(b.members[base:], func(x, y member) int { return x.place() - y.place() })
	}
	return true
}

// place is where a member goes in its row.
func (m member) place() int {
	if m.column == nil {
		return 1 << 30
	}
	return m.column.index
}

// noKey stands for a key that is not valid Unicode. No column has it, since it is not UTF-8.
const noKey = "\xff"

func (b *Builder) keyOf(token uint32) string {
	_, text, ok := b.tape.Value(token).Scalar()
	if !ok {
		return noKey
	}
	return string(text)
}

// settle deals with repeated keys, and with keys that match a column only in another letter case.
func (b *Builder) settle(c *Column, base int) bool {
	members := b.members[base:]
	keys := make([]string, len(members))
	last := make(map[string]int, len(members))
	for i, m := range members {
		keys[i] = b.keyOf(m.key)
		last[keys[i]] = i
	}

	kept := members[:0]
	for i, m := range members {
		var why string
		switch key := keys[i]; {
		case key == noKey:
			raw := b.tape.Value(m.key).JSON()
			keys[i] = string(raw[1 : len(raw)-1])
			why = "the key is not valid Unicode"
		case nameOf(key) == "":
			why = "a column needs a name"
		case last[key] != i:
			why = "the key comes again later in the event"
		case m.column == nil:
			if other := c.byFoldedKey[strings.ToLower(key)]; other != nil && other.visit != b.visits {
				m.column = other
				other.visit = b.visits
			}
		}
		if why == "" {
			kept = append(kept, m)
			continue
		}
		if b.tape.Tokens[m.key+1].Kind == tape.Null {
			continue
		}
		if !b.rescue(c, rescued{path: c.childPath(keys[i]), value: m.key + 1, why: why}) {
			return false
		}
	}
	b.members = b.members[:base+len(kept)]
	return true
}

// entries appends an array as a list, or an object as a map.
func (b *Builder) entries(c *Column, token uint32) bool {
	tokens := b.tape.Tokens
	element := c.Element()
	if !c.repeated {
		b.longs = b.longs[:0]
	}
	var seen map[string]bool
	for at := token + 1; at < tokens[token].Next; at = tokens[at].Next {
		marker := len(b.out)
		b.out = append(b.out, row.Present)
		if c.Kind == schema.Map {
			if seen == nil {
				seen = map[string]bool{}
			}
			key := b.keyOf(at)
			if seen[key] || !b.value(c.children[0], at) {
				return false
			}
			seen[key] = true
			at++
		}
		if tokens[at].Kind == tape.Null {
			b.out[marker] = row.Null
			if element.Required {
				return false
			}
		} else if !b.value(element, at) {
			return false
		}
	}
	b.out = append(b.out, row.End)
	return true
}
