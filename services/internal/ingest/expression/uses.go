package expression

import (
	"maps"
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// Use is a place where a Condition reads a field. With the uses, a caller that knows the row's columns can refuse a
// misspelled name or a constant of the wrong type, either of which would only make the condition match nothing.
type Use struct {
	// Field leads from the row to the field. It is empty for the row itself.
	Field []string
	// ComparedWith are the constants that the field is compared with.
	ComparedWith []Constant
	// Sought has the constant that "in" looks for among the field's elements, keys or names, if there is one.
	Sought []Constant
}

// Inside stands in a Use's Field for any element of a list, and for any key or value of a map or a struct.
const Inside = "[]"

// fieldOf follows selections and indexes down to one of the names, each of which stands for a field.
func fieldOf(expr ast.Expr, names map[string][]string) (field []string, ok bool) {
	if expr.Kind() == ast.IdentKind {
		field, ok = names[strings.TrimPrefix(expr.AsIdent(), ".")]
		return slices.Clone(field), ok
	}
	operand, name, isConstant := constantField(expr)
	if operand == nil {
		return nil, false
	}
	if !isConstant {
		name = Inside
	}
	field, ok = fieldOf(operand, names)
	return append(field, name), ok
}

func (p *planner) uses(expr ast.Expr, names map[string][]string) (uses []Use) {
	if field, ok := fieldOf(expr, names); ok {
		uses = append(uses, Use{Field: field})
		return append(uses, p.usesInIndexes(expr, names)...)
	}
	if expr.Kind() == ast.ComprehensionKind {
		return p.usesInLoop(expr.AsComprehension(), names)
	}

	var compared Condition
	p.comparison(expr, names, &compared)
	if compared.Shape != Other {
		uses = append(uses, Use{Field: compared.Field, ComparedWith: compared.Constants})
	}
	if call := expr.AsCall(); call.FunctionName() == operators.In {
		list, isField := fieldOf(call.Args()[1], names)
		constant, isConstant := p.constantOf(call.Args()[0])
		if isField && isConstant {
			uses = append(uses, Use{Field: list, Sought: []Constant{constant}})
		}
	}
	for _, child := range ast.NavigateExpr(p.tree, expr).Children() {
		uses = append(uses, p.uses(child, names)...)
	}
	return uses
}

// usesInIndexes finds those of b and c in a[b].x[c].
func (p *planner) usesInIndexes(field ast.Expr, names map[string][]string) (uses []Use) {
	for field.Kind() != ast.IdentKind {
		operand, _, isConstant := constantField(field)
		if !isConstant {
			uses = append(uses, p.uses(field.AsCall().Args()[1], names)...)
		}
		field = operand
	}
	return uses
}

func (p *planner) usesInLoop(loop ast.ComprehensionExpr, names map[string][]string) []Use {
	inLoop := namesInLoop(loop, names)
	return slices.Concat(
		p.uses(loop.IterRange(), names), p.uses(loop.AccuInit(), names),
		p.uses(loop.LoopCondition(), inLoop), p.uses(loop.LoopStep(), inLoop), p.uses(loop.Result(), inLoop))
}

// namesInLoop lets a macro's variable stand for the field that it takes its values from.
func namesInLoop(loop ast.ComprehensionExpr, names map[string][]string) map[string][]string {
	inLoop := maps.Clone(names)
	delete(inLoop, loop.AccuVar())
	delete(inLoop, loop.IterVar())
	if element, ok := elementOf(loop.IterRange(), names); ok {
		inLoop[loop.IterVar()] = element
	}
	// cel.bind keeps its variable in the accumulator.
	if bound, ok := fieldOf(loop.AccuInit(), names); ok && !loop.AccuInit().AsSelect().IsTestOnly() {
		inLoop[loop.AccuVar()] = bound
	}
	return inLoop
}

// elementOf returns the field that the elements of a list are, also if filter or map has made the list.
func elementOf(list ast.Expr, names map[string][]string) (field []string, ok bool) {
	if over, isField := fieldOf(list, names); isField {
		return append(over, Inside), true
	}
	if list.Kind() != ast.ComprehensionKind {
		return nil, false
	}
	// The step of those macros is "result + [element]", perhaps under a condition.
	loop := list.AsComprehension()
	step := loop.LoopStep().AsCall()
	if step.FunctionName() == operators.Conditional {
		step = step.Args()[1].AsCall()
	}
	if step.FunctionName() != operators.Add || step.Args()[1].AsList().Size() != 1 {
		return nil, false
	}
	element := step.Args()[1].AsList().Elements()[0]
	field, ok = fieldOf(element, namesInLoop(loop, names))
	return field, ok && !element.AsSelect().IsTestOnly()
}
