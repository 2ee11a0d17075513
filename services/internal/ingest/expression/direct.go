package expression

import (
	"bytes"
	"cmp"
	"math"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// The direct path answers the commonest expressions from the tokens, and makes no values. It takes only the usual
// case: for a missing field or an unexpected type it gives up, and the steps decide. A property test holds the two equal.

// direct is an expression's direct path. Each field is nil unless the expression has its shape.
type direct struct {
	// field is set if the expression is a field of the event.
	field fieldPath
	test  test
	// pieces are set if the expression joins strings.
	pieces []piece
}

func planDirect(expr ast.Expr) direct {
	return direct{field: pathOf(expr), test: testOf(expr), pieces: piecesOf(expr)}
}

// fieldPath is the names that lead from the event to one of its fields.
type fieldPath [][]byte

// pathOf is nil unless the expression is like event.a.b.
func pathOf(expr ast.Expr) fieldPath {
	if expr.Kind() != ast.SelectKind || expr.AsSelect().IsTestOnly() {
		return nil
	}
	name := []byte(expr.AsSelect().FieldName())
	operand := expr.AsSelect().Operand()
	if operand.AsIdent() == "event" {
		return fieldPath{name}
	}
	if above := pathOf(operand); above != nil {
		return append(above, name)
	}
	return nil
}

// follow gives the field, or a missing value.
func (path fieldPath) follow(s *Scope) tape.Value {
	v := s.Event
	for _, name := range path {
		if v.Kind() != tape.Object {
			return tape.Value{}
		}
		v = s.member(v, name)
	}
	return v
}

// text gives the field if it is a string with no escapes.
func (path fieldPath) text(s *Scope) ([]byte, bool) {
	v := path.follow(s)
	if kind := v.Kind(); kind != tape.String && kind != tape.Text {
		return nil, false
	}
	return v.Tape.Plain(&v.Tape.Tokens[v.At]), true
}

// number gives the field if it is a number that compares as a double does.
func (path fieldPath) number(s *Scope) (float64, bool) {
	var n value
	switch v := path.follow(s); v.Kind() {
	case tape.Integer, tape.Real:
		n.kind, n.bits = s.parseNumber(v.JSON(), v.Kind())
		return n.double(), true
	case tape.Long:
		return float64(v.Int()), true
	case tape.Double:
		return v.Float(), !math.IsNaN(v.Float())
	}
	return 0, false
}

// test decides a condition, if it can.
type test func(*Scope) (holds, decided bool)

// orders has each comparison's outcome for less, equal and greater.
var orders = map[string][3]bool{
	operators.Less:          {true, false, false},
	operators.LessEquals:    {true, true, false},
	operators.Equals:        {false, true, false},
	operators.NotEquals:     {true, false, true},
	operators.GreaterEquals: {false, true, true},
	operators.Greater:       {false, false, true},
}

var textTests = map[string]func(text, part []byte) bool{
	"startsWith": bytes.HasPrefix, "endsWith": bytes.HasSuffix, "contains": bytes.Contains,
}

// testOf is nil unless the expression compares fields with literals, perhaps under !, && and ||.
func testOf(expr ast.Expr) test {
	call := expr.AsCall()
	name := call.FunctionName()
	args := call.Args()
	switch {
	case name == operators.LogicalNot:
		return negated(testOf(args[0]))
	case name == operators.LogicalAnd, name == operators.LogicalOr:
		return joined(testOf(args[0]), testOf(args[1]), name == operators.LogicalOr)
	case textTests[name] != nil:
		return textTestOf(pathOf(call.Target()), args[0], textTests[name])
	}
	if outcomes, ok := orders[name]; ok {
		return comparisonOf(pathOf(args[0]), args[1], outcomes)
	}
	return nil
}

func negated(inner test) test {
	if inner == nil {
		return nil
	}
	return func(s *Scope) (bool, bool) {
		holds, decided := inner(s)
		return !holds, decided
	}
}

func joined(left, right test, deciding bool) test {
	if left == nil || right == nil {
		return nil
	}
	return func(s *Scope) (bool, bool) {
		holds, decided := left(s)
		if !decided || holds == deciding {
			return holds, decided
		}
		return right(s)
	}
}

func textTestOf(path fieldPath, literal ast.Expr, holds func(text, part []byte) bool) test {
	written, ok := literal.AsLiteral().(types.String)
	if path == nil || !ok {
		return nil
	}
	part := []byte(written)
	return func(s *Scope) (bool, bool) {
		text, ok := path.text(s)
		if !ok || len(text) > longestDirect {
			return false, false
		}
		return holds(text, part), true
	}
}

// longestDirect is the longest text of a direct path. A longer one is left to the steps, which charge for it.
const longestDirect = 256

func comparisonOf(path fieldPath, literal ast.Expr, outcomes [3]bool) test {
	if path == nil || !isLiteral(literal) {
		return nil
	}
	bound := unbox(literal.AsLiteral())
	if bound.kind == stringKind {
		return textTestOf(path, literal, func(text, other []byte) bool { return outcomes[1+bytes.Compare(text, other)] })
	}
	// Against a bound below 2^53, a whole number compares as its double does.
	limit := bound.double()
	if !bound.kind.isNumber() || math.Abs(limit) >= 1<<53 {
		return nil
	}
	return func(s *Scope) (bool, bool) {
		n, ok := path.number(s)
		return outcomes[1+cmp.Compare(n, limit)], ok
	}
}

// piece is a field or a literal in a sum of strings.
type piece struct {
	field   fieldPath
	literal []byte
}

// piecesOf is nil unless the expression is a field, a string, or a sum of those.
func piecesOf(expr ast.Expr) []piece {
	if path := pathOf(expr); path != nil {
		return []piece{{field: path}}
	}
	if text, ok := expr.AsLiteral().(types.String); ok {
		return []piece{{literal: []byte(text)}}
	}
	if expr.AsCall().FunctionName() != operators.Add {
		return nil
	}
	left := piecesOf(expr.AsCall().Args()[0])
	right := piecesOf(expr.AsCall().Args()[1])
	if left == nil || right == nil {
		return nil
	}
	return append(left, right...)
}

// join gives the sum of the pieces, if there are any and each is a string. It is valid until the next evaluation.
func (d *direct) join(s *Scope) ([]byte, bool) {
	s.scratch = s.scratch[:0]
	for _, piece := range d.pieces {
		text, ok := piece.literal, true
		if piece.field != nil {
			text, ok = piece.field.text(s)
		}
		if !ok || len(text) > longestDirect {
			return nil, false
		}
		s.scratch = append(s.scratch, text...)
	}
	s.spend(len(s.scratch) / bytesMade)
	return s.scratch, d.pieces != nil
}
