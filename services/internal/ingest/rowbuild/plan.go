package rowbuild

import (
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// plan remembers the shapes of a table's events: at each place in an event, the texts that came before the
// next value. Text that was parsed once is then only compared. It holds for one version of the columns.
type plan struct {
	version uint64
	// typed is set if a pin or a declared type may give a column to a value that shows no type.
	typed bool
	// nodes are by a column's slot.
	nodes []*node
	key   []byte
}

// node is a column in a plan.
type node struct {
	*column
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
	// stride is the action, or readOther if the step needs more than express.stride does.
	stride action
	index  uint32
	node   *node
	to     *place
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
func (p *plan) follow(s *columns, typed bool) {
	if p.version != s.version || p.typed != typed {
		p.version, p.typed = s.version, typed
		clear(p.nodes)
	}
	if missing := s.slots - len(p.nodes); missing > 0 {
		p.nodes = append(p.nodes, make([]*node, missing)...)
	}
}

func (p *plan) node(c *column) *node {
	n := p.nodes[c.slot]
	if n == nil {
		n = &node{column: c, times: timeForm{day: nowhere}}
		n.first = place{steps: [4]*step{noStep, noStep}, in: n, index: -1}
		if c.parent != nil {
			n.after = place{steps: [4]*step{noStep, noStep}, in: p.node(c.parent), index: c.index}
		}
		p.nodes[c.slot] = n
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
// nil if the text is no JSON, or needs the full decoder.
func (p *plan) learn(from *place, text []byte, start int) *step {
	s := from.steps[len(from.steps)-1]
	if s == nil || s == noStep {
		s = new(step)
	}
	copy(from.steps[1:], from.steps[:])
	from.steps[0] = s
	*s = step{lead: literal{words: nowhere.words, text: s.lead.text[:0]}, untyped: s.untyped[:0]}

	child, end := p.parseLead(s, from, text, start)
	if end < 0 || end-start > longestLead || child != nil && child.index >= mostFields {
		return nil
	}
	s.lead.set(text[start:end])
	inList := from.in.Kind == schema.List
	if child == nil {
		s.node, s.action, s.tag, s.tagSize = from.in, closeStruct, uint16(row.End), 1
		if inList {
			s.action = closeList
		}
	} else {
		s.node, s.action, s.index, s.tag, s.tagSize = p.node(child), actions[child.Kind], uint32(child.index), uint16(row.Present), 1
		if child.pin.JSON {
			s.action = readOther
		}
		if !inList {
			var room [2]byte
			s.members, s.tagSize = 1, uint8(len(row.AppendTag(room[:0], child.index)))
			s.tag, s.backward = uint16(room[0])|uint16(room[1])<<8, child.index <= from.index
		}
	}
	s.to, s.unusual = &s.node.after, s.backward || len(s.untyped) > 0
	if !s.unusual && len(s.lead.text) <= literalBytes {
		s.stride = s.action
	}
	return s
}

// parseLead reads up to the next value that has a column, or past the closing bracket, which has none.
func (p *plan) parseLead(s *step, from *place, text []byte, at int) (child *column, end int) {
	c, closer := from.in.column, byte('}')
	if c.Kind == schema.List {
		closer = ']'
	}
	for first := from.index < 0; ; first = false {
		if at = tape.SkipSpace(text, at); text[at] == closer {
			return nil, at + 1
		}
		if !first && text[at] != ',' {
			return nil, giveUp
		} else if !first {
			at = tape.SkipSpace(text, at+1)
		}
		if c.Kind == schema.List {
			return c.children[0], at
		}
		var key []byte
		if key, at = readQuoted(&p.key, text, at); at < 0 {
			return nil, giveUp
		}
		if at = tape.SkipSpace(text, at); text[at] != ':' {
			return nil, giveUp
		}
		at = tape.SkipSpace(text, at+1)
		if child = c.byKey[string(key)]; child != nil {
			return child, at
		}
		// A null makes no column, and is not rescued. The same goes for most [] and {}.
		empty := hasPrefix(text[at:], "[]") || hasPrefix(text[at:], "{}")
		if !empty {
			at = tape.ScanWord(text, at, "null")
		} else if at += 2; p.typed || nameOf(asString(key)) == "" || c.byFoldedKey[strings.ToLower(asString(key))] != nil {
			return nil, giveUp
		}
		if at < 0 || len(s.untyped) > longestLead/8 {
			return nil, giveUp
		}
		s.untyped = append(s.untyped, untyped{string(key), empty})
	}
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
	if *scratch, ok = tape.Unescape((*scratch)[:0], content); !ok {
		return nil, giveUp
	}
	return *scratch, end
}
