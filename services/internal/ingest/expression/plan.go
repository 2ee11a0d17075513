package expression

import (
	"slices"
	"strings"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
)

// step evaluates one part of an expression. A failure is a value, as it is in CEL.
type step func(*Scope) value

// planner turns a checked tree into steps.
type planner struct {
	env  *cel.Env
	tree *ast.AST
	info *ast.SourceInfo
	// locals names the variables of the macros around the part being planned, as Scope.locals will hold them.
	locals []string
	// strict is set for a Condition. strict.go says what that changes.
	strict bool
	// refused is the first reason that the expression cannot be used.
	refused error
}

func (p *planner) place(expr ast.Expr) *place { return newPlace(expr, p.info) }

func (p *planner) refuse(expr ast.Expr, problem string) {
	if p.refused == nil {
		p.refused = refusal(problem, p.info.GetStartLocation(expr.ID()), "")
	}
}

func (p *planner) plan(expr ast.Expr) step {
	switch expr.Kind() {
	case ast.LiteralKind:
		return constant(unbox(expr.AsLiteral()))
	case ast.IdentKind:
		return p.planName(expr)
	case ast.SelectKind:
		return p.planSelect(expr)
	case ast.CallKind:
		return p.planCall(expr)
	case ast.ListKind:
		return p.planList(expr)
	case ast.MapKind:
		return p.planMap(expr)
	case ast.ComprehensionKind:
		return p.planLoop(expr.AsComprehension())
	}
	p.refuse(expr, "a Protobuf message cannot be made here")
	return nil
}

func constant(v value) step { return func(*Scope) value { return v } }

var noParent = failed(&failure{problem: "there is no parent, since the event was not unnested"})

var variables = map[string]step{
	"event": func(s *Scope) value { return s.read(s.Event) },
	"parent": func(s *Scope) value {
		if !s.Parent.Exists() {
			return noParent
		}
		return s.read(s.Parent)
	},
	"subject": func(s *Scope) value { return s.text(s.Message.Subject) },
	"headers": func(s *Scope) value { return value{kind: mapKind, held: s.Message.Header} },
	"time":    func(s *Scope) value { return timestampValue(s.Message.Time) },
}

func (p *planner) planName(expr ast.Expr) step {
	for at, local := range slices.Backward(p.locals) {
		if local == expr.AsIdent() {
			return func(s *Scope) value { return s.locals[at] }
		}
	}
	name := strings.TrimPrefix(expr.AsIdent(), ".")
	if variable := variables[name]; variable != nil {
		return variable
	}
	if name == rowVariable {
		return variables["event"]
	}
	// The checker lets no other name through but that of a type or of an enum's value.
	if known, ok := p.env.CELTypeProvider().FindIdent(name); ok {
		return constant(unbox(known))
	}
	return constant(value{kind: typeKind, held: name})
}

func (p *planner) planCall(expr ast.Expr) step {
	call := expr.AsCall()
	switch call.FunctionName() {
	case operators.LogicalAnd:
		return p.planLogic(call.Args(), false)
	case operators.LogicalOr:
		return p.planLogic(call.Args(), true)
	case operators.Conditional:
		return p.planConditional(call.Args())
	case operators.Index, operators.OptIndex, operators.OptSelect:
		return p.planIndex(expr)
	case "or", "orValue":
		return p.planFallback(call)
	case operators.NotStrictlyFalse:
		return p.planNotFalse(call.Args()[0])
	}
	operands := call.Args()
	if call.IsMemberFunction() {
		operands = append([]ast.Expr{call.Target()}, operands...)
	}
	steps := make([]step, len(operands))
	places := make([]*place, len(operands))
	for i, operand := range operands {
		steps[i] = p.plan(operand)
		places[i] = p.place(operand)
	}
	at := p.place(expr)
	apply := p.function(expr, operands, at)
	if p.strict {
		apply = p.strictly(expr, apply, places)
	}
	planned := func(s *Scope) value {
		base := len(s.arguments)
		var result value
		for _, argument := range steps {
			next := argument(s)
			if next.kind == failedKind {
				result = worse(result, next)
			}
			s.arguments = append(s.arguments, next)
		}
		args := s.arguments[base:]
		if !s.spend(callCost) {
			result = tooCostly
		}
		if result.kind != failedKind {
			result = apply(s, args)
		}
		if result.kind == failedKind && result.failure() == mismatch.failure() {
			result = at.mismatched(args, places)
		}
		clear(args)
		s.arguments = s.arguments[:base]
		return result
	}
	if len(operands) == 1 && isLiteral(operands[0]) && p.refused == nil {
		return p.fold(expr, planned)
	}
	return planned
}

func isLiteral(expr ast.Expr) bool { return expr.Kind() == ast.LiteralKind }

// fold evaluates a part that is the same for every event, such as duration('1h'), and refuses one that always fails.
func (p *planner) fold(expr ast.Expr, planned step) step {
	result := planned(&Scope{limit: CostLimit})
	if result.kind == failedKind {
		p.refuse(expr, result.failure().Error())
	}
	return constant(result)
}
