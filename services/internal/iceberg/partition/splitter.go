package partition

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math"
	"reflect"

	"github.com/apache/arrow-go/v18/arrow/decimal128"
	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Values is a partition: each field's value by its id, and nil for null.
type Values = map[int]any

// Splitter finds the partition of rows.
type Splitter struct {
	root   *schema.Field
	fields []splitField
	key    []byte
}

// splitField remembers its last input and result, since neighbouring rows often share them.
type splitField struct {
	id        int
	path      schema.Path
	transform iceberg.Transform
	// byHour is set when all times within an hour give the same result.
	byHour bool
	// input is the last source value in the row encoding. key is its part of the partition's key, and value its result.
	input, key []byte
	value      any
}

// NewSplitter prepares to split rows of root.
func NewSplitter(spec Spec, root *schema.Field) (*Splitter, error) {
	s := &Splitter{root: root}
	for _, field := range spec.Fields {
		transform, err := iceberg.ParseTransform(field.Transform)
		path := root.FindID(field.SourceID)
		if err != nil || path == nil {
			return nil, fmt.Errorf("the partition field %s has no column or an unknown transform", field.Name)
		}
		byHour := isTime(field.Transform) && path.Last().Kind != schema.Date
		s.fields = append(s.fields, splitField{id: field.ID, path: path, transform: transform, byHour: byHour, key: []byte{0}})
	}
	return s, nil
}

// Key is equal for the rows of one partition, and valid until the next call. No key is a prefix of another, so more
// can be appended to it for sorting.
func (s *Splitter) Key(r []byte) []byte {
	s.key = s.key[:0]
	var hour [8]byte
	for i := range s.fields {
		f := &s.fields[i]
		var input []byte
		if at := row.Seek(s.root, r, f.path); at >= 0 {
			input = r[at:row.Skip(f.path.Last(), r, at)]
		}
		if f.byHour && input != nil {
			// Round the time down to its hour, also before 1970.
			const micros = 3600 * 1_000_000
			n := int64(binary.LittleEndian.Uint64(input))
			input = row.AppendWord(hour[:0], uint64(n-(n%micros+micros)%micros))
		}
		if !bytes.Equal(input, f.input) {
			f.input = append(f.input[:0], input...)
			f.apply()
		}
		s.key = append(s.key, f.key...)
	}
	return s.key
}

// Values is the partition of the row last given to Key.
func (s *Splitter) Values() Values {
	values := make(Values, len(s.fields))
	for _, f := range s.fields {
		values[f.id] = f.value
	}
	return values
}

// apply transforms the input. The key is a 0 for null, and otherwise a 1 followed by the value.
func (f *splitField) apply() {
	f.key = append(f.key[:0], 0)
	f.value = nil
	if len(f.input) == 0 {
		return
	}
	result := f.transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literal(f.path.Last().Type, f.input)})
	if result.Valid {
		encoded, _ := result.Val.MarshalBinary() // it fails only for literals that no row holds
		f.key = append(f.key[:0], 1)
		f.key = row.AppendBytes(f.key, encoded)
		f.value = result.Val.Any()
	}
}

// Apply transforms a value of a row that has the source's type, and gives the result as one of ResultType. It reports
// false if the transform is unknown, or gives null.
func (f Field) Apply(source schema.Type, value []byte) ([]byte, bool) {
	transform, err := iceberg.ParseTransform(f.Transform)
	if err != nil {
		return nil, false
	}
	result := transform.Apply(iceberg.Optional[iceberg.Literal]{Valid: true, Val: literal(source, value)})
	if !result.Valid {
		return nil, false
	}
	return AppendValue(nil, result.Val.Any()), true
}

// literal gives a value of a row in the form that iceberg-go's transforms take.
func literal(t schema.Type, input []byte) iceberg.Literal {
	if t.Kind.IsWord() {
		word, _ := row.Word(input, 0)
		switch t.Kind {
		case schema.Boolean:
			return iceberg.BoolLiteral(word != 0)
		case schema.Int:
			return iceberg.Int32Literal(word)
		case schema.Long:
			return iceberg.Int64Literal(word)
		case schema.Float:
			return iceberg.Float32Literal(math.Float64frombits(word))
		case schema.Double:
			return iceberg.Float64Literal(math.Float64frombits(word))
		case schema.Date:
			return iceberg.DateLiteral(word)
		case schema.Time:
			return iceberg.TimeLiteral(word)
		default:
			return iceberg.TimestampLiteral(word)
		}
	}

	value, _ := row.Bytes(input, 0)
	switch t.Kind {
	case schema.String:
		return iceberg.StringLiteral(value)
	case schema.UUID:
		return iceberg.UUIDLiteral(value)
	case schema.Decimal:
		high := int64(binary.BigEndian.Uint64(value))
		low := binary.BigEndian.Uint64(value[8:])
		return iceberg.DecimalLiteral{Scale: t.Scale, Val: decimal128.New(high, low)}
	case schema.Fixed:
		return iceberg.FixedLiteral(bytes.Clone(value))
	default:
		return iceberg.BinaryLiteral(bytes.Clone(value))
	}
}

// ValueOf is the reverse of AppendValue, for a value of a type.
func ValueOf(t schema.Type, value []byte) any { return literal(t, value).Any() }

// AppendValue appends a partition value, which is not nil, as a value of a row.
func AppendValue(dst []byte, value any) []byte {
	switch v := value.(type) {
	case iceberg.DecimalLiteral:
		return AppendValue(dst, iceberg.Decimal(v))
	case iceberg.Decimal:
		digits := binary.BigEndian.AppendUint64(nil, uint64(v.Val.HighBits()))
		digits = binary.BigEndian.AppendUint64(digits, v.Val.LowBits())
		return row.AppendBytes(dst, digits)
	case bool:
		if v {
			return row.AppendWord(dst, 1)
		}
		return row.AppendWord(dst, 0)
	}
	// The libraries have many named types for numbers and for bytes.
	switch v := reflect.ValueOf(value); {
	case v.CanInt():
		return row.AppendWord(dst, uint64(v.Int()))
	case v.CanFloat():
		return row.AppendWord(dst, math.Float64bits(v.Float()))
	case v.Kind() == reflect.String:
		return row.AppendBytes(dst, []byte(v.String()))
	default:
		data := make([]byte, v.Len())
		reflect.Copy(reflect.ValueOf(data), v)
		return row.AppendBytes(dst, data)
	}
}
