package datafile

import (
	"errors"
	"math"
	"strings"
	"time"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// Iceberg's writers store each type in one way. A file that was added to a table from elsewhere may count time in
// another unit, or have unsigned numbers, so its own annotations say what its values mean.

// storedType is the type of a single value, as a file declares it.
type storedType struct {
	schema.Type
	// unit is that of a time or a timestamp.
	unit time.Duration
	// unsigned is set for a number with no sign, and julian for Parquet's INT96 timestamp.
	unsigned, julian bool
}

var errOutOfRange = errors.New("a value is too large for its column")

func kindOnly(kind schema.Kind) storedType { return storedType{Type: schema.Type{Kind: kind}} }

func inUnit(kind schema.Kind, unit time.Duration) storedType {
	return storedType{Type: schema.Type{Kind: kind}, unit: unit}
}

func decimalOf(precision, scale int) storedType {
	return storedType{Type: schema.Type{Kind: schema.Decimal, Precision: precision, Scale: scale}}
}

func fixedOf(length int) storedType {
	return storedType{Type: schema.Type{Kind: schema.Fixed, Length: length}}
}

// parquetType takes any whole number for a long, any fraction for a double, and any timestamp for one with no zone.
func parquetType(t parquet.Type) storedType {
	var logical format.LogicalTypeValue
	if annotation := t.LogicalType(); annotation != nil {
		logical = annotation.Value
	}
	switch logical := logical.(type) {
	case *format.DateType:
		return kindOnly(schema.Date)
	case *format.TimeType:
		return inUnit(schema.Time, logical.Unit.Value.Duration())
	case *format.TimestampType:
		return inUnit(schema.Timestamp, logical.Unit.Value.Duration())
	case *format.DecimalType:
		return decimalOf(int(logical.Precision), int(logical.Scale))
	case *format.IntType:
		return storedType{Type: schema.Type{Kind: schema.Long}, unsigned: !logical.IsSigned}
	}
	switch t.Kind() {
	case parquet.Boolean:
		return kindOnly(schema.Boolean)
	case parquet.Int32, parquet.Int64:
		return kindOnly(schema.Long)
	case parquet.Int96:
		return storedType{Type: schema.Type{Kind: schema.Timestamp}, julian: true}
	case parquet.Float, parquet.Double:
		return kindOnly(schema.Double)
	case parquet.FixedLenByteArray:
		return fixedOf(t.Length())
	}
	return kindOnly(schema.Binary)
}

var avroUnits = map[string]time.Duration{"millis": time.Millisecond, "micros": time.Microsecond, "nanos": time.Nanosecond}

// avroStoredType is parquetType for Avro.
func avroStoredType(t *avrofile.Type) storedType {
	logical, _ := t.Attributes["logicalType"].(string)
	name, unit, _ := strings.Cut(strings.TrimPrefix(logical, "local-"), "-")
	switch name {
	case "date":
		return kindOnly(schema.Date)
	case "time":
		return inUnit(schema.Time, avroUnits[unit])
	case "timestamp":
		return inUnit(schema.Timestamp, avroUnits[unit])
	case "decimal":
		precision, _ := t.Attributes["precision"].(float64)
		scale, _ := t.Attributes["scale"].(float64)
		return decimalOf(int(precision), int(scale))
	}
	switch t.Kind {
	case avrofile.Boolean:
		return kindOnly(schema.Boolean)
	case avrofile.Int, avrofile.Long:
		return kindOnly(schema.Long)
	case avrofile.Float, avrofile.Double:
		return kindOnly(schema.Double)
	case avrofile.Fixed:
		return fixedOf(t.Size)
	}
	return kindOnly(schema.Binary)
}

// means reports whether the stored values are values of a column's type, and not just numbers or bytes of the same size.
func (s storedType) means(column schema.Type) bool {
	switch column.Kind {
	case schema.Int, schema.Long:
		return s.Kind == schema.Long
	case schema.Float, schema.Double:
		return s.Kind == schema.Long || s.Kind == schema.Double
	case schema.Timestamp, schema.TimestampTz:
		return s.Kind == schema.Timestamp
	case schema.String, schema.Binary:
		return s.Kind == schema.Binary
	case schema.Fixed, schema.UUID:
		return s.Kind == schema.Fixed && s.Length == column.Width()
	case schema.Decimal:
		return s.Kind == schema.Decimal && s.Scale == column.Scale && s.Precision <= column.Precision
	}
	return s.Kind == column.Kind
}

// hasOtherUnit reports whether the values are times that a column of this kind needs in another unit.
func (s storedType) hasOtherUnit(kind schema.Kind) bool {
	isTime := kind == schema.Time || kind == schema.Timestamp || kind == schema.TimestampTz
	return isTime && (s.unit == time.Millisecond || s.unit == time.Nanosecond)
}

// toMicros converts milliseconds or nanoseconds. Nanoseconds are rounded down, since Iceberg v2 has none.
func toMicros(n int64, unit time.Duration) (int64, error) {
	if unit == time.Nanosecond {
		return time.Unix(0, n).UnixMicro(), nil
	}
	if n > math.MaxInt64/1000 || n < math.MinInt64/1000 {
		return 0, errOutOfRange
	}
	return n * 1000, nil
}

// conversion returns what turns a Parquet value into the whole number that a column of this kind holds. It returns nil
// if the value is that already.
func (s storedType) conversion(kind schema.Kind) func(*parquet.Value) (int64, error) {
	switch {
	case s.julian:
		return julianMicros
	case s.unsigned:
		return func(value *parquet.Value) (int64, error) { return unsignedAs(kind, value) }
	case s.hasOtherUnit(kind):
		return func(value *parquet.Value) (int64, error) {
			if value.Kind() == parquet.Int32 {
				return toMicros(int64(value.Int32()), s.unit)
			}
			return toMicros(value.Int64(), s.unit)
		}
	}
	return nil
}

// julianMicros reads the timestamp of Hive and Spark: nanoseconds since midnight, and a Julian day.
func julianMicros(value *parquet.Value) (int64, error) {
	const julianDayOf1970 = 2_440_588
	words := value.Int96()
	seconds := (int64(words[2]) - julianDayOf1970) * 86_400
	return time.Unix(seconds, int64(words[1])<<32|int64(words[0])).UnixMicro(), nil
}

func unsignedAs(kind schema.Kind, value *parquet.Value) (int64, error) {
	n := value.Int64()
	if value.Kind() == parquet.Int32 {
		n = int64(value.Uint32())
	}
	if n < 0 || kind == schema.Int && n > math.MaxInt32 {
		return 0, errOutOfRange
	}
	return n, nil
}
