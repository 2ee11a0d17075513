package manifestfile

import (
	"reflect"
	"slices"
	"strconv"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"
)

// In an outside catalog an engine can drop a column that an earlier partition spec has. iceberg-go then knows no type for
// that partition field, and stores its values as null. But a delete file applies to the data files with equal values, so
// deleted rows would come back, and rows of other partitions would go. Here such a field gets its type from its values.

func isUnknown(t iceberg.Type) bool {
	_, unknown := t.(iceberg.UnknownType)
	return unknown
}

// lacksType reports whether some partition field has no type, since its column is gone.
func (s Shape) lacksType() bool {
	return slices.ContainsFunc(s.partitionType().FieldList, func(field iceberg.NestedField) bool { return isUnknown(field.Type) })
}

// typedBy returns a shape whose partition fields can hold the values of these files. Its Schema has only their columns.
func (s Shape) typedBy(files []iceberg.DataFile) Shape {
	types := map[int]iceberg.Type{}
	for i, result := range s.partitionType().FieldList {
		source := s.Spec.Field(i).SourceID()
		if known, found := s.Schema.FindTypeByID(source); found {
			types[source] = known
		} else if isUnknown(result.Type) {
			types[source] = widestType(types[source], files, result.ID)
		}
	}
	var columns []iceberg.NestedField
	for id, t := range types {
		if t != nil {
			columns = append(columns, iceberg.NestedField{ID: id, Name: strconv.Itoa(id), Type: t})
		}
	}
	s.Schema = iceberg.NewSchema(s.Schema.ID, columns...)
	return s
}

// widestType returns the type that holds both the values of another, which may be nil, and those of a partition field.
// Files from before a column was promoted have values of its narrower type.
func widestType(widest iceberg.Type, files []iceberg.DataFile, fieldID int) iceberg.Type {
	for _, file := range files {
		value := file.Partition()[fieldID]
		isNarrow := widest == iceberg.PrimitiveTypes.Int32 || widest == iceberg.PrimitiveTypes.Float32
		if value != nil && (widest == nil || isNarrow) {
			widest = typeOfValue(value)
		}
	}
	return widest
}

// typeOfValue does not tell a timestamp's zone, nor a decimal's precision. Neither matters to which values are equal.
func typeOfValue(value any) iceberg.Type {
	const mostDigits = 38
	if literal, ok := value.(iceberg.Literal); ok {
		value = literal.Any()
	}
	types := iceberg.PrimitiveTypes
	switch value := value.(type) {
	case bool:
		return types.Bool
	case int32:
		return types.Int32
	case int, int64:
		return types.Int64
	case float32:
		return types.Float32
	case float64:
		return types.Float64
	case string:
		return types.String
	case iceberg.Date:
		return types.Date
	case iceberg.Time:
		return types.Time
	case iceberg.Timestamp:
		return types.TimestampTz
	case iceberg.Decimal:
		return iceberg.DecimalTypeOf(mostDigits, value.Scale)
	case uuid.UUID:
		return types.UUID
	}
	if array := reflect.ValueOf(value); array.Kind() == reflect.Array {
		return iceberg.FixedTypeOf(array.Len())
	}
	// The writer refuses a value that is not bytes either.
	return types.Binary
}
