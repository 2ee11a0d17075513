package datafile

import (
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// appendElements adds the field to a footer's flat schema, by appendix A of the Iceberg
// specification. Names keep their spelling and fields their order.
func appendElements(elements []format.SchemaElement, f *schema.Field) []format.SchemaElement {
	element := format.SchemaElement{Name: f.Name, FieldID: int32(f.ID), RepetitionType: thrift.New(format.Optional)}
	if f.Required {
		element.RepetitionType = thrift.New(format.Required)
	}
	annotate(&element, f)
	if f.Kind.IsPrimitive() {
		physical, width := physicalType(f.Type)
		element.Type = thrift.New(physical)
		if physical == format.FixedLenByteArray {
			element.TypeLength = thrift.New(int32(width))
		}
		return append(elements, element)
	}
	element.NumChildren = thrift.New(int32(len(f.Children)))
	if f.Kind != schema.Struct {
		entries := format.SchemaElement{Name: entriesName(f), RepetitionType: thrift.New(format.Repeated), NumChildren: element.NumChildren}
		element.NumChildren = thrift.New(int32(1))
		elements = append(elements, element)
		element = entries
	}
	elements = append(elements, element)
	for _, child := range f.Children {
		elements = appendElements(elements, child)
	}
	return elements
}

// entriesName names the repeated group in the middle of a list or a map.
func entriesName(f *schema.Field) string {
	if f.Kind == schema.Map {
		return "key_value"
	}
	return "list"
}

// physicalType returns how a type is stored, and the size of a plain value, or 0 if that varies.
func physicalType(t schema.Type) (format.Type, int) {
	switch {
	case t.Kind == schema.Boolean:
		return format.Boolean, 1
	case t.Kind == schema.Int, t.Kind == schema.Date, t.Kind == schema.Decimal && t.Precision <= 9:
		return format.Int32, 4
	case t.Kind == schema.Float:
		return format.Float, 4
	case t.Kind == schema.Double:
		return format.Double, 8
	case t.Kind.IsWord(), t.Kind == schema.Decimal && t.Precision <= 18:
		return format.Int64, 8
	case t.Kind == schema.String, t.Kind == schema.Binary:
		return format.ByteArray, 0
	}
	return format.FixedLenByteArray, t.Width()
}

// annotate gives an element its logical type, and the converted type that older readers go by.
func annotate(element *format.SchemaElement, f *schema.Field) {
	both := func(logical format.LogicalTypeValue, converted deprecated.ConvertedType) {
		element.LogicalType.Value = logical
		element.ConvertedType = thrift.New(converted)
	}
	micros := format.TimeUnit{Value: &format.MicroSeconds{}}
	switch f.Kind {
	case schema.String:
		both(&format.StringType{}, deprecated.UTF8)
	case schema.Date:
		both(&format.DateType{}, deprecated.Date)
	case schema.Time:
		both(&format.TimeType{Unit: micros}, deprecated.TimeMicros)
	case schema.Timestamp, schema.TimestampTz:
		both(&format.TimestampType{Unit: micros, IsAdjustedToUTC: f.Kind == schema.TimestampTz}, deprecated.TimestampMicros)
	case schema.UUID:
		element.LogicalType.Value = &format.UUIDType{}
	case schema.Decimal:
		both(&format.DecimalType{Precision: int32(f.Precision), Scale: int32(f.Scale)}, deprecated.Decimal)
		element.Precision = thrift.New(int32(f.Precision))
		element.Scale = thrift.New(int32(f.Scale))
	case schema.List:
		both(&format.ListType{}, deprecated.List)
	case schema.Map:
		both(&format.MapType{}, deprecated.Map)
	}
}
