package expression

import (
	"slices"

	"cel.dev/cel-go/common/ast"
)

// The functions here pick from a list or rearrange it. Its elements stay the values that they were.

// sortByKeys is the function behind the macro sortBy.
const sortByKeys = "@sortByAssociatedKeys"

// accumulate adds to the list that map or filter is building. Nothing else sees that list, so it grows in place.
func accumulate(s *Scope, args []value) value {
	s.spend(elementCost)
	return listValue(append(s.elements(args[0]), s.elements(args[1])...))
}

// rearranging has one of cel-go's functions work on the positions of a list's elements, in place of the elements.
func (p *planner) rearranging(call ast.Expr, name string, at *place) function {
	apply := p.library(call, name, at)
	return func(s *Scope, args []value) value {
		if args[0].kind != listKind {
			return apply(s, args)
		}
		elements := s.elements(args[0])
		if !s.spend(len(elements) * elementCost) {
			return tooCostly
		}
		positions := make([]value, len(elements))
		for i := range positions {
			positions[i] = intValue(int64(i))
		}
		args[0] = listValue(positions)
		result := apply(s, args)
		if position, ok := result.inner(); ok {
			return some(elements[position.int()])
		}
		picked, _ := result.held.([]value)
		for i, position := range picked {
			picked[i] = elements[position.int()]
		}
		return result
	}
}

// choosing has math.least or math.greatest return the argument that it chose, and not a copy.
func choosing(choose function) function {
	return func(s *Scope, args []value) value {
		chosen := choose(s, args)
		if len(args) == 1 && args[0].kind == listKind {
			args = s.elements(args[0])
		}
		at := slices.IndexFunc(args, func(arg value) bool { return arg.kind == chosen.kind && arg.bits == chosen.bits })
		if at < 0 {
			return chosen
		}
		return args[at]
	}
}

func distinct(s *Scope, args []value) (value, bool) {
	if args[0].kind != listKind {
		return mismatch, true
	}
	var kept []value
	s.each(args[0], func(element value) bool {
		if !s.contains(listValue(kept), element) {
			kept = append(kept, element)
		}
		return s.spend(elementCost)
	})
	return listValue(kept), true
}

func flatten(s *Scope, args []value) (value, bool) {
	depth := intValue(1)
	if len(args) == 2 {
		depth = args[1]
	}
	if args[0].kind != listKind || depth.kind != intKind || depth.int() < 0 {
		return value{}, false
	}
	return listValue(s.appendFlat(nil, args[0], depth.int())), true
}

func (s *Scope) appendFlat(flat []value, list value, depth int64) []value {
	s.each(list, func(element value) bool {
		if element.kind == listKind && depth > 0 {
			flat = s.appendFlat(flat, element, depth-1)
		} else {
			flat = append(flat, element)
		}
		return s.spend(elementCost)
	})
	return flat
}

// unwrapAll gives the values of those of a list's optionals that have one.
func unwrapAll(s *Scope, args []value) (value, bool) {
	if args[0].kind != listKind {
		return mismatch, true
	}
	var present []value
	for _, element := range s.elements(args[0]) {
		if element.kind != optionalKind || !s.spend(elementCost) {
			return mismatch, true
		}
		if inner, ok := element.inner(); ok {
			present = append(present, inner)
		}
	}
	return listValue(present), true
}
