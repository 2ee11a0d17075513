package expression

import (
	"regexp"
	"regexp/syntax"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/types"
)

// pattern is a compiled regular expression. Matching takes time in proportion to the text times its instructions.
type pattern struct {
	compiled     *regexp.Regexp
	instructions int
}

func compilePattern(text string) (pattern, error) {
	parsed, err := syntax.Parse(text, syntax.Perl)
	if err != nil {
		return pattern{}, err
	}
	program, err := syntax.Compile(parsed.Simplify())
	if err != nil {
		return pattern{}, err
	}
	compiled, err := regexp.Compile(text)
	return pattern{compiled, len(program.Inst)}, err
}

func (p pattern) match(s *Scope, args []value) value {
	if args[0].kind != stringKind {
		return mismatch
	}
	if !s.spend(elementCost + len(args[0].text)*(2+p.instructions/8)) {
		return tooCostly
	}
	return boolValue(p.compiled.Match(args[0].text))
}

// matcher makes the function matches. A pattern that is written in the expression is compiled once.
func (p *planner) matcher(written ast.Expr, at *place) function {
	if text, ok := written.AsLiteral().(types.String); ok {
		fixed, err := compilePattern(string(text))
		if err != nil {
			p.refuse(written, err.Error())
		}
		return fixed.match
	}
	// A repetition makes up to 1,000 instructions of a few bytes, and that is known only once they are made.
	const costPerByte, costPerInstruction = 1000, 30
	return func(s *Scope, args []value) value {
		if args[0].kind != stringKind || args[1].kind != stringKind {
			return mismatch
		}
		if s.Work+int64(len(args[1].text))*costPerByte > s.limit {
			return tooCostly
		}
		computed, err := compilePattern(string(args[1].text))
		s.spend(len(args[1].text)*libraryCost + computed.instructions*costPerInstruction)
		if err != nil {
			return at.fail("was given a pattern that is no regular expression")
		}
		return computed.match(s, args)
	}
}
