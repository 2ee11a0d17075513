package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// wholeFileBytes is the size up to which one request for the whole file beats one for each column.
const wholeFileBytes = 16 << 20

// readParquet calls each with the rows of a Parquet file, under the schema root.
func readParquet(in *io.SectionReader, root *schema.Field, each func([]byte) error) (err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	file, err := openParquet(in, root.MaxID()+1)
	if err != nil {
		return err
	}
	plan, err := planParquet(file.Root(), root)
	if err != nil {
		return err
	}

	rows := ParquetRows{plan: plan, groups: file.RowGroups()}
	defer rows.Close()
	for rows.more() {
		r, err := rows.assemble()
		if err != nil {
			return err
		}
		inCallback = true
		if err := each(r); err != nil {
			return err
		}
		inCallback = false
	}
	return nil
}

// openParquet reads a small file whole. The columns of a large one share about the same memory for their buffers.
func openParquet(in *io.SectionReader, columns int) (*parquet.File, error) {
	source := io.ReaderAt(in)
	buffer := max(32<<10, min(1<<20, wholeFileBytes/columns))
	if in.Size() <= wholeFileBytes {
		data := make([]byte, in.Size())
		if _, err := io.ReadFull(in, data); err != nil {
			return nil, err
		}
		source = bytes.NewReader(data)
		buffer = 4 << 10
	}
	return parquet.OpenFile(source, in.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(buffer))
}

// planParquet says how a column of the file becomes a value of the field f.
func planParquet(column *parquet.Column, f *schema.Field) (*parquetStep, error) {
	step := &parquetStep{kind: f.Kind, defined: column.MaxDefinitionLevel(), repeat: column.MaxRepetitionLevel()}
	if column.Leaf() != f.Kind.IsPrimitive() || column.Leaf() && !readable(column.Type().Kind(), f.Kind) {
		return nil, fmt.Errorf("the field %q is %s in the file and %s in the table", f.Name, column.Type(), f.TypeName())
	}
	if column.Leaf() {
		step.leaves = []*leafReader{{column: column.Index()}}
		return step, nil
	}

	written := column.Columns()
	if f.Kind != schema.Struct {
		if len(written) != 1 || len(written[0].Columns()) != len(f.Children) {
			return nil, fmt.Errorf("the field %q is not laid out as a %s", f.Name, f.TypeName())
		}
		step.repeat = written[0].MaxRepetitionLevel()
		written = written[0].Columns()
	}
	byID := make(map[int]*parquet.Column, len(written))
	for _, child := range written {
		if child.ID() == 0 {
			return nil, errors.New("its fields have no ids")
		}
		byID[child.ID()] = child
	}

	for index, child := range f.Children {
		source, ok := matching(byID, child)
		if f.Kind != schema.Struct {
			source = written[index]
			ok = true
		}
		if !ok {
			continue
		}
		below, err := planParquet(source, child)
		if err != nil {
			return nil, err
		}
		if len(below.leaves) == 0 {
			// None of the struct's fields is in the file, but whether it is null still is.
			for !source.Leaf() {
				source = source.Columns()[0]
			}
			below.leaves = []*leafReader{{column: source.Index()}}
		}
		step.addChild(index, below)
	}
	return step, nil
}

// readable reports whether values of a physical type can be read as the kind.
func readable(physical parquet.Kind, kind schema.Kind) bool {
	switch physical {
	case parquet.Boolean:
		return kind == schema.Boolean
	case parquet.Int32, parquet.Int64:
		return kind != schema.Boolean && kind.IsWord() || kind == schema.Decimal
	case parquet.Float, parquet.Double:
		return kind == schema.Float || kind == schema.Double
	case parquet.ByteArray, parquet.FixedLenByteArray:
		return !kind.IsWord()
	}
	return false
}
