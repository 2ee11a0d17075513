package e2e

// Data files for the model test's reader and engine: Parquet through Arrow, and Avro through goavro.
// lakemill writes both formats with code of its own. Only single values and structs are handled.

import (
	"bytes"
	"encoding/json"
	"fmt"

	"github.com/apache/arrow-go/v18/parquet"
	parquetfile "github.com/apache/arrow-go/v18/parquet/file"
	parquetschema "github.com/apache/arrow-go/v18/parquet/schema"
	"github.com/apache/iceberg-go"
	"github.com/linkedin/goavro/v2"
)

// fieldValues is a row by Iceberg field id, without its nulls. A value is an int64, a float64 or a string.
type fieldValues map[int]any

func readParquetValues(data []byte) ([]fieldValues, error) {
	reader, err := parquetfile.NewParquetReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	defer reader.Close()
	var all []fieldValues
	for g := range reader.NumRowGroups() {
		group := reader.RowGroup(g)
		rows := make([]fieldValues, group.NumRows())
		for i := range rows {
			rows[i] = fieldValues{}
		}
		for c := range group.NumColumns() {
			column, err := group.Column(c)
			if err != nil {
				return nil, err
			}
			err = readParquetColumn(column, rows)
			if err != nil {
				return nil, err
			}
		}
		all = append(all, rows...)
	}
	return all, nil
}

func readParquetColumn(column parquetfile.ColumnChunkReader, rows []fieldValues) error {
	id := int(column.Descriptor().SchemaNode().FieldID())
	for _, row := range rows {
		var value any
		var err error
		switch typed := column.(type) {
		case *parquetfile.Int32ColumnChunkReader:
			value, err = nextParquetValue(typed.ReadBatch)
		case *parquetfile.Int64ColumnChunkReader:
			value, err = nextParquetValue(typed.ReadBatch)
		case *parquetfile.Float64ColumnChunkReader:
			value, err = nextParquetValue(typed.ReadBatch)
		case *parquetfile.ByteArrayColumnChunkReader:
			value, err = nextParquetValue(typed.ReadBatch)
		default:
			err = fmt.Errorf("the reader does not know the type %s of %s", column.Type(), column.Descriptor().Path())
		}
		if err != nil {
			return err
		}
		if text, isText := value.(parquet.ByteArray); isText {
			value = string(text)
		}
		if value != nil {
			row[id] = value
		}
	}
	return nil
}

// nextParquetValue returns nil for a null.
func nextParquetValue[T any](readBatch func(int64, []T, []int16, []int16) (int64, int, error)) (any, error) {
	values := make([]T, 1)
	_, count, err := readBatch(1, values, make([]int16, 1), nil)
	if err != nil || count == 0 {
		return nil, err
	}
	return values[0], nil
}

// writeParquetValues takes columns of long, double and string.
func writeParquetValues(columns []iceberg.NestedField, rows []fieldValues) ([]byte, error) {
	root, err := parquetSchemaOf(columns)
	if err != nil {
		return nil, err
	}
	var out bytes.Buffer
	writer := parquetfile.NewParquetWriter(&out, root)
	group, err := writer.AppendBufferedRowGroupChecked()
	if err != nil {
		return nil, err
	}
	for i, column := range columns {
		chunk, err := group.Column(i)
		if err != nil {
			return nil, err
		}
		for _, row := range rows {
			err = writeParquetValue(chunk, row[column.ID])
			if err != nil {
				return nil, err
			}
		}
	}
	err = writer.Close()
	return out.Bytes(), err
}

func parquetSchemaOf(columns []iceberg.NestedField) (*parquetschema.GroupNode, error) {
	var nodes parquetschema.FieldList
	for _, column := range columns {
		repetition := parquet.Repetitions.Optional
		if column.Required {
			repetition = parquet.Repetitions.Required
		}
		id := int32(column.ID)
		switch column.Type {
		case iceberg.PrimitiveTypes.Int64:
			nodes = append(nodes, parquetschema.NewInt64Node(column.Name, repetition, id))
		case iceberg.PrimitiveTypes.Float64:
			nodes = append(nodes, parquetschema.NewFloat64Node(column.Name, repetition, id))
		default:
			text := parquetschema.StringLogicalType{}
			node, err := parquetschema.NewPrimitiveNodeLogical(column.Name, repetition, text, parquet.Types.ByteArray, -1, id)
			if err != nil {
				return nil, err
			}
			nodes = append(nodes, node)
		}
	}
	return parquetschema.NewGroupNode("table", parquet.Repetitions.Required, nodes, -1)
}

func writeParquetValue(chunk parquetfile.ColumnChunkWriter, value any) (err error) {
	present := []int16{chunk.Descr().MaxDefinitionLevel()}
	switch typed := chunk.(type) {
	case *parquetfile.Int64ColumnChunkWriter:
		_, err = typed.WriteBatch([]int64{value.(int64)}, present, nil)
	case *parquetfile.Float64ColumnChunkWriter:
		_, err = typed.WriteBatch([]float64{value.(float64)}, present, nil)
	case *parquetfile.ByteArrayColumnChunkWriter:
		_, err = typed.WriteBatch([]parquet.ByteArray{parquet.ByteArray(value.(string))}, present, nil)
	}
	return err
}

func readAvroValues(data []byte) ([]fieldValues, error) {
	reader, err := goavro.NewOCFReader(bytes.NewReader(data))
	if err != nil {
		return nil, err
	}
	var recordType object
	err = json.Unmarshal(reader.MetaData()["avro.schema"], &recordType)
	if err != nil {
		return nil, err
	}
	var rows []fieldValues
	for reader.Scan() {
		record, err := reader.Read()
		if err != nil {
			return nil, err
		}
		row := fieldValues{}
		collectAvroValues(row, recordType, record.(object))
		rows = append(rows, row)
	}
	return rows, reader.Err()
}

func collectAvroValues(row fieldValues, recordType, record object) {
	for _, each := range recordType["fields"].([]any) {
		field := each.(object)
		fieldType := field["type"]
		value := record[field["name"].(string)]
		if value == nil {
			continue
		}
		// An optional field is a union with null, and goavro wraps its value in a map of one entry.
		if union, optional := fieldType.([]any); optional {
			fieldType = union[1]
			for _, wrapped := range value.(object) {
				value = wrapped
			}
		}
		if nested, isRecord := value.(object); isRecord {
			collectAvroValues(row, fieldType.(object), nested)
		} else {
			row[int(field["field-id"].(float64))] = value
		}
	}
}
