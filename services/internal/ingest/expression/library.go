package expression

import (
	"slices"
	"strings"
	"time"

	"cel.dev/cel-go/common/ast"
	"cel.dev/cel-go/common/functions"
	"cel.dev/cel-go/common/types"
	"cel.dev/cel-go/common/types/ref"
	"cel.dev/cel-go/common/types/traits"
)

// library makes a function that calls cel-go's of this name, which picks its overload by the arguments' types.
func (p *planner) library(call ast.Expr, name string, at *place) function {
	bindings, err := p.env.Functions()[name].Bindings()
	found := slices.IndexFunc(bindings, func(binding *functions.Overload) bool { return binding.Operator == name })
	if err != nil || found < 0 {
		p.refuse(call, name+" is not offered")
		return nil
	}
	binding := bindings[found]
	return func(s *Scope, args []value) value {
		if !s.spend(libraryCost + surcharge(name, args)) {
			return tooCostly
		}
		before := s.Work
		boxed := make([]ref.Val, len(args))
		for i, arg := range args {
			boxed[i] = s.box(arg)
		}
		if !s.spend(passes(name, args) * int(s.Work-before)) {
			return tooCostly
		}
		if slices.ContainsFunc(boxed, types.IsError) {
			return mismatch
		}
		result := invoke(binding, boxed)
		if problem, ok := result.(*types.Err); ok {
			return reword(problem, name, at)
		}
		return unbox(result)
	}
}

func invoke(binding *functions.Overload, args []ref.Val) (result ref.Val) {
	// Some of cel-go's functions assert the types of their arguments, and count on its interpreter to recover.
	defer func() {
		if recover() != nil {
			result = types.NewErr(noOverload)
		}
	}()
	switch {
	case binding.OperandTrait != 0 && !args[0].Type().HasTrait(binding.OperandTrait):
		return types.NewErr(noOverload)
	case len(args) == 1 && binding.Unary != nil:
		return binding.Unary(args[0])
	case len(args) == 2 && binding.Binary != nil:
		return binding.Binary(args[0], args[1])
	}
	return binding.Function(args...)
}

const noOverload = "no such overload"

// reword replaces an error of cel-go's, which may quote a value, by words of our own.
func reword(problem *types.Err, function string, at *place) value {
	text := problem.Error()
	switch {
	case strings.HasPrefix(text, noOverload):
		return mismatch
	case text == "division by zero", text == "modulus by zero":
		return at.fail("divides by zero")
	case strings.HasSuffix(text, " overflow") && !strings.ContainsAny(text, `'":`):
		return at.fail("is out of range")
	}
	switch function {
	case "int", "uint", "double", "bool", "string", "timestamp", "duration":
		return at.fail("was given a value that is no " + function)
	case "charAt", "substring", "slice", "indexOf", "lastIndexOf":
		return at.fail("was given a position that is out of range")
	case "join":
		return at.fail("needs a list of strings")
	case sortByKeys:
		return at.fail("needs values of one type that has an order")
	case "base64.decode", "base64.decodeUrl":
		return at.fail("was given text that is not base64")
	}
	return at.fail("was given a value that it cannot take")
}

// box copies a value into cel-go's form. It gives an error past the cost limit, and for a string that is not Unicode.
func (s *Scope) box(v value) ref.Val {
	if !s.spend(2 + len(v.text)/bytesMade) {
		return types.NewErr(noOverload)
	}
	switch v.kind {
	case nullKind:
		return types.NullValue
	case boolKind:
		return types.Bool(v.isTrue())
	case intKind:
		return types.Int(v.int())
	case uintKind:
		return types.Uint(v.bits)
	case doubleKind:
		return types.Double(v.double())
	case stringKind:
		return types.String(v.text)
	case bytesKind:
		return types.Bytes(slices.Clone(v.text))
	case timestampKind:
		return types.Timestamp{Time: v.instant()}
	case durationKind:
		return types.Duration{Duration: time.Duration(v.bits)}
	case typeKind:
		return types.NewObjectType(v.held.(string))
	case optionalKind:
		if inner, ok := v.inner(); ok {
			return types.OptionalOf(s.box(inner))
		}
		return types.OptionalNone
	case listKind:
		var elements []ref.Val
		s.each(v, func(element value) bool {
			elements = append(elements, s.box(element))
			return s.spend(elementCost)
		})
		return types.NewRefValList(types.DefaultTypeAdapter, elements)
	case mapKind:
		members := map[ref.Val]ref.Val{}
		for _, entry := range s.entries(v) {
			if !s.spend(2 * elementCost) {
				break
			}
			members[s.box(entry.key)] = s.box(entry.value)
		}
		return types.NewRefValMap(types.DefaultTypeAdapter, members)
	}
	return types.NewErr(noOverload)
}

// unbox takes a literal or a function's result from cel-go. None of those is a map.
func unbox(boxed ref.Val) value {
	switch v := boxed.(type) {
	case types.Null:
		return value{}
	case types.Bool:
		return boolValue(bool(v))
	case types.Int:
		return intValue(int64(v))
	case types.Uint:
		return uintValue(uint64(v))
	case types.Double:
		return doubleValue(float64(v))
	case types.String:
		return stringValue([]byte(v))
	case types.Bytes:
		return value{kind: bytesKind, text: v}
	case types.Timestamp:
		return timestampValue(v.Time)
	case types.Duration:
		return durationValue(v.Duration)
	case ref.Type:
		return value{kind: typeKind, held: v.TypeName()}
	case *types.Optional:
		if v.HasValue() {
			return some(unbox(v.GetValue()))
		}
		return none
	case traits.Lister:
		elements := make([]value, v.Size().(types.Int))
		for i := range elements {
			elements[i] = unbox(v.Get(types.Int(i)))
		}
		return listValue(elements)
	}
	return mismatch
}
