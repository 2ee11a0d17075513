package debezium

import (
	"bytes"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// These bound a schema's values and keys, and the bytes of its fields' dotted names. Both leave room for several times
// the columns that a table can have.
const (
	maxSchemaTokens = 200_000
	maxSchemaNames  = 4 << 20
)

var errLargeSchema = fmt.Errorf("it is past the limit of %d keys and values, or of %d MiB of dotted names",
	maxSchemaTokens, maxSchemaNames>>20)

// connectSchema is what Kafka Connect's schema of a change event says of the row. Its zero value says nothing.
type connectSchema struct {
	text []byte
	row  *field
	// types are those of the row's columns, by dotted name.
	types map[string]schema.Pin
}

// field is a part of a Kafka Connect schema. encoding/json fills its exported fields.
type field struct {
	Field, Type, Name string
	Parameters        map[string]string
	Fields            []*field
	Items, Values     *field
	Default           json.RawMessage

	// convert is set for a logical type whose values Connect encodes as numbers or bytes.
	convert converter
	byName  map[string]*field
}

// learn reads a schema, unless it is the same as the last.
func (s *connectSchema) learn(value tape.Value) error {
	if value.Size() > maxSchemaTokens {
		return errLargeSchema
	}
	text := value.JSON()
	if bytes.Equal(text, s.text) {
		return nil
	}
	var event field
	if err := json.Unmarshal(text, &event); err != nil {
		return err
	}
	if event.nameBytes(0) > maxSchemaNames {
		return errLargeSchema
	}
	*s = connectSchema{text: slices.Clone(text), types: map[string]schema.Pin{}}
	for _, f := range event.Fields {
		if f != nil && (f.Field == "after" || f.Field == "before" && s.row == nil) {
			s.row = f
		}
	}
	isAdded := func(f *field) bool { return f != nil && (f.Field == opKey || f.Field == deletedKey) }
	if slices.ContainsFunc(event.Fields, isAdded) {
		s.row = &event
	}
	s.row.prepare("", s.types)
	return nil
}

// nameBytes adds up the dotted names of the fields in a field whose own has so many bytes.
func (f *field) nameBytes(own int) int {
	if f == nil {
		return 0
	}
	sum := f.Items.nameBytes(own)
	for _, child := range f.Fields {
		if child != nil {
			length := own + len(".") + len(child.Field)
			sum += length + child.nameBytes(length)
		}
	}
	return sum
}

// primitiveKinds makes all whole numbers longs, so that the source can widen a column.
var primitiveKinds = map[string]schema.Kind{
	"boolean": schema.Boolean, "string": schema.String, "bytes": schema.Binary,
	"int8": schema.Long, "int16": schema.Long, "int32": schema.Long, "int64": schema.Long,
	"float": schema.Double, "double": schema.Double, "float32": schema.Double, "float64": schema.Double,
}

// prepare chooses the field's type and its converter, and those of the fields in it.
func (f *field) prepare(path string, types map[string]schema.Pin) {
	if f == nil {
		return
	}
	t, known := f.singleType()
	switch {
	case f.Type == "map":
		if values, ok := f.Values.singleType(); ok {
			types[path] = schema.Pin{Type: values, Map: true}
		}
	case known:
		types[path] = schema.Pin{Type: t}
	default:
		if element, ok := f.Items.singleType(); ok {
			types[path+rowbuild.ListMark] = schema.Pin{Type: element}
		}
		f.Items.prepare(path, types)
		f.byName = map[string]*field{}
		for _, child := range f.Fields {
			if child != nil {
				f.byName[child.Field] = child
				child.prepare(strings.TrimPrefix(path+"."+child.Field, "."), types)
			}
		}
	}
}

// singleType returns the column type of a field that holds one value, and sets its converter if it needs one.
func (f *field) singleType() (schema.Type, bool) {
	if f == nil {
		return schema.Type{}, false
	}
	name := connect.ShortName(f.Name)
	if temporal, ok := connect.FindTemporal(name); ok {
		f.convert = func(value tape.Value) tape.Value { return convertTemporal(value, temporal) }
		return temporal.Column(), true
	}
	switch name {
	case "Decimal":
		scale, err := strconv.Atoi(f.Parameters["scale"])
		if err != nil {
			return schema.Type{Kind: schema.String}, true
		}
		f.convert = func(value tape.Value) tape.Value { return convertDecimal(value, int64(scale)) }
		return connect.DecimalType(f.Parameters["connect.decimal.precision"], scale), true
	case "VariableScaleDecimal":
		// Each value has a scale of its own, so only text holds them all.
		f.convert = convertVariableDecimal
		return schema.Type{Kind: schema.String}, true
	}
	kind, ok := primitiveKinds[f.Type]
	return schema.Type{Kind: kind}, ok
}

// isDefault reports whether a value is the default of one of a struct's fields.
func (f *field) isDefault(name string, value tape.Value) bool {
	return f != nil && f.byName[name] != nil && bytes.Equal(f.byName[name].Default, value.JSON())
}
