package expression

import (
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// kind is a value's CEL type, or says that there is no value.
type kind uint8

const (
	nullKind kind = iota
	boolKind
	intKind
	uintKind
	doubleKind
	stringKind
	bytesKind
	timestampKind
	durationKind
	listKind
	mapKind
	optionalKind
	typeKind
	// brokenKind is a JSON string with half a surrogate pair, which can only be passed through.
	brokenKind
	failedKind
)

var kindNames = [...]string{
	"null", "bool", "int", "uint", "double", "string", "bytes", "timestamp", "duration", "list", "map", "optional",
	"type", "a string that is not Unicode", "an error",
}

func (k kind) String() string { return kindNames[k] }

func (k kind) isNumber() bool { return k == intKind || k == uintKind || k == doubleKind }

// value is a CEL value. It is valid until the evaluation's result has been used, and is never changed.
type value struct {
	kind kind
	// bits is a bool, a number or a duration.
	bits uint64
	// text is a string or bytes.
	text []byte
	// held is a time.Time, a type's name, an optional's *value, a *failure, or the content of a list or a map that is
	// on no tape: a []value, a []entry or a nats.Header.
	held any
	// source is where the value was read from, if it is a field's own value.
	source tape.Value
}

// entry is a key of a map with its value.
type entry struct{ key, value value }

func boolValue(b bool) value {
	if b {
		return value{kind: boolKind, bits: 1}
	}
	return value{kind: boolKind}
}

func intValue(n int64) value              { return value{kind: intKind, bits: uint64(n)} }
func uintValue(n uint64) value            { return value{kind: uintKind, bits: n} }
func doubleValue(n float64) value         { return value{kind: doubleKind, bits: math.Float64bits(n)} }
func stringValue(text []byte) value       { return value{kind: stringKind, text: text} }
func timestampValue(at time.Time) value   { return value{kind: timestampKind, held: at.UTC()} }
func durationValue(d time.Duration) value { return value{kind: durationKind, bits: uint64(d)} }
func listValue(elements []value) value    { return value{kind: listKind, held: elements} }
func some(v value) value                  { return value{kind: optionalKind, held: &v} }

// none is the optional with no value.
var none = value{kind: optionalKind}

func (v value) isTrue() bool       { return v.bits != 0 }
func (v value) int() int64         { return int64(v.bits) }
func (v value) instant() time.Time { return v.held.(time.Time) }
func (v value) failure() *failure  { return v.held.(*failure) }

// double is any number as the nearest double.
func (v value) double() float64 {
	switch v.kind {
	case intKind:
		return float64(v.int())
	case uintKind:
		return float64(v.bits)
	}
	return math.Float64frombits(v.bits)
}

// inner is the value of an optional, if it has one.
func (v value) inner() (value, bool) {
	inner, ok := v.held.(*value)
	if !ok {
		return value{}, false
	}
	return *inner, true
}
