package datafile

import (
	"bytes"
	"fmt"
	"io"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// wholeFileBytes is the size up to which one request for the whole file beats one for each column.
const wholeFileBytes = 16 << 20

// readParquet calls each with the rows of a Parquet file, under the schema root.
func readParquet(in *io.SectionReader, root *schema.Field, names naming, each func([]byte) error) (err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	file, err := openParquet(in, root.MaxID()+1)
	if err != nil {
		return err
	}
	plan, err := planParquet(file.Root(), root, names)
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

// openParquet reads a small file whole.
func openParquet(in *io.SectionReader, columns int) (*parquet.File, error) {
	if in.Size() > wholeFileBytes {
		return openParquetInParts(in, columns)
	}
	data := make([]byte, in.Size())
	if _, err := io.ReadFull(in, data); err != nil {
		return nil, err
	}
	return openBuffered(bytes.NewReader(data), in.Size(), 4<<10)
}

// openParquetInParts reads only the footer. However many the columns are, they share about the same memory for their buffers.
func openParquetInParts(in *io.SectionReader, columns int) (*parquet.File, error) {
	return openBuffered(in, in.Size(), max(32<<10, min(1<<20, wholeFileBytes/columns)))
}

func openBuffered(in io.ReaderAt, size int64, buffer int) (*parquet.File, error) {
	return parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true), parquet.ReadBufferSize(buffer))
}

// planParquet says how a column of the file becomes a value of the field f.
func planParquet(column *parquet.Column, f *schema.Field, names naming) (*parquetStep, error) {
	if column.Leaf() != f.Kind.IsPrimitive() || column.Leaf() && !fits(column.Type(), f.Type, names) {
		return nil, fmt.Errorf("the field %q is %s in the file and %s in the table", f.Name, column.Type(), f.TypeName())
	}
	if column.Repeated() && !names.isRoot {
		return nil, fmt.Errorf("the field %q is repeated in the file, and not laid out as a list or a map", f.Name)
	}
	step := &parquetStep{kind: f.Kind, defined: column.MaxDefinitionLevel(), repeat: column.MaxRepetitionLevel()}
	switch f.Kind {
	case schema.Struct:
		return step, step.planFields(column.Columns(), f, names)
	case schema.List, schema.Map:
		return step, step.planEntries(column.Columns(), f, names)
	}
	step.leaves = []*leafReader{{column: column.Index()}}
	step.convert = parquetType(column.Type()).conversion(f.Kind)
	return step, nil
}

func (s *parquetStep) planFields(written []*parquet.Column, f *schema.Field, names naming) error {
	fields := make([]storedField, len(written))
	for place, column := range written {
		fields[place] = storedField{name: column.Name(), id: column.ID()}
	}
	sources, err := names.identify(fields)
	if err != nil {
		return err
	}
	for index, child := range f.Children {
		source, ok := matching(sources, child)
		if !ok {
			continue
		}
		if err := s.planChild(index, written[source.place], child, source.names); err != nil {
			return err
		}
	}
	return nil
}

// planEntries takes a list's element, and a map's key and value, by their places.
func (s *parquetStep) planEntries(written []*parquet.Column, f *schema.Field, names naming) error {
	if len(written) != 1 || !written[0].Repeated() || len(written[0].Columns()) != len(f.Children) {
		return fmt.Errorf("the field %q is not laid out as a %s", f.Name, f.TypeName())
	}
	s.repeat = written[0].MaxRepetitionLevel()
	for index, child := range f.Children {
		if err := s.planChild(index, written[0].Columns()[index], child, names.entry(child)); err != nil {
			return err
		}
	}
	return nil
}

func (s *parquetStep) planChild(index int, column *parquet.Column, child *schema.Field, names naming) error {
	below, err := planParquet(column, child, names)
	if err != nil {
		return err
	}
	if len(below.leaves) == 0 {
		// None of the struct's fields is in the file, but whether it is null still is.
		for !column.Leaf() {
			column = column.Columns()[0]
		}
		below.leaves = []*leafReader{{column: column.Index()}}
	}
	s.addChild(index, below)
	return nil
}

// fits reports whether a column of single values in the file can be read as the type.
func fits(written parquet.Type, t schema.Type, names naming) bool {
	return readable(written.Kind(), t.Kind) && (!names.byName || parquetType(written).means(t))
}

// readable reports whether values of a physical type can be read as the kind.
func readable(physical parquet.Kind, kind schema.Kind) bool {
	switch physical {
	case parquet.Boolean:
		return kind == schema.Boolean
	case parquet.Int32, parquet.Int64:
		return kind != schema.Boolean && kind.IsWord() || kind == schema.Decimal
	case parquet.Int96:
		return kind == schema.Timestamp || kind == schema.TimestampTz
	case parquet.Float, parquet.Double:
		return kind == schema.Float || kind == schema.Double
	case parquet.ByteArray, parquet.FixedLenByteArray:
		return !kind.IsWord()
	}
	return false
}
