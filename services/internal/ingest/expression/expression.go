// Package expression evaluates CEL over an event, or a table's row, on a tape.
//
// cel-go parses and checks an expression, and has most of its functions. The walk over the checked tree is this
// package's, because of four promises that cel-go's interpreter cannot keep:
//
//   - A value that is only passed through stays the tokens that it was, with its digits and its type.
//   - An error names parts of the expression and types, and never a value, since values may be masked.
//   - A map keeps its order, so the same event always gives the same result.
//   - Work is charged before it is done, and the common expressions allocate nothing.
//
// A property test holds the walk equal to cel-go's. It is kinder in three ways: numbers of different types can be
// mixed in arithmetic, math's functions take whole numbers, and timestamp() takes all that a time column does. It is
// stricter in two: a macro does not go through a string, and a key of a map is a string, a whole number or a bool.
package expression

import (
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Result is what an expression must be able to give.
type Result int

// The results.
const (
	Bool Result = iota
	Text
	Any
)

// Expression is ready to be evaluated, by many goroutines at once.
type Expression struct {
	text   string
	root   step
	direct direct
	whole  *place
	reads  [][]string
	// beginnings are what Beginnings returns.
	beginnings []Beginning
}

// Scope is what an expression sees. It belongs to one goroutine, which sets its fields and uses it again.
type Scope struct {
	// Parent is the wrapper that the event was unnested from. It is the zero Value if there is none.
	Event, Parent tape.Value
	Message       *message.Message
	// Work grows with each evaluation, by about one for each 10 ns that it took. It is counted and not timed.
	Work int64

	// limit is the Work past which the running evaluation has failed.
	limit int64
	// arguments is a stack of the arguments of the calls under way, and locals one of the variables of macros.
	arguments, locals []value
	// scratch holds the text that the running evaluation has made.
	scratch []byte
	// known holds the strings that Text has returned, so that the same one is not allocated again.
	known map[string]string
}

// What a Scope keeps between evaluations is bounded by these.
const (
	keptScratch     = 64 << 10
	keptStrings     = 1024
	keptStringBytes = 256
)

// String is the expression's text.
func (e *Expression) String() string { return e.text }

// Reads lists each chain of constant field names that the expression may read, beginning with the variable, such as
// {"event", "actor", "login"}. A chain ends where the rest is not constant, and stands for all that lies below it.
func (e *Expression) Reads() [][]string { return e.reads }

// Bool evaluates an expression that must give true or false.
func (e *Expression) Bool(s *Scope) (bool, error) {
	if e.direct.test != nil {
		s.Work += 2
		if holds, decided := e.direct.test(s); decided {
			return holds, nil
		}
	}
	result := e.evaluate(s)
	if result.kind != boolKind {
		return false, e.whole.unexpected(result, "true or false")
	}
	return result.isTrue(), nil
}

// Text evaluates an expression that must give a string.
func (e *Expression) Text(s *Scope) (string, error) {
	if text, ok := e.direct.join(s); ok {
		return s.intern(text), nil
	}
	result := e.evaluate(s)
	if result.kind != stringKind {
		return "", e.whole.unexpected(result, "a string")
	}
	return s.intern(result.text), nil
}

// Append evaluates the expression and appends the result to the event's tape. It appends a null if the expression
// failed only because a field is missing or null. After an error nothing has been appended. The error is tape.ErrFull
// if the tape does not take the result.
func (e *Expression) Append(s *Scope, t *tape.Tape) (tape.Value, error) {
	if e.direct.field != nil {
		if field := e.direct.field.follow(s); field.Tape == t && field.Size() == 1 && t.Reserve(1) {
			s.Work += 2
			return t.AppendCopy(field), nil
		}
	}
	result := e.evaluate(s)
	if result.kind == failedKind {
		if result.failure().missing {
			return t.AppendNull(), nil
		}
		return tape.Value{}, result.failure()
	}
	mark := t.Mark()
	at := uint32(len(t.Tokens))
	// The result becomes a member of the event, which takes the first level.
	err := writer{s, t, e.whole}.write(result, 1)
	if err != nil {
		t.Truncate(mark)
		return tape.Value{}, err
	}
	return t.Value(at), nil
}

func (e *Expression) evaluate(s *Scope) value {
	s.limit = s.Work + CostLimit
	s.scratch = s.scratch[:0]
	result := e.root(s)
	if cap(s.scratch) > keptScratch {
		s.scratch = nil
	}
	// An operator such as || can absorb a failure, so the limit is checked again here.
	if !s.spend(1) {
		// The work that was refused is not done. To count it would use up the room of the event's whole message.
		s.Work = s.limit
		return tooCostly
	}
	return result
}

func (s *Scope) intern(text []byte) string {
	if len(text) > keptStringBytes {
		return string(text)
	}
	if known, ok := s.known[string(text)]; ok {
		return known
	}
	if s.known == nil || len(s.known) >= keptStrings {
		s.known = map[string]string{}
	}
	fresh := string(text)
	s.known[fresh] = fresh
	return fresh
}

// text makes a string value that is valid until the next evaluation.
func (s *Scope) text(content string) value {
	s.spend(len(content) / bytesMade)
	start := len(s.scratch)
	s.scratch = append(s.scratch, content...)
	return stringValue(s.scratch[start:])
}
