package datafile

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// wholeFileBytes is the size up to which one request for the whole file beats one for each column.
const wholeFileBytes = 16 << 20

func readParquet(in *io.SectionReader, root *schema.Field, each func([]byte) error) (err error) {
	inCallback := false
	defer damaged(&err, &inCallback)
	source, buffer := io.ReaderAt(in), max(32<<10, min(1<<20, wholeFileBytes/(root.MaxID()+1)))
	if in.Size() <= wholeFileBytes {
		data := make([]byte, in.Size())
		if _, err := io.ReadFull(in, data); err != nil {
			return err
		}
		source, buffer = bytes.NewReader(data), 4<<10
	}
	file, err := parquet.OpenFile(source, in.Size(), parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(buffer))
	if err != nil {
		return err
	}
	plan, err := planParquet(file.Root(), root)
	if err != nil {
		return err
	}
	defer func() {
		for _, leaf := range plan.leaves {
			leaf.close()
		}
	}()
	var out []byte
	for _, group := range file.RowGroups() {
		chunks := group.ColumnChunks()
		for _, leaf := range plan.leaves {
			leaf.open(chunks[leaf.column].Pages(), int(min(group.NumRows()+1, 256)))
		}
		for range group.NumRows() {
			if out, err = plan.assemble(out[:0]); err != nil {
				return err
			}
			inCallback = true
			if err := each(out); err != nil {
				return err
			}
			inCallback = false
		}
	}
	return nil
}

// parquetStep says how some of a file's columns become a value of a row.
type parquetStep struct {
	kind schema.Kind
	// index is the field's place in the row's struct.
	index int
	// defined is the definition level of a value that is not null, and repeat the repetition level
	// of a list's or map's later entries.
	defined, repeat int
	children        []*parquetStep
	// leaves are the columns that are read at or below the field. Any one tells its shape.
	leaves []*leafReader
}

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
		step.repeat, written = written[0].MaxRepetitionLevel(), written[0].Columns()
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
			source, ok = written[index], true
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
		below.index = index
		step.children, step.leaves = append(step.children, below), append(step.leaves, below.leaves...)
	}
	return step, nil
}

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

// assemble appends the next value, which the caller knows is not null.
func (s *parquetStep) assemble(out []byte) (_ []byte, err error) {
	switch s.kind {
	case schema.Struct:
		if len(s.children) == 0 {
			s.skipStruct()
		}
		for _, child := range s.children {
			if child.leaves[0].peek().DefinitionLevel() < child.defined {
				child.skip()
			} else if out, err = child.assemble(row.AppendTag(out, child.index)); err != nil {
				return out, err
			}
		}
		return append(out, row.End), nil
	case schema.List, schema.Map:
		return s.assembleEntries(out)
	}
	leaf := s.leaves[0]
	out, err = appendValue(out, s.kind, leaf.peek())
	leaf.at++
	return out, err
}

func (s *parquetStep) assembleEntries(out []byte) (_ []byte, err error) {
	first, value := s.leaves[0], s.children[len(s.children)-1]
	if first.peek().DefinitionLevel() == s.defined {
		s.skip()
		return append(out, row.End), nil
	}
	for more := true; more && err == nil; more = first.more() && first.peek().RepetitionLevel() == s.repeat {
		marker := len(out)
		if out = append(out, row.Present); s.kind == schema.Map {
			if out, err = s.children[0].assemble(out); err != nil {
				break
			}
		}
		if value.leaves[0].peek().DefinitionLevel() < value.defined {
			out[marker] = row.Null
			value.skip()
		} else {
			out, err = value.assemble(out)
		}
	}
	return append(out, row.End), err
}

// skip passes over a null or an empty list, which is one level in each leaf.
func (s *parquetStep) skip() {
	for _, leaf := range s.leaves {
		leaf.peek()
		leaf.at++
	}
}

// skipStruct passes over a struct whose only leaf is there to tell that it is not null.
func (s *parquetStep) skipStruct() {
	for _, leaf := range s.leaves {
		for leaf.at++; leaf.more() && leaf.peek().RepetitionLevel() > s.repeat; {
			leaf.at++
		}
	}
}

func appendValue(out []byte, kind schema.Kind, value *parquet.Value) ([]byte, error) {
	var n int64
	switch value.Kind() {
	case parquet.ByteArray, parquet.FixedLenByteArray:
		if kind == schema.Decimal {
			wide := wideDecimal(value.ByteArray())
			return row.AppendBytes(out, wide[:]), nil
		}
		return row.AppendBytes(out, value.ByteArray()), nil
	case parquet.Double:
		return row.AppendWord(out, math.Float64bits(value.Double())), nil
	case parquet.Float:
		return row.AppendWord(out, math.Float64bits(float64(value.Float()))), nil
	case parquet.Boolean:
		if value.Boolean() {
			n = 1
		}
	case parquet.Int32:
		n = int64(value.Int32())
	default:
		n = value.Int64()
	}
	switch kind {
	case schema.Decimal:
		var wide [16]byte
		binary.BigEndian.PutUint64(wide[:], uint64(n>>63))
		binary.BigEndian.PutUint64(wide[8:], uint64(n))
		return row.AppendBytes(out, wide[:]), nil
	case schema.Float, schema.Double:
		if !ExactInDouble(n) {
			return out, ErrRounded
		}
		return row.AppendWord(out, math.Float64bits(float64(n))), nil
	}
	return row.AppendWord(out, uint64(n)), nil
}

// leafReader steps through the values of one column chunk.
type leafReader struct {
	column int
	pages  parquet.Pages
	page   parquet.Page
	reader parquet.ValueReader
	values []parquet.Value
	at     int
}

// readFailure carries an error of the file or the store up from the innermost loop.
type readFailure struct{ error }

func (l *leafReader) open(pages parquet.Pages, buffered int) {
	l.close()
	*l = leafReader{column: l.column, pages: pages, values: make([]parquet.Value, 0, buffered)}
}

func (l *leafReader) close() {
	if l.pages != nil {
		parquet.Release(l.page)
		_ = l.pages.Close()
	}
}

func (l *leafReader) peek() *parquet.Value {
	if l.at >= len(l.values) && !l.more() {
		panic(readFailure{errors.New("a column has fewer values than the file has rows")})
	}
	return &l.values[l.at]
}

func (l *leafReader) more() bool {
	for l.at >= len(l.values) {
		if l.reader == nil {
			parquet.Release(l.page)
			var err error
			if l.page, err = l.pages.ReadPage(); errors.Is(err, io.EOF) {
				return false
			} else if err != nil {
				panic(readFailure{err})
			}
			l.reader = l.page.Values()
		}
		n, err := l.reader.ReadValues(l.values[:cap(l.values)])
		l.values, l.at = l.values[:n], 0
		if errors.Is(err, io.EOF) {
			l.reader = nil
		} else if err != nil {
			panic(readFailure{err})
		}
	}
	return true
}
