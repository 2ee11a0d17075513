package datafile

import (
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// ParquetRows gives the rows of a Parquet file one at a time. It needs Close.
type ParquetRows struct {
	plan *parquetStep
	// groups are the row groups that are not open yet, and left counts the rows of the open one.
	groups []parquet.RowGroup
	left   int64
	out    []byte
}

// ReadAsStored reads any Parquet file, which need be no table's, in the shape of its own schema and with no regard
// for ids or logical types:
//
//   - A group is a struct of its children. One with no column below it is always absent.
//   - A repeated field is a list of its values.
//   - A boolean or a number is a word, and any other value is bytes.
//
// A row that is longer than mostBytes may lack some entries of its lists.
func ReadAsStored(file *parquet.File, mostBytes int) *ParquetRows {
	return &ParquetRows{plan: planAsStored(file.Root(), mostBytes), groups: file.RowGroups()}
}

// planAsStored is the step for one value of a column, even if the column is repeated.
func planAsStored(column *parquet.Column, mostBytes int) *parquetStep {
	step := &parquetStep{kind: schema.Struct, defined: column.MaxDefinitionLevel()}
	if column.Leaf() {
		// appendValue leaves any value as it is for a long.
		step.kind = schema.Long
		step.leaves = []*leafReader{{column: column.Index()}}
		return step
	}
	for index, child := range column.Columns() {
		below := planAsStored(child, mostBytes)
		if len(below.leaves) == 0 {
			continue
		}
		if child.Repeated() {
			list := &parquetStep{kind: schema.List, defined: below.defined - 1, repeat: child.MaxRepetitionLevel(), mostBytes: mostBytes}
			list.addChild(0, below)
			below = list
		}
		step.addChild(index, below)
	}
	return step
}

// Next returns a row that is valid until the next call, or io.EOF after the last. Like parquet-go itself, it may
// panic on a damaged file.
func (r *ParquetRows) Next() (_ []byte, err error) {
	defer func() {
		cause := recover()
		if failure, ok := cause.(readFailure); ok {
			err = failure.error
		} else if cause != nil {
			panic(cause)
		}
	}()
	if !r.more() {
		return nil, io.EOF
	}
	return r.assemble()
}

// more reports whether there is another row, and opens its row group.
func (r *ParquetRows) more() bool {
	const mostBuffered = 256
	for r.left <= 0 && len(r.groups) > 0 {
		r.left = r.groups[0].NumRows()
		chunks := r.groups[0].ColumnChunks()
		r.groups = r.groups[1:]
		for _, leaf := range r.plan.leaves {
			leaf.open(chunks[leaf.column].Pages(), int(min(r.left+1, mostBuffered)))
		}
	}
	return r.left > 0
}

func (r *ParquetRows) assemble() (_ []byte, err error) {
	r.left--
	r.out, err = r.plan.assemble(r.out[:0])
	return r.out, err
}

// Close gives back the pages in hand.
func (r *ParquetRows) Close() {
	for _, leaf := range r.plan.leaves {
		leaf.close()
	}
}
