package expression

import (
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// Beginning is a text that an expression's result may start with.
type Beginning struct {
	Text string
	// Whole is set if nothing follows it.
	Whole bool
}

// mostBeginnings keeps a sum of many conditions from multiplying out.
const mostBeginnings = 256

// Beginnings lists how a result that is a string can start, as far as the expression's constants tell. Every result starts
// with one of them.
func (e *Expression) Beginnings() []Beginning { return e.beginnings }

func beginningsOf(expr ast.Expr) []Beginning {
	if text, isText := expr.AsLiteral().(types.String); isText {
		return []Beginning{{Text: string(text), Whole: true}}
	}
	switch call := expr.AsCall(); call.FunctionName() {
	case operators.Conditional:
		return append(beginningsOf(call.Args()[1]), beginningsOf(call.Args()[2])...)
	case operators.Add:
		return joinBeginnings(beginningsOf(call.Args()[0]), beginningsOf(call.Args()[1]))
	}
	return []Beginning{{}}
}

// joinBeginnings returns those of the sum of two texts.
func joinBeginnings(left, right []Beginning) (joined []Beginning) {
	if len(left)*len(right) > mostBeginnings {
		right = []Beginning{{}}
	}
	for _, first := range left {
		if !first.Whole {
			joined = append(joined, first)
			continue
		}
		for _, second := range right {
			joined = append(joined, Beginning{Text: first.Text + second.Text, Whole: second.Whole})
		}
	}
	return joined
}
