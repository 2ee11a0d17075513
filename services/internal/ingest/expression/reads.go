package expression

import (
	"slices"
	"strings"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"
)

// chainsRead finds what Expression.Reads returns. A macro's variable that hides one of ours counts as ours.
func chainsRead(root ast.Expr) [][]string {
	var chains [][]string
	// inChain has the parts of the longer chains that were found before them.
	inChain := map[int64]bool{}
	ast.PreOrderVisit(root, ast.NewExprVisitor(func(expr ast.Expr) {
		if inChain[expr.ID()] {
			return
		}
		var chain []string
		for {
			operand, name, ok := constantField(expr)
			if !ok {
				break
			}
			chain = append(chain, name)
			expr = operand
			inChain[expr.ID()] = true
		}
		name := strings.TrimPrefix(expr.AsIdent(), ".")
		if variables[name] == nil {
			return
		}
		chain = append(chain, name)
		slices.Reverse(chain)
		chains = append(chains, chain)
	}))
	slices.SortFunc(chains, slices.Compare)
	return slices.CompactFunc(chains, slices.Equal)
}

// constantField takes apart a.b, a["b"], a.?b and a[?"b"].
func constantField(expr ast.Expr) (operand ast.Expr, name string, ok bool) {
	if expr.Kind() == ast.SelectKind {
		return expr.AsSelect().Operand(), expr.AsSelect().FieldName(), true
	}
	switch call := expr.AsCall(); call.FunctionName() {
	case operators.Index, operators.OptIndex, operators.OptSelect:
		key, ok := call.Args()[1].AsLiteral().(types.String)
		return call.Args()[0], string(key), ok
	}
	return nil, "", false
}
