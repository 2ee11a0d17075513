package manifestfile

import (
	"fmt"
	"math"
	"reflect"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// fieldSummary gathers what a manifest list says of one partition field of a manifest. Readers skip manifests by it.
type fieldSummary struct {
	field           iceberg.NestedField
	hasNull, hasNaN bool
	// lower and upper are nil until there is a value that is neither null nor NaN.
	lower, upper iceberg.Literal
}

// add takes one file's value. A number may be of a narrower Go type than the field, if the file is older than a widening.
func (s *fieldSummary) add(value any) error {
	if literal, ok := value.(iceberg.Literal); ok {
		value = literal.Any()
	}
	if value == nil {
		s.hasNull = true
		return nil
	}

	var fits bool
	switch s.field.Type.(type) {
	case iceberg.Int32Type, iceberg.DateType:
		fits = addInteger[int32](s, value)
	case iceberg.Int64Type, iceberg.TimeType, iceberg.TimestampType, iceberg.TimestampTzType:
		fits = addInteger[int64](s, value)
	case iceberg.Float32Type:
		fits = addFloat[float32](s, value)
	case iceberg.Float64Type:
		fits = addFloat[float64](s, value)
	case iceberg.BooleanType:
		fits = addConverted[bool](s, value)
	case iceberg.StringType:
		fits = addConverted[string](s, value)
	case iceberg.UUIDType:
		fits = addConverted[uuid.UUID](s, value)
	case iceberg.BinaryType, iceberg.FixedType:
		fits = addBytes(s, value)
	case iceberg.DecimalType:
		fits = addConverted[iceberg.Decimal](s, value)
	}
	if !fits {
		return fmt.Errorf("%s is of type %s, and its value is a %T", s.field.Name, s.field.Type, value)
	}
	return nil
}

func addInteger[T int32 | int64](s *fieldSummary, value any) (fits bool) {
	number := reflect.ValueOf(value)
	if !number.CanInt() {
		return false
	}
	widen(s, T(number.Int()))
	return true
}

func addFloat[T float32 | float64](s *fieldSummary, value any) (fits bool) {
	number := reflect.ValueOf(value)
	if !number.CanFloat() {
		return false
	}
	if math.IsNaN(number.Float()) {
		s.hasNaN = true
	} else {
		widen(s, T(number.Float()))
	}
	return true
}

// addBytes takes a slice of bytes, or the array that a fixed value may be read as.
func addBytes(s *fieldSummary, value any) (fits bool) {
	sequence := reflect.ValueOf(value)
	if (sequence.Kind() != reflect.Slice && sequence.Kind() != reflect.Array) || sequence.Type().Elem() != reflect.TypeFor[byte]() {
		return false
	}
	copied := make([]byte, sequence.Len())
	reflect.Copy(reflect.ValueOf(copied), sequence)
	widen(s, copied)
	return true
}

// addConverted takes a value whose Go type is T, or has the same underlying type.
func addConverted[T iceberg.LiteralType](s *fieldSummary, value any) (fits bool) {
	given := reflect.ValueOf(value)
	wanted := reflect.TypeFor[T]()
	if given.Kind() != wanted.Kind() || !given.CanConvert(wanted) {
		return false
	}
	widen(s, given.Convert(wanted).Interface().(T))
	return true
}

// widen makes the bounds include a value.
func widen[T iceberg.LiteralType](s *fieldSummary, value T) {
	literal := iceberg.NewLiteral(value).(iceberg.TypedLiteral[T])
	if s.lower == nil || precedes(literal, s.lower.(iceberg.TypedLiteral[T])) {
		s.lower = literal
	}
	if s.upper == nil || precedes(s.upper.(iceberg.TypedLiteral[T]), literal) {
		s.upper = literal
	}
}

// precedes is the specification's order of bounds. It has -0 before 0, which iceberg-go takes to be equal.
func precedes[T iceberg.LiteralType](a, b iceberg.TypedLiteral[T]) bool {
	if order := a.Comparator()(a.Value(), b.Value()); order != 0 {
		return order < 0
	}
	return hasSignBit(a.Value()) && !hasSignBit(b.Value())
}

func hasSignBit(value any) bool {
	number := reflect.ValueOf(value)
	return number.CanFloat() && math.Signbit(number.Float())
}

func (s *fieldSummary) result() (summary iceberg.FieldSummary, err error) {
	summary = iceberg.FieldSummary{ContainsNull: s.hasNull, ContainsNaN: &s.hasNaN}
	if s.lower == nil {
		return summary, nil
	}
	summary.LowerBound, err = encodeBound(s.lower)
	if err != nil {
		return summary, err
	}
	summary.UpperBound, err = encodeBound(s.upper)
	return summary, err
}

// encodeBound never points to a nil slice, which would be stored as null. A reader takes a null bound to mean that all
// values are null, so for the empty string it would skip the manifest.
func encodeBound(bound iceberg.Literal) (*[]byte, error) {
	encoded, err := bound.MarshalBinary()
	return new(append([]byte{}, encoded...)), err
}
