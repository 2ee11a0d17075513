package json

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// plan remembers the shapes of a table's events: at each place in an event, the texts that came before the
// next value. Text that was parsed once is then only compared. It holds for one version of the columns.
type plan struct {
	version uint64
	// typed is set if a pin or a declared type may give a column to a value that shows no type.
	typed bool
	// mark is that of format.Shortcut.
	mark string
	// nodes are by a column's slot.
	nodes []*node
	// key holds a key that had escapes.
	key []byte
}

// node is a column in a plan.
type node struct {
	*rowbuild.Column
	// first is the place after its opening bracket, and after the place after its value.
	first, after place
	// firstField, firstEmpty and disordered are the state of a struct that is open. No struct is in itself.
	firstField, firstEmpty int
	disordered             bool
	times                  timeForm
}

// place is a point between two values of a struct or a list.
type place struct {
	// steps has the likeliest first.
	steps [4]*step
	in    *node
	// index is that of the column before it, or -1.
	index int
}

// step leads from a place to the next value, or out of the struct or list.
type step struct {
	// lead is the commas, keys and spaces that it passes over.
	lead   literal
	action action
	// tag is the one or two bytes that it puts into the row.
	tag     uint16
	tagSize uint8
	// members is 1 if it leads to a member of a struct, and else 0.
	members uint8
	// inner is the action, or readOther if the step needs more than fastPath.innerLoop does.
	inner action
	index uint32
	node  *node
	to    *place
	// backward is set if its column is not after that of its place. untyped are the members in the lead
	// that have no column. unusual is set if there is either.
	unusual, backward bool
	untyped           []untyped
}

// untyped is a member with no column whose value is null, or else [] or {}.
type untyped struct {
	key   string
	empty bool
}

// action is what a step does after its lead.
type action uint8

const (
	readOther action = iota
	readString
	readLong
	readDouble
	readBoolean
	readTime
	openStruct
	openList
	closeStruct
	closeList
)

var actions = map[schema.Kind]action{
	schema.String: readString, schema.Long: readLong, schema.Double: readDouble, schema.Boolean: readBoolean,
	schema.Timestamp: readTime, schema.TimestampTz: readTime, schema.Struct: openStruct, schema.List: openList,
}

const (
	// longestLead and mostEmpties bound what a plan holds and compares, and mostFields is what a tag holds.
	longestLead = 1 << 10
	mostEmpties = 64
	mostFields  = 1<<14 - 1
)

// noStep fills a place that has not been passed yet.
var noStep = &step{lead: nowhere}

// follow forgets what was learned under other columns.
func (p *plan) follow(shortcut format.Shortcut) {
	version := shortcut.Rows.Version()
	typed := shortcut.Rows.HasPins() || shortcut.HasTypes
	if p.version != version || p.typed != typed || p.mark != shortcut.Mark {
		p.version = version
		p.typed = typed
		p.mark = shortcut.Mark
		clear(p.nodes)
	}
	if missing := shortcut.Rows.Slots() - len(p.nodes); missing > 0 {
		p.nodes = append(p.nodes, make([]*node, missing)...)
	}
}

// node returns the node of a column, and makes it on first use.
func (p *plan) node(c *rowbuild.Column) *node {
	n := p.nodes[c.Slot()]
	if n == nil {
		n = &node{Column: c, times: timeForm{day: nowhere}}
		n.first = place{steps: [4]*step{noStep, noStep}, in: n, index: -1}
		if c.Parent() != nil {
			n.after = place{steps: [4]*step{noStep, noStep}, in: p.node(c.Parent()), index: c.Index()}
		}
		p.nodes[c.Slot()] = n
	}
	return n
}

// find gives the step that starts at text[at], or nil.
func (p *plan) find(from *place, text []byte, at int) *step {
	for i, s := range from.steps {
		if s != nil && s.lead.at(text, at) {
			from.steps[i], from.steps[0] = from.steps[0], s
			return s
		}
	}
	return p.learn(from, text, at)
}

// learn parses the step that starts at text[start], and puts it before the others of its place. It returns
// nil if the text is no JSON, or needs the row builder.
func (p *plan) learn(from *place, text []byte, start int) *step {
	s := from.steps[len(from.steps)-1]
	if s == nil || s == noStep {
		s = new(step)
	}
	copy(from.steps[1:], from.steps[:])
	from.steps[0] = s
	*s = step{lead: literal{words: nowhere.words, text: s.lead.text[:0]}, untyped: s.untyped[:0]}

	child, end := p.parseLead(s, from, text, start)
	if end < 0 || end-start > longestLead || child != nil && child.Index() >= mostFields {
		return nil
	}
	s.lead.set(text[start:end])
	if child == nil {
		s.leave(from.in)
	} else {
		s.enter(p.node(child), from)
	}
	s.to = &s.node.after
	s.unusual = s.backward || len(s.untyped) > 0
	if !s.unusual && len(s.lead.text) <= literalBytes {
		s.inner = s.action
	}
	return s
}

// leave makes s the step out of a struct or a list.
func (s *step) leave(n *node) {
	s.node = n
	s.tag = uint16(row.End)
	s.tagSize = 1
	s.action = closeStruct
	if n.Kind == schema.List {
		s.action = closeList
	}
}

// enter makes s the step from a place to a value of n.
func (s *step) enter(n *node, from *place) {
	s.node = n
	s.index = uint32(n.Index())
	if !n.HoldsJSON() {
		s.action = actions[n.Kind]
	}
	if from.in.Kind == schema.List {
		s.tag = uint16(row.Present)
		s.tagSize = 1
		return
	}
	var tag [2]byte
	s.tagSize = uint8(len(row.AppendTag(tag[:0], n.Index())))
	s.tag = uint16(tag[0]) | uint16(tag[1])<<8
	s.members = 1
	s.backward = n.Index() <= from.index
}

// parseLead reads up to the next value that has a column, or past the closing bracket, which has none.
func (p *plan) parseLead(s *step, from *place, text []byte, at int) (child *rowbuild.Column, end int) {
	c := from.in.Column
	closer := byte('}')
	if c.Kind == schema.List {
		closer = ']'
	}
	for first := from.index < 0; ; first = false {
		at = tape.SkipSpace(text, at)
		if text[at] == closer {
			return nil, at + 1
		}
		if !first {
			if text[at] != ',' {
				return nil, giveUp
			}
			at = tape.SkipSpace(text, at+1)
		}
		if c.Kind == schema.List {
			return c.Element(), at
		}

		var key []byte
		key, at = p.readKey(text, at)
		if at < 0 {
			return nil, giveUp
		}
		switch child := c.Child(key); {
		case p.isMark(c, key):
			at = passMark(text, at)
		case child != nil:
			return child, at
		default:
			at = p.passUntyped(s, c, string(key), text, at)
		}
		if at < 0 {
			return nil, giveUp
		}
	}
}

// readKey reads a key and its colon, up to the value.
func (p *plan) readKey(text []byte, at int) (key []byte, end int) {
	key, at = readQuoted(&p.key, text, at)
	if at < 0 {
		return nil, giveUp
	}
	at = tape.SkipSpace(text, at)
	if text[at] != ':' {
		return nil, giveUp
	}
	return key, tape.SkipSpace(text, at+1)
}

// isMark reports whether a key of the struct c is the one that the envelope reads.
func (p *plan) isMark(c *rowbuild.Column, key []byte) bool {
	return p.mark != "" && c.Parent() == nil && string(key) == p.mark
}

// passMark passes over the value of the envelope's mark, if that leaves the event an upsert.
func passMark(text []byte, at int) int {
	if text[at] == 'f' {
		return tape.ScanWord(text, at, "false")
	}
	return tape.ScanWord(text, at, "null")
}

// passUntyped passes over the value of a key that has no column in c, if the row builder would drop it. A null
// makes no column, and is not rescued. The same goes for most [] and {}.
func (p *plan) passUntyped(s *step, c *rowbuild.Column, key string, text []byte, at int) int {
	if len(s.untyped) > longestLead/8 {
		return giveUp
	}
	empty := hasPrefix(text[at:], "[]") || hasPrefix(text[at:], "{}")
	s.untyped = append(s.untyped, untyped{key, empty})
	switch {
	case !empty:
		return tape.ScanWord(text, at, "null")
	case p.typed || !c.IsFreeKey(key):
		return giveUp
	}
	return at + len("[]")
}

// readQuoted gives the content of the string at text[at], which is in scratch if it had escapes.
func readQuoted(scratch *[]byte, text []byte, at int) (content []byte, end int) {
	if text[at] != '"' {
		return nil, giveUp
	}
	end, kind := tape.ScanString(text, at+1)
	if end < 0 {
		return nil, giveUp
	}
	content = text[at+1 : end-1]
	if kind != tape.Escaped {
		return content, end
	}
	var ok bool
	*scratch, ok = tape.Unescape((*scratch)[:0], content)
	if !ok {
		return nil, giveUp
	}
	return *scratch, end
}
