package expression

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/operators"
	"cel.dev/cel-go/common/types"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// function applies a function or an operator to arguments of which none has failed. It may overwrite them.
type function func(s *Scope, args []value) value

// shortcut is a function for some arguments. For the others it reports false, and cel-go's function is called.
// One exists either for speed, or to hand on a field's own value where cel-go would make a copy.
type shortcut func(s *Scope, args []value) (value, bool)

var shortcuts = map[string]shortcut{
	operators.Less:          ordering(func(order int) bool { return order < 0 }),
	operators.LessEquals:    ordering(func(order int) bool { return order <= 0 }),
	operators.Greater:       ordering(func(order int) bool { return order > 0 }),
	operators.GreaterEquals: ordering(func(order int) bool { return order >= 0 }),
	operators.LogicalNot:    not,
	operators.In:            in,
	operators.Add:           add,
	operators.Subtract:      arithmetic(func(x, y float64) float64 { return x - y }),
	operators.Multiply:      arithmetic(func(x, y float64) float64 { return x * y }),
	operators.Divide:        arithmetic(func(x, y float64) float64 { return x / y }),

	"dyn":        func(_ *Scope, args []value) (value, bool) { return args[0], true },
	"type":       typeOf,
	"size":       size,
	"string":     toString,
	"timestamp":  toTimestamp,
	"startsWith": textTest(bytes.HasPrefix),
	"endsWith":   textTest(bytes.HasSuffix),
	"contains":   containsText,
	"lowerAscii": lowerASCII,

	"math.ceil": rounding, "math.floor": rounding, "math.round": rounding, "math.trunc": rounding,
	"math.isNaN": asDouble, "math.isInf": asDouble, "math.isFinite": asDouble,

	"optional.of": func(s *Scope, args []value) (value, bool) { return some(args[0]), s.spend(elementCost) },
	"hasValue": func(_ *Scope, args []value) (value, bool) {
		return boolValue(args[0].held != nil), args[0].kind == optionalKind
	},
	"optional.ofNonZeroValue": nonZero,
	"optional.unwrap":         unwrapAll,
	"unwrapOpt":               unwrapAll,
	"distinct":                distinct,
	"flatten":                 flatten,
}

// function finds the function of a call.
func (p *planner) function(call ast.Expr, operands []ast.Expr, at *place) function {
	name := call.AsCall().FunctionName()
	switch {
	case name == operators.Equals:
		return func(s *Scope, args []value) value { return boolValue(s.equal(args[0], args[1])) }
	case name == operators.NotEquals:
		return func(s *Scope, args []value) value { return boolValue(!s.equal(args[0], args[1])) }
	case strings.HasPrefix(name, "yaml."), name == "json.parse" && len(operands) > 1:
		p.refuse(call, "this form of "+name+" is not offered")
		return nil
	case name == "json.parse":
		return parseJSON
	case name == "json.encode":
		return encodeJSON(at)
	case name == "matches":
		return p.matcher(operands[1], at)
	case name == "value":
		return optionalValue(at)
	case name == operators.Add && operands[0].AsIdent() == "@result" && operands[1].Kind() == ast.ListKind:
		return accumulate
	case name == "sort":
		sortBy := p.rearranging(call, sortByKeys, at)
		return func(s *Scope, args []value) value { return sortBy(s, []value{args[0], args[0]}) }
	case slices.Contains([]string{"slice", "reverse", "first", "last", sortByKeys}, name):
		return p.rearranging(call, name, at)
	case name == "math.@min", name == "math.@max":
		return choosing(p.library(call, name, at))
	}
	general := p.library(call, name, at)
	quick := shortcuts[name]
	if quick == nil {
		return general
	}
	return func(s *Scope, args []value) value {
		if result, ok := quick(s, args); ok {
			return result
		}
		return general(s, args)
	}
}

func not(_ *Scope, args []value) (value, bool) {
	return boolValue(!args[0].isTrue()), args[0].kind == boolKind
}

func in(s *Scope, args []value) (value, bool) {
	switch args[1].kind {
	case listKind:
		return boolValue(s.contains(args[1], args[0])), true
	case mapKind:
		_, found := s.find(args[1], args[0])
		return boolValue(found), true
	}
	return mismatch, true
}

var addNumbers = arithmetic(func(x, y float64) float64 { return x + y })

func add(s *Scope, args []value) (value, bool) {
	a, b := &args[0], &args[1]
	switch {
	case a.kind == stringKind && b.kind == stringKind:
		if !s.spend((len(a.text) + len(b.text)) / bytesMade) {
			return tooCostly, true
		}
		start := len(s.scratch)
		s.scratch = append(s.scratch, a.text...)
		s.scratch = append(s.scratch, b.text...)
		return stringValue(s.scratch[start:]), true
	case a.kind == listKind && b.kind == listKind:
		first, second := s.elements(*a), s.elements(*b)
		if !s.spend((len(first) + len(second)) * elementCost) {
			return tooCostly, true
		}
		return listValue(slices.Concat(first, second)), true
	}
	return addNumbers(s, args)
}

// arithmetic makes an operator for numbers of which one is a double. It leaves whole numbers to cel-go, which checks
// them for overflow, and first gives an int and a uint the same type if one type holds both.
func arithmetic(apply func(x, y float64) float64) shortcut {
	return func(_ *Scope, args []value) (value, bool) {
		a, b := &args[0], &args[1]
		switch {
		case !a.kind.isNumber() || !b.kind.isNumber():
		case a.kind == doubleKind || b.kind == doubleKind:
			return doubleValue(apply(a.double(), b.double())), true
		case a.kind == b.kind:
		case a.kind == uintKind && b.int() >= 0, b.kind == uintKind && a.int() >= 0:
			*a = uintValue(a.bits)
			*b = uintValue(b.bits)
		}
		return value{}, false
	}
}

// rounding gives a whole number the type that rounding a double has, so that a column's type does not depend on the
// first event. One that a double cannot hold stays as it is.
func rounding(_ *Scope, args []value) (value, bool) {
	if args[0].kind != intKind && args[0].kind != uintKind {
		return value{}, false
	}
	if math.Abs(args[0].double()) >= 1<<53 {
		return args[0], true
	}
	return doubleValue(args[0].double()), true
}

// asDouble lets one of cel-go's functions of a double take any number.
func asDouble(_ *Scope, args []value) (value, bool) {
	if args[0].kind.isNumber() {
		args[0] = doubleValue(args[0].double())
	}
	return value{}, false
}

func typeOf(_ *Scope, args []value) (value, bool) {
	name := args[0].kind.String()
	switch args[0].kind {
	case nullKind:
		name = types.NullType.TypeName()
	case timestampKind:
		name = types.TimestampType.TypeName()
	case durationKind:
		name = types.DurationType.TypeName()
	case optionalKind:
		name = types.OptionalType.TypeName()
	case brokenKind:
		name = stringKind.String()
	}
	return value{kind: typeKind, held: name}, true
}

func size(s *Scope, args []value) (value, bool) {
	var count int
	switch args[0].kind {
	case stringKind:
		count = utf8.RuneCount(args[0].text)
		s.spend(len(args[0].text) / bytesMade)
	case listKind:
		count = args[0].length()
		s.spend(count / keysScanned)
	case mapKind:
		count = len(s.entries(args[0]))
	default:
		return value{}, false
	}
	return intValue(int64(count)), true
}

// toString gives a field's own digits for a number that its double would print otherwise.
func toString(s *Scope, args []value) (value, bool) {
	switch args[0].kind {
	case stringKind:
		return stringValue(args[0].text), true
	case doubleKind:
		if digits := digitsOf(args[0].source); digits != nil && !scalar.IsShortest(digits, 64) {
			return s.text(string(digits)), true
		}
	}
	return value{}, false
}

// toTimestamp reads a date, and a time with no zone as UTC. It leaves RFC 3339 to cel-go, which keeps nanoseconds.
func toTimestamp(s *Scope, args []value) (value, bool) {
	if args[0].kind != stringKind || !s.spend(libraryCost+len(args[0].text)/bytesMade) {
		return value{}, false
	}
	if _, err := time.Parse(time.RFC3339, string(args[0].text)); err == nil {
		return value{}, false
	}
	n, kind := scalar.ParseTimestamp(args[0].text)
	if kind == schema.Date {
		n *= scalar.MicrosPerDay
	}
	return timestampValue(time.UnixMicro(n)), kind != schema.String
}

func textTest(holds func(text, part []byte) bool) shortcut {
	return func(s *Scope, args []value) (value, bool) {
		if args[0].kind != stringKind || args[1].kind != stringKind {
			return mismatch, true
		}
		s.spend(len(args[1].text) / bytesScanned)
		return boolValue(holds(args[0].text, args[1].text)), true
	}
}

var containsPart = textTest(bytes.Contains)

func containsText(s *Scope, args []value) (value, bool) {
	s.spend(len(args[0].text) / bytesScanned)
	return containsPart(s, args)
}

func lowerASCII(s *Scope, args []value) (value, bool) {
	if args[0].kind != stringKind || !s.spend(len(args[0].text)/bytesMade) {
		return value{}, false
	}
	start := len(s.scratch)
	for _, c := range args[0].text {
		if 'A' <= c && c <= 'Z' {
			c += 'a' - 'A'
		}
		s.scratch = append(s.scratch, c)
	}
	return stringValue(s.scratch[start:]), true
}

func optionalValue(at *place) function {
	return func(_ *Scope, args []value) value {
		if args[0].kind != optionalKind {
			return mismatch
		}
		if inner, ok := args[0].inner(); ok {
			return inner
		}
		return at.absent
	}
}

func nonZero(s *Scope, args []value) (value, bool) {
	s.spend(elementCost)
	var zero bool
	switch v := args[0]; v.kind {
	case nullKind, boolKind, intKind, uintKind, durationKind:
		zero = v.bits == 0
	case doubleKind:
		zero = v.double() == 0
	case stringKind, bytesKind:
		zero = len(v.text) == 0
	case timestampKind:
		zero = v.instant().IsZero()
	case listKind, mapKind:
		count, _ := size(s, args)
		zero = count.int() == 0
	}
	if zero {
		return none, true
	}
	return some(args[0]), true
}
