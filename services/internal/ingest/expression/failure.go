package expression

import (
	"fmt"
	"slices"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common/ast"
)

// failure is why an expression has no value. It is made only of the expression's own text, the names of types, and
// this package's words. Nothing that an event, a header or a subject holds may get into it.
type failure struct {
	at      *place
	problem string
	// missing is set if the cause is a field that is missing or null.
	missing bool
}

func (f *failure) Error() string {
	if f.at == nil {
		return f.problem
	}
	return f.at.text() + " " + f.problem
}

func failed(f *failure) value { return value{kind: failedKind, held: f} }

var tooCostly = failed(&failure{problem: fmt.Sprintf("the expression takes more than its limit of %d steps", CostLimit)})

// mismatch is what a function returns for arguments of the wrong types. Its caller puts the failure into words.
var mismatch = failed(&failure{})

// worse picks the failure to report: the first, unless only the second is more than a missing field.
func worse(first, second value) value {
	if first.kind != failedKind || second.kind == failedKind && first.failure().missing && !second.failure().missing {
		return second
	}
	return first
}

// place is a part of an expression.
type place struct {
	text func() string
	// absent and null are its commonest failures, made once.
	absent, null value
}

func newPlace(expr ast.Expr, info *ast.SourceInfo) *place {
	p := &place{text: sync.OnceValue(func() string { return quote(expr, info) })}
	p.absent = failed(&failure{p, "is missing", true})
	p.null = failed(&failure{p, "is null", true})
	return p
}

// quote prints a part of an expression on one short line.
func quote(expr ast.Expr, info *ast.SourceInfo) string {
	const longest = 120
	text, err := cel.ExprToString(expr, info)
	if err != nil || strings.Contains(text, "@result") {
		return "a step of a macro"
	}
	letters := []rune(strings.Join(strings.Fields(text), " "))
	if len(letters) > longest {
		return string(letters[:longest]) + "…"
	}
	return string(letters)
}

func (p *place) fail(problem string) value { return failed(&failure{at: p, problem: problem}) }

// unexpected is the failure of a part that gave a value of the wrong type, or the failure that it gave.
func (p *place) unexpected(got value, wanted string) *failure {
	switch got.kind {
	case failedKind:
		return got.failure()
	case nullKind:
		return p.null.failure()
	}
	return &failure{at: p, problem: fmt.Sprintf("is of type %s, not %s", got.kind, wanted)}
}

// mismatched is the failure of a call whose function does not take these arguments, which stand at those places.
func (p *place) mismatched(args []value, places []*place) value {
	names := make([]string, len(args))
	for i, arg := range args {
		if arg.kind == nullKind {
			return places[i].null
		}
		names[i] = arg.kind.String()
	}
	return p.fail("does not work on " + strings.Join(names, " and ") + conversionHint(names))
}

// conversionHint says how to make values of these types go together, if there is a usual way.
func conversionHint(types []string) string {
	has := func(name string) bool { return slices.Contains(types, name) }
	switch {
	case has("string") && (has("timestamp") || has("duration")):
		return "; timestamp(x) reads a time from a string"
	case has("string") && (has("int") || has("uint") || has("double")):
		return "; convert with string(x), int(x) or double(x)"
	}
	return ""
}
