package expression

import (
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

func (p *planner) planSelect(expr ast.Expr) step {
	selection := expr.AsSelect()
	operand := p.plan(selection.Operand())
	key := stringValue([]byte(selection.FieldName()))
	access := access{at: p.place(expr), operand: p.place(selection.Operand()), strict: p.strict}
	if selection.IsTestOnly() {
		access.optional = true
		return func(s *Scope) value {
			found := access.get(s, operand(s), key)
			if access.strict && found.kind == failedKind && found.failure().missing {
				return boolValue(false)
			}
			if found.kind == failedKind {
				return found
			}
			return boolValue(found.held != nil)
		}
	}
	return func(s *Scope) value {
		s.spend(2)
		container := operand(s)
		if container.source.Kind() != tape.Object {
			return access.get(s, container, key)
		}
		found := s.member(container.source, key.text)
		if !found.Exists() {
			return access.at.absent
		}
		return s.read(found)
	}
}

func (p *planner) planIndex(expr ast.Expr) step {
	args := expr.AsCall().Args()
	operand := p.plan(args[0])
	key := p.plan(args[1])
	access := access{p.place(expr), p.place(args[0]), p.place(args[1]), expr.AsCall().FunctionName() != operators.Index, p.strict}
	return func(s *Scope) value {
		s.spend(callCost)
		container := operand(s)
		if container.kind == optionalKind && container.held == nil {
			return none
		}
		return access.get(s, container, key(s))
	}
}

// access takes a field from a map, or an element from a list.
type access struct {
	at, operand, key *place
	// optional is set if the result is an optional, as for a.?b.
	optional bool
	// strict is set in a Condition.
	strict bool
}

func (a access) get(s *Scope, container, key value) value {
	if container.kind == failedKind || key.kind == failedKind {
		return worse(container, key)
	}
	if container.kind == optionalKind {
		a.optional = true
		container, _ = container.inner()
	}
	var found value
	var ok bool
	switch {
	case key.kind == nullKind:
		return a.key.null
	case a.strict && !canBeKey(key, container):
		return failed(a.key.unexpected(key, keyType))
	case container.kind == mapKind:
		found, ok = s.find(container, key)
	case container.kind == listKind && key.kind.isNumber() && key.double() == float64(int64(key.double())):
		found, ok = s.element(container, int64(key.double()))
	case container.kind == listKind && key.kind.isNumber():
		return failed(a.key.unexpected(key, "a whole number"))
	case container.kind != listKind && a.optional:
	case key.kind.isNumber():
		return failed(a.operand.unexpected(container, "a list"))
	default:
		return failed(a.operand.unexpected(container, "an object"))
	}
	switch {
	case ok && a.optional:
		s.spend(elementCost)
		return some(found)
	case ok:
		return found
	case a.optional:
		return none
	}
	return a.at.absent
}
