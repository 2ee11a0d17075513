package expression

import (
	"math"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// CEL finds a null, a NaN and a value of another type unequal to everything, so a != with one of them picks every row.
// A Condition is stricter. A comparison with a null or a NaN fails as one with a missing field does, and a comparison of
// values that can never be equal is an error. And has() is false, not a failure, where something above the field is null.

// NullComparison is the reason to refuse a comparison with the constant null.
const NullComparison = "a comparison with null matches nothing; use has, as in has(row.name) or !has(row.name)"

// strictly wraps the function of a call in a Condition. It returns any but a comparison as it is.
func (p *planner) strictly(call ast.Expr, apply function, operands []*place) function {
	name := call.AsCall().FunctionName()
	_, compares := orders[name]
	if !compares && name != operators.In {
		return apply
	}
	for _, operand := range call.AsCall().Args() {
		if isLiteral(operand) && unbox(operand.AsLiteral()).kind == nullKind {
			p.refuse(call, NullComparison)
		}
	}

	at := p.place(call)
	return func(s *Scope, args []value) value {
		for i, arg := range args {
			if isUnknown(arg) {
				return operands[i].null
			}
		}
		wanted := args[0]
		switch other := args[1]; {
		case compares && !canEqual(wanted, other):
			return mismatch
		case !compares && !canBeKey(wanted, other):
			return failed(operands[0].unexpected(wanted, keyType))
		case !compares && other.kind == listKind:
			for _, element := range s.elements(other) {
				if element.kind != nullKind && !canEqual(wanted, element) {
					return at.mismatched([]value{wanted, element}, operands)
				}
			}
		}
		return apply(s, args)
	}
}

func isUnknown(v value) bool {
	return v.kind == nullKind || v.kind == doubleKind && math.IsNaN(v.double())
}

func canEqual(a, b value) bool { return a.kind == b.kind || a.kind.isNumber() && b.kind.isNumber() }

const keyType = "a string, as the keys of every map column are here"

// canBeKey is false if the container is a map of the row, and the key is no string.
func canBeKey(key, container value) bool {
	return container.kind != mapKind || !container.source.Exists() || key.kind == stringKind
}
