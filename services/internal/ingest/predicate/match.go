package predicate

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/rowtape"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// truth is the outcome of a condition for one row.
type truth int

const (
	unknown truth = iota
	isFalse
	isTrue
)

func truthOf(holds bool) truth {
	if holds {
		return isTrue
	}
	return isFalse
}

var opposite = [...]truth{unknown: unknown, isFalse: isTrue, isTrue: isFalse}

// Matcher judges rows. Only one goroutine may use it.
type Matcher struct {
	condition *node
	root      *schema.Field
	// paths has each node's column as a path in root.
	paths map[*node]schema.Path
	// blind has the nodes that read a column which the rows do not tell.
	blind map[*node]bool

	// row is the one in hand. It is put on the tape, and scope.Event is set, once an expression needs it.
	row   []byte
	tape  tape.Tape
	scope expression.Scope
}

// Matcher is for rows of root, which must have the predicate's Columns.
func (p *Predicate) Matcher(root *schema.Field) *Matcher {
	m := &Matcher{condition: p.root, root: root, paths: map[*node]schema.Path{}}
	m.findColumns(p.root)
	return m
}

// PartialMatcher is for rows that stand for others, and have only the columns for which has is true, such as their key.
// One matches only if the condition holds whatever the other columns are.
func (p *Predicate) PartialMatcher(root *schema.Field, has func(schema.Path) bool) *Matcher {
	m := p.Matcher(root)
	m.blind = map[*node]bool{}
	m.findBlind(p.root, has)
	return m
}

func (m *Matcher) findBlind(n *node, has func(schema.Path) bool) {
	m.blind[n] = len(n.parts) == 0 && slices.ContainsFunc(n.reads, func(column schema.Path) bool { return !has(column) })
	for _, part := range n.parts {
		m.findBlind(part, has)
	}
}

func (m *Matcher) findColumns(n *node) {
	if n.column != nil {
		m.paths[n] = m.root.FindID(n.column.Last().ID)
	}
	for _, part := range n.parts {
		m.findColumns(part)
	}
}

// Matches fails for a row that the condition cannot judge, as when it divides by zero. The error has no value of the row.
func (m *Matcher) Matches(r []byte) (bool, error) {
	m.row = r
	m.scope.Event = tape.Value{}
	outcome, err := m.judge(m.condition)
	if err != nil {
		return false, fmt.Errorf("the condition cannot judge a row: %w", err)
	}
	return outcome == isTrue, nil
}

func (m *Matcher) judge(n *node) (truth, error) {
	if m.blind[n] {
		return unknown, nil
	}
	switch n.shape {
	case expression.And:
		return m.judgeParts(n.parts, isFalse)
	case expression.Or:
		return m.judgeParts(n.parts, isTrue)
	case expression.Not:
		outcome, err := m.judge(n.parts[0])
		return opposite[outcome], err
	case expression.Other:
		return m.evaluate(n)
	}

	at := row.Seek(m.root, m.row, m.paths[n])
	if n.shape == expression.Has {
		return truthOf(at >= 0), nil
	}
	kind := n.column.Last().Kind
	if at < 0 || isNaN(kind, m.row[at:]) {
		return unknown, nil
	}
	if n.shape == expression.Compare {
		return truthOf(n.holds[1+compare(kind, m.row[at:], n.values[0])]), nil
	}
	_, found := slices.BinarySearchFunc(n.values, m.row[at:], func(a, b []byte) int { return compare(kind, a, b) })
	return truthOf(found), nil
}

// judgeParts lets a part with the deciding outcome win, also over the error of another, as CEL does.
func (m *Matcher) judgeParts(parts []*node, deciding truth) (truth, error) {
	result := opposite[deciding]
	var first error
	for _, part := range parts {
		outcome, err := m.judge(part)
		if outcome == deciding {
			return deciding, nil
		}
		if outcome == unknown {
			result = unknown
		}
		if first == nil {
			first = err
		}
	}
	return result, first
}

func (m *Matcher) evaluate(n *node) (truth, error) {
	if !m.scope.Event.Exists() {
		m.tape.Reset()
		m.scope.Event = m.tape.Value(0)
		rowtape.Appender{Tape: &m.tape, AssumesUTC: true}.Append(m.root, m.row, 0)
	}
	holds, err := n.other.Bool(&m.scope)
	switch {
	case expression.LacksValue(err):
		return unknown, nil
	case err != nil:
		return unknown, err
	}
	return truthOf(holds), nil
}
