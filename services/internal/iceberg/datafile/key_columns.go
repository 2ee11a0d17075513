package datafile

import (
	"bufio"
	"fmt"
	"io"
	"slices"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// KeyColumns returns a schema for the single values that a file has outside lists and maps, by the file's own ids. It
// is for an equality delete file, whose columns the table may have dropped. Its types read the values of any type
// that a column can be promoted from or to. It reads no rows.
func KeyColumns(format Format, file *io.SectionReader) (root *schema.Field, err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	switch format {
	case Avro:
		_, written, err := readAvroHeader(bufio.NewReaderSize(file, headerReadAhead))
		if err != nil {
			return nil, err
		}
		return avroKeyColumns(written), nil
	case Parquet:
		opened, err := parquet.OpenFile(file, file.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err != nil {
			return nil, err
		}
		return parquetKeyColumns(opened.Root()), nil
	}
	return nil, fmt.Errorf("lakemill does not read %s files", format)
}

func parquetKeyColumns(column *parquet.Column) *schema.Field {
	field := &schema.Field{ID: column.ID(), Name: column.Name(), Type: schema.Type{Kind: schema.Struct}}
	if column.Leaf() {
		field.Type = parquetType(column.Type()).Type
	}
	for _, child := range column.Columns() {
		if !child.Repeated() {
			field.Children = append(field.Children, parquetKeyColumns(child))
		}
	}
	return field
}

func avroKeyColumns(record *avrofile.Type) *schema.Field {
	parent := schema.Empty()
	for place, stored := range avroFields(record) {
		written := record.Children[place]
		if written.Kind == avrofile.Union {
			written = written.Children[slices.IndexFunc(written.Children, func(t *avrofile.Type) bool { return t.Kind != avrofile.Null })]
		}
		field := &schema.Field{Type: avroStoredType(written).Type}
		switch written.Kind {
		case avrofile.Array, avrofile.Map:
			continue
		case avrofile.Record:
			field = avroKeyColumns(written)
		}
		field.ID = stored.id
		field.Name = stored.name
		parent.Children = append(parent.Children, field)
	}
	return parent
}
