package expression

import (
	"errors"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// cel-go's json.parse and json.encode make a double of every number. These keep its digits.

// parseJSON gives the value that a string spells, or an optional with no value if the string is not JSON.
func parseJSON(s *Scope, args []value) value {
	if args[0].kind != stringKind {
		return mismatch
	}
	text := args[0].text
	// Two bytes of text can make a token of 16 bytes.
	if !s.spend(libraryCost + 2*len(text)) {
		return tooCostly
	}
	parsed := new(tape.Tape)
	end, err := parsed.Parse(text, 0)
	if err != nil || tape.SkipSpace(text, end) < len(text) {
		return none
	}
	return some(s.read(parsed.Value(0)))
}

func encodeJSON(at *place) function {
	return func(s *Scope, args []value) value {
		text, problem := s.appendJSON(nil, args[0], at)
		if problem != nil {
			return failed(problem)
		}
		return stringValue(text)
	}
}

// appendJSON appends a value's JSON form, in which a field's own value is spelled as it came.
func (s *Scope) appendJSON(out []byte, v value, at *place) ([]byte, *failure) {
	if !s.spend(elementCost) {
		return nil, tooCostly.failure()
	}
	switch {
	case v.source.Exists():
		if !s.spend(v.source.Size() + contentSize(v.source)/bytesMade) {
			return nil, tooCostly.failure()
		}
		return v.source.AppendJSON(out), nil
	case v.kind == optionalKind:
		inner, _ := v.inner()
		return s.appendJSON(out, inner, at)
	case v.kind == listKind:
		return s.appendSequence(out, "[]", s.elements(v), at)
	case v.kind == mapKind:
		var parts []value
		for _, entry := range s.entries(v) {
			parts = append(parts, s.keyText(entry.key), entry.value)
		}
		return s.appendSequence(out, "{}", parts, at)
	}
	var alone tape.Tape
	var problem *failure
	if errors.As(writer{s, &alone, at}.write(v, 0), &problem) {
		return nil, problem
	}
	return alone.Value(0).AppendJSON(out), nil
}

// appendSequence appends an array's elements, or an object's keys and values in turn, between its brackets.
func (s *Scope) appendSequence(out []byte, brackets string, parts []value, at *place) ([]byte, *failure) {
	out = append(out, brackets[0])
	for i, part := range parts {
		switch {
		case brackets == "{}" && i%2 == 1:
			out = append(out, ':')
		case i > 0:
			out = append(out, ',')
		}
		var problem *failure
		out, problem = s.appendJSON(out, part, at)
		if problem != nil {
			return nil, problem
		}
	}
	return append(out, brackets[1]), nil
}
