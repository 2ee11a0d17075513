package datafile

import (
	"bufio"
	"encoding/json"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"
)

// FieldIDs returns the ids of the fields that a file was written with. It reads no rows.
func FieldIDs(format Format, file *io.SectionReader) (ids map[int]bool, err error) {
	inCallback := false
	defer damaged(&err, &inCallback)
	switch format {
	case Avro:
		return avroFieldIDs(file)
	case Parquet:
		return parquetFieldIDs(file)
	}
	return nil, fmt.Errorf("lakemill does not read %s files", format)
}

func avroFieldIDs(file *io.SectionReader) (map[int]bool, error) {
	container := avroContainer{in: bufio.NewReaderSize(file, 64<<10), size: file.Size()}
	metadata, _ := container.header()
	if container.err != nil {
		return nil, container.err
	}
	var stored any
	if err := json.Unmarshal(metadata["avro.schema"], &stored); err != nil {
		return nil, fmt.Errorf("its schema is not JSON: %w", err)
	}
	root, err := parseAvro(stored, map[string]*avroNode{})
	if err != nil {
		return nil, err
	}
	ids := map[int]bool{}
	// A named type that is used many times shares its nodes, so each node is visited once.
	visited := map[*avroNode]bool{}
	var collect func(*avroNode)
	collect = func(node *avroNode) {
		for _, child := range node.children {
			if !visited[child] {
				visited[child] = true
				ids[child.id] = true
				collect(child)
			}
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
