package datafile

import (
	"bufio"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// FieldIDs returns the ids of the fields that a file was written with. It reads no rows.
func FieldIDs(format Format, file *io.SectionReader) (ids map[int]bool, err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	switch format {
	case Avro:
		return avroFieldIDs(file)
	case Parquet:
		return parquetFieldIDs(file)
	}
	return nil, fmt.Errorf("lakemill does not read %s files", format)
}

func avroFieldIDs(file *io.SectionReader) (map[int]bool, error) {
	_, root, err := readAvroHeader(bufio.NewReaderSize(file, headerReadAhead))
	if err != nil {
		return nil, err
	}

	ids := map[int]bool{}
	note := func(id any) {
		if number, ok := id.(float64); ok {
			ids[int(number)] = true
		}
	}
	// A named type is shared by all that use it, so each type is visited once.
	visited := map[*avrofile.Type]bool{}
	var collect func(*avrofile.Type)
	collect = func(t *avrofile.Type) {
		if visited[t] {
			return
		}
		visited[t] = true
		for _, key := range []string{"element-id", "key-id", "value-id"} {
			note(t.Attributes[key])
		}
		for _, field := range t.FieldAttributes {
			note(field["field-id"])
		}
		for _, child := range t.Children {
			collect(child)
		}
	}
	collect(root)
	return ids, nil
}

func parquetFieldIDs(in *io.SectionReader) (map[int]bool, error) {
	file, err := parquet.OpenFile(in, in.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
	if err != nil {
		return nil, err
	}
	ids := map[int]bool{}
	var collect func(*parquet.Column)
	collect = func(column *parquet.Column) {
		for _, child := range column.Columns() {
			ids[child.ID()] = true
			collect(child)
		}
	}
	collect(file.Root())
	return ids, nil
}
