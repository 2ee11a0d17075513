package expression

import (
	"slices"

	"cel.dev/cel-go/common/ast"
)

// planPart plans an element of a list or a value of a map, as they are written. Its step reports false for a part
// that is marked with ? and has no value.
func (p *planner) planPart(expr ast.Expr, optional bool) func(*Scope) (value, bool) {
	part := p.plan(expr)
	at := p.place(expr)
	return func(s *Scope) (value, bool) {
		s.spend(elementCost)
		result := part(s)
		switch {
		case !optional:
			return result, true
		case result.kind != optionalKind:
			return failed(at.unexpected(result, "an optional")), true
		}
		return result.inner()
	}
}

func (p *planner) planList(expr ast.Expr) step {
	list := expr.AsList()
	var parts []func(*Scope) (value, bool)
	literal := true
	for i, element := range list.Elements() {
		parts = append(parts, p.planPart(element, list.IsOptional(int32(i))))
		literal = literal && isLiteral(element)
	}
	planned := func(s *Scope) value {
		elements := make([]value, 0, len(parts))
		var problem value
		for _, part := range parts {
			if element, present := part(s); present {
				problem = worse(problem, element)
				elements = append(elements, element)
			}
		}
		if problem.kind == failedKind {
			return problem
		}
		return listValue(elements)
	}
	if literal {
		return p.fold(expr, planned)
	}
	return planned
}

func (p *planner) planMap(expr ast.Expr) step {
	var keys []step
	var parts []func(*Scope) (value, bool)
	literal := true
	for _, written := range expr.AsMap().Entries() {
		pair := written.AsMapEntry()
		keys = append(keys, p.planKey(pair.Key()))
		parts = append(parts, p.planPart(pair.Value(), pair.IsOptional()))
		literal = literal && isLiteral(pair.Key()) && isLiteral(pair.Value())
	}
	planned := func(s *Scope) value {
		entries := make([]entry, 0, len(parts))
		var problem value
		for i, part := range parts {
			key := keys[i](s)
			member, present := part(s)
			problem = worse(worse(problem, key), member)
			entries = slices.DeleteFunc(entries, func(earlier entry) bool { return s.equal(earlier.key, key) })
			if present {
				entries = append(entries, entry{key, member})
			}
		}
		if problem.kind == failedKind {
			return problem
		}
		return value{kind: mapKind, held: entries}
	}
	if literal && p.refused == nil {
		return p.fold(expr, planned)
	}
	return planned
}

func (p *planner) planKey(expr ast.Expr) step {
	planned := p.plan(expr)
	at := p.place(expr)
	return func(s *Scope) value {
		s.spend(elementCost)
		key := planned(s)
		switch key.kind {
		case stringKind, intKind, uintKind, boolKind:
			return key
		}
		return failed(at.unexpected(key, "a string, a whole number or a bool"))
	}
}
