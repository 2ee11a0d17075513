package datafile

import (
	"bufio"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// WrittenSchema returns the schema that NewWriter was given for an Avro file, without its docs. It is for lakemill's own
// files whose schema the table may have forgotten. It reads no rows.
func WrittenSchema(file *io.SectionReader) (root *schema.Field, err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	_, written, err := readAvroHeader(bufio.NewReaderSize(file, headerReadAhead))
	if err != nil {
		return nil, err
	}
	root = schema.Empty()
	root.Children = writtenFields(written)
	return root, nil
}

// writtenFields undoes avroRecord.
func writtenFields(record *avrofile.Type) (fields []*schema.Field) {
	for place, stored := range avroFields(record) {
		name, renamed := record.FieldAttributes[place]["iceberg-field-name"].(string)
		if !renamed {
			name = stored.name
		}
		fields = append(fields, writtenField(record.Children[place], name, stored.id))
	}
	return fields
}

// writtenField undoes avroOptional.
func writtenField(t *avrofile.Type, name string, id int) *schema.Field {
	f := &schema.Field{ID: id, Name: name, Required: t.Kind != avrofile.Union}
	if !f.Required {
		t = t.Children[len(t.Children)-1]
	}
	idOf := func(attribute string) int {
		id, _ := t.Attributes[attribute].(float64)
		return int(id)
	}
	switch {
	case t.Kind == avrofile.Record:
		f.Kind = schema.Struct
		f.Children = writtenFields(t)
	case t.Kind == avrofile.Array && t.Attributes["logicalType"] == "map":
		f.Kind = schema.Map
		f.Children = writtenFields(t.Children[0])
	case t.Kind == avrofile.Array:
		f.Kind = schema.List
		f.Children = []*schema.Field{writtenField(t.Children[0], "element", idOf("element-id"))}
	case t.Kind == avrofile.Map:
		f.Kind = schema.Map
		key := &schema.Field{ID: idOf("key-id"), Name: "key", Required: true, Type: schema.Type{Kind: schema.String}}
		f.Children = []*schema.Field{key, writtenField(t.Children[0], "value", idOf("value-id"))}
	default:
		f.Type = writtenPrimitive(t)
	}
	return f
}

// writtenPrimitive tells apart the types that avroStoredType takes for one.
func writtenPrimitive(t *avrofile.Type) schema.Type {
	stored := avroStoredType(t).Type
	switch {
	case t.Kind == avrofile.String:
		return schema.Type{Kind: schema.String}
	case t.Kind == avrofile.Float:
		return schema.Type{Kind: schema.Float}
	case t.Kind == avrofile.Int && stored.Kind == schema.Long:
		return schema.Type{Kind: schema.Int}
	case t.Attributes["adjust-to-utc"] == true:
		return schema.Type{Kind: schema.TimestampTz}
	case t.Attributes["logicalType"] == "uuid":
		return schema.Type{Kind: schema.UUID}
	}
	return stored
}
