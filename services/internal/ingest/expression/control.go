package expression

import (
	"cel.dev/cel-go/common/ast"
)

// planLogic plans && and ||. An operand with the deciding value wins over a failure of the other, on either side.
func (p *planner) planLogic(args []ast.Expr, deciding bool) step {
	left := p.planCondition(args[0])
	right := p.planCondition(args[1])
	return func(s *Scope) value {
		s.spend(1)
		first := left(s)
		if first.kind == boolKind && first.isTrue() == deciding {
			return first
		}
		second := right(s)
		if second.kind == boolKind && second.isTrue() == deciding {
			return second
		}
		return worse(first, second)
	}
}

// planCondition plans a part that gives a bool or a failure.
func (p *planner) planCondition(expr ast.Expr) step {
	condition := p.plan(expr)
	at := p.place(expr)
	return func(s *Scope) value {
		result := condition(s)
		if result.kind != boolKind {
			return failed(at.unexpected(result, "true or false"))
		}
		return result
	}
}

func (p *planner) planConditional(args []ast.Expr) step {
	condition := p.planCondition(args[0])
	then := p.plan(args[1])
	otherwise := p.plan(args[2])
	return func(s *Scope) value {
		s.spend(1)
		holds := condition(s)
		switch {
		case holds.kind == failedKind:
			return holds
		case holds.isTrue():
			return then(s)
		}
		return otherwise(s)
	}
}

// planNotFalse plans the condition of exists and all, which go on after a failure since a later element may decide.
func (p *planner) planNotFalse(expr ast.Expr) step {
	condition := p.plan(expr)
	return func(s *Scope) value {
		result := condition(s)
		return boolValue(result.kind != boolKind || result.isTrue())
	}
}

// planFallback plans or and orValue, which evaluate their argument only if the optional has no value.
func (p *planner) planFallback(call ast.CallExpr) step {
	optional := p.plan(call.Target())
	fallback := p.plan(call.Args()[0])
	at := p.place(call.Target())
	unwraps := call.FunctionName() == "orValue"
	return func(s *Scope) value {
		s.spend(1)
		first := optional(s)
		if first.kind != optionalKind {
			return failed(at.unexpected(first, "an optional such as event.?name"))
		}
		inner, ok := first.inner()
		switch {
		case !ok:
			return fallback(s)
		case unwraps:
			return inner
		}
		return first
	}
}

// planLoop plans what a macro such as exists or map stands for: a fold over a list's elements or a map's keys.
func (p *planner) planLoop(loop ast.ComprehensionExpr) step {
	over := p.plan(loop.IterRange())
	overAt := p.place(loop.IterRange())
	initial := p.plan(loop.AccuInit())
	accumulator := len(p.locals)
	p.locals = append(p.locals, loop.AccuVar(), loop.IterVar())
	goesOn := p.plan(loop.LoopCondition())
	next := p.plan(loop.LoopStep())
	// The result does not see the element, whose slot is still taken.
	p.locals[accumulator+1] = ""
	finish := p.plan(loop.Result())
	p.locals = p.locals[:accumulator]

	return func(s *Scope) value {
		container := over(s)
		if container.kind != listKind && container.kind != mapKind {
			return failed(overAt.unexpected(container, "a list or an object"))
		}
		first := initial(s)
		s.locals = append(s.locals, first, value{})
		s.each(container, func(element value) bool {
			s.locals[accumulator+1] = element
			if !goesOn(s).isTrue() {
				return false
			}
			sum := next(s)
			s.locals[accumulator] = sum
			return true
		})
		result := finish(s)
		clear(s.locals[accumulator:])
		s.locals = s.locals[:accumulator]
		return result
	}
}
