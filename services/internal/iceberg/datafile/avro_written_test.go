package datafile

import (
	"bytes"
	"fmt"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestAnAvroFileTellsTheSchemaItWasWrittenWith(t *testing.T) {
	lastID := 0
	field := func(name string, kind schema.Kind, children ...*schema.Field) *schema.Field {
		lastID++
		return &schema.Field{ID: lastID, Name: name, Required: name == "key", Type: schema.Type{Kind: kind}, Children: children}
	}
	root := schema.Empty()
	root.Children = []*schema.Field{
		field("odd name", schema.List, field("element", schema.Struct, field("key", schema.Date))),
		field("by_text", schema.Map, field("key", schema.String), field("value", schema.Long)),
		field("by_number", schema.Map, field("key", schema.Int), field("value", schema.String)),
	}
	for i, name := range []string{
		"boolean", "int", "long", "float", "double", "decimal(9,3)", "date", "time", "timestamp", "timestamptz",
		"string", "uuid", "fixed[3]", "binary",
	} {
		primitive, err := schema.ParsePrimitive(name)
		require.NoError(t, err)
		column := field(fmt.Sprint("c", i), primitive.Kind)
		column.Type = primitive
		root.Children = append(root.Children, column)
	}

	var file bytes.Buffer
	writer, err := NewWriter(Avro, &file, root)
	require.NoError(t, err)
	_, err = writer.Close()
	require.NoError(t, err)

	written, err := WrittenSchema(io.NewSectionReader(bytes.NewReader(file.Bytes()), 0, int64(file.Len())))
	require.NoError(t, err)
	require.Equal(t, root, written)
}
