package expression

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// rowVariable is the only variable of a Condition. Its value is Scope.Event.
const rowVariable = "row"

// Condition is an expression over a table's row that gives true or false. It is taken apart as far as it is made of
// the shapes that statistics can answer.
type Condition struct {
	Shape Shape
	// Parts are the operands of And, Or and Not.
	Parts []*Condition
	// Field leads from the row to the field of a Has, a Compare or an In.
	Field []string
	// Constants has one value for a Compare, and those of the list for an In.
	Constants []Constant
	// Holds is the outcome of a Compare for a field that is less than, equal to and greater than the constant.
	Holds [3]bool
	// Uses are those of a condition that has no Parts.
	Uses []Use
	// Expression evaluates the condition, whatever its shape.
	Expression *Expression
}

// Shape is the form of a Condition.
type Shape int

// The shapes.
const (
	Other Shape = iota
	And
	Or
	Not
	Has
	Compare
	In
)

// Constant is nil for null, or a bool, an int64, a uint64, a float64, a string, a []byte, a time.Time or a time.Duration.
type Constant = any

var rowEnvironment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(slices.Concat([]cel.EnvOption{cel.Variable(rowVariable, cel.DynType)}, extensions(), mixedArithmetic())...)
})

// CompileCondition is Compile for an expression over row.
func CompileCondition(text string) (*Condition, error) {
	p, tree, err := check(text, Bool, rowEnvironment, rowHint)
	if err != nil {
		return nil, err
	}
	p.strict = true
	condition := p.condition(tree)
	if p.refused != nil {
		return nil, p.refused
	}
	return condition, nil
}

func (p *planner) condition(expr ast.Expr) *Condition {
	at := p.place(expr)
	c := &Condition{Expression: &Expression{text: at.text(), root: p.plan(expr), whole: at}}
	call := expr.AsCall()
	field, isField := fieldOf(expr, onlyRow)
	switch name := call.FunctionName(); {
	case logic[name] != Other:
		c.Shape = logic[name]
		for _, operand := range call.Args() {
			c.Parts = append(c.Parts, p.condition(operand))
		}
		return c
	case isField && expr.AsSelect().IsTestOnly():
		c.Shape = Has
		c.Field = field
	case isField:
		c.Uses = []Use{{Field: field, ComparedWith: []Constant{true}}}
	default:
		p.comparison(expr, onlyRow, c)
	}
	c.Uses = append(c.Uses, p.uses(expr, onlyRow)...)
	// SQL puts a column's name in double quotes, and in CEL "name" != 'ana' is true of every row.
	if len(c.Uses) == 0 && !isLiteral(expr) && p.refused == nil {
		p.refused = fmt.Errorf("%s reads no column, so it picks all rows or none; a column is row.name", at.text())
	}
	return c
}

var (
	logic   = map[string]Shape{operators.LogicalAnd: And, operators.LogicalOr: Or, operators.LogicalNot: Not}
	onlyRow = map[string][]string{rowVariable: {}}
)

// comparison fills in c if the expression compares a field with a constant, or looks for it in a list of constants.
func (p *planner) comparison(expr ast.Expr, names map[string][]string, c *Condition) {
	call := expr.AsCall()
	holds, compares := orders[call.FunctionName()]
	if !compares && call.FunctionName() != operators.In {
		return
	}
	left := call.Args()[0]
	right := call.Args()[1]
	if _, isField := fieldOf(left, names); compares && !isField {
		left, right = right, left
		slices.Reverse(holds[:])
	}
	field, isField := fieldOf(left, names)
	if !isField || left.AsSelect().IsTestOnly() {
		return
	}

	shape := Compare
	operands := []ast.Expr{right}
	if !compares {
		if right.Kind() != ast.ListKind || len(right.AsList().OptionalIndices()) > 0 {
			return
		}
		shape = In
		operands = right.AsList().Elements()
	}
	var constants []Constant
	for _, operand := range operands {
		constant, ok := p.constantOf(operand)
		if !ok {
			return
		}
		constants = append(constants, constant)
	}
	c.Shape = shape
	c.Field = field
	c.Constants = constants
	c.Holds = holds
}

// constantOf evaluates a part that names no variable, and gives a single value.
func (p *planner) constantOf(expr ast.Expr) (Constant, bool) {
	if len(ast.MatchDescendants(ast.NavigateExpr(p.tree, expr), ast.KindMatcher(ast.IdentKind))) > 0 {
		return nil, false
	}
	switch v := p.plan(expr)(&Scope{limit: CostLimit}); v.kind {
	case nullKind:
		return nil, true
	case boolKind:
		return v.isTrue(), true
	case intKind:
		return v.int(), true
	case uintKind:
		return v.bits, true
	case doubleKind:
		return v.double(), true
	case stringKind:
		return string(v.text), true
	case bytesKind:
		return bytes.Clone(v.text), true
	case timestampKind:
		return v.instant(), true
	case durationKind:
		return time.Duration(v.int()), true
	}
	return nil, false
}

// LacksValue reports whether an evaluation failed only because a field is missing or null.
func LacksValue(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.missing
}
