package expression

import (
	"errors"
	"fmt"
	"strings"
	"sync"

	"cel.dev/cel-go/cel"
	"cel.dev/cel-go/common"
	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/ext"
)

// declarations are the variables and the standard extensions.
func declarations() []cel.EnvOption {
	return append(extensions(),
		cel.Variable("event", cel.DynType),
		cel.Variable("parent", cel.DynType),
		cel.Variable("subject", cel.StringType),
		cel.Variable("headers", cel.MapType(cel.StringType, cel.StringType)),
		cel.Variable("time", cel.TimestampType),
	)
}

func extensions() []cel.EnvOption {
	return []cel.EnvOption{
		cel.OptionalTypes(),
		ext.Strings(), ext.Lists(), ext.Math(), ext.Encoders(), ext.Bindings(),
		cel.CrossTypeNumericComparisons(true),
		cel.EnableIdentifierEscapeSyntax(),
		cel.EnableMacroCallTracking(),
		cel.ASTValidators(cel.ValidateDurationLiterals()),
	}
}

// mixedArithmetic declares arithmetic on a whole number and a double. JSON has one type of number, and a price that
// is 12 in one event is 12.5 in the next.
func mixedArithmetic() []cel.EnvOption {
	var options []cel.EnvOption
	for _, operator := range []string{operators.Add, operators.Subtract, operators.Multiply, operators.Divide} {
		options = append(options, cel.Function(operator,
			cel.Overload(operator+"int_double", []*cel.Type{cel.IntType, cel.DoubleType}, cel.DoubleType),
			cel.Overload(operator+"double_int", []*cel.Type{cel.DoubleType, cel.IntType}, cel.DoubleType)))
	}
	return options
}

var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(append(declarations(), mixedArithmetic()...)...)
})

// Compile refuses what is no expression, or can never give the wanted result. The error is one line, with the place.
func Compile(text string, want Result) (*Expression, error) {
	p, tree, err := check(text, want, environment, hint)
	if err != nil {
		return nil, err
	}
	root := p.plan(tree)
	if p.refused != nil {
		return nil, p.refused
	}
	return &Expression{
		text: text, root: root, direct: planDirect(tree), whole: p.place(tree), reads: chainsRead(tree), beginnings: beginningsOf(tree),
	}, nil
}

// check parses and checks a text, and returns its tree with a planner for it. hintFor gives the way out of a problem.
func check(text string, want Result, newEnv func() (*cel.Env, error), hintFor func(string) string) (*planner, ast.Expr, error) {
	if strings.TrimSpace(text) == "" {
		return nil, nil, errors.New("the expression is empty")
	}
	env, err := newEnv()
	if err != nil {
		return nil, nil, err
	}
	checked, issues := env.Compile(text)
	if issues.Err() != nil {
		first := issues.Errors()[0]
		problem := strings.TrimSuffix(first.Message, " (in container '')")
		return nil, nil, refusal(problem, first.Location, hintFor(problem))
	}
	tree := checked.NativeRep()
	return &planner{env: env, tree: tree, info: tree.SourceInfo()}, tree.Expr(), checkResult(checked.OutputType(), want)
}

func checkResult(gives *cel.Type, want Result) error {
	switch {
	case gives.IsExactType(cel.DynType):
		return nil
	case want == Bool && !gives.IsExactType(cel.BoolType):
		return fmt.Errorf("it gives %s, not true or false", gives)
	case want == Text && !gives.IsExactType(cel.StringType):
		return fmt.Errorf("it gives %s, not a string", gives)
	case gives.Kind() == cel.TypeKind:
		return errors.New("it gives a type, which no column can hold")
	}
	return nil
}

func refusal(problem string, at common.Location, hint string) error {
	problem = strings.Join(strings.Fields(problem), " ")
	switch {
	case at.Line() > 1:
		problem += fmt.Sprintf(", at line %d, column %d", at.Line(), at.Column()+1)
	case at.Line() == 1:
		problem += fmt.Sprintf(", at column %d", at.Column()+1)
	}
	if hint != "" {
		problem += "; " + hint
	}
	return errors.New(problem)
}

// hints pairs words of cel-go's messages with the way out. The first that matches is given.
var hints = [][2]string{
	{"'toLowerCase'", "use lowerAscii()"},
	{"'lower'", "use lowerAscii()"},
	{"'toUpperCase'", "use upperAscii()"},
	{"'upper'", "use upperAscii()"},
	{"'len'", "use size()"},
	{"'length'", "use size()"},
	{"'now'", "time is when the stream stored the message"},
	{"undeclared reference", "the variables are event, parent, subject, headers and time, so a field is event.name, and text needs quotes"},
	{"at: '=", "equality is =="},
	{"at: '\u00a0", "that is a no-break space, as pasted from a page; type it again"},
	{"at: '“", "use straight quotes"},
	{"at: '‘", "use straight quotes"},
	{"input 'and'", "use &&"},
	{"input 'AND'", "use &&"},
	{"input 'or'", "use ||"},
	{"input 'OR'", "use ||"},
	{"has() macro", "write has(event.name), or 'name' in headers"},
	{"no matching overload", "convert with string(x), int(x), double(x) or timestamp(x)"},
}

func hint(problem string) string {
	for _, pair := range hints {
		if strings.Contains(problem, pair[0]) {
			return pair[1]
		}
	}
	return ""
}

// rowHint is hint for a Condition, which has other variables.
func rowHint(problem string) string {
	found := hint(problem)
	if strings.Contains(found, "event") || strings.Contains(found, "the message") {
		return "the only variable is row, so a column is row.name, and text needs quotes"
	}
	return found
}
