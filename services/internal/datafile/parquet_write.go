package datafile

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/schema"
)

const (
	parquetMagic = "PAR1"
	// All columns end their pages together, at this many rows or bytes of rows.
	pageRows  = 20_000
	pageBytes = 8 << 20
	// rowGroupBytes bounds what a writer holds: compressed pages and dictionaries.
	rowGroupBytes = 32 << 20
)

// parquetWriter splits rows into columns and lays out the file. The encodings, the compression and
// the footer's form come from parquet-go; its own writer would need a boxed value for every cell.
type parquetWriter struct {
	out     *countingWriter
	root    parquetField
	columns []*parquetColumn
	pages   *pageEncoder
	footer  format.FileMetaData

	pageRows, pageBytes int
	pageLimit           int
	aiming              bool
	groupRows           int64
	// groupSize is the compressed size of the row group's finished pages.
	groupSize int64
}

// parquetField is a field with its levels: defined is the definition level of a value that is not
// null, and repeat the repetition level of a list's or map's later entries.
type parquetField struct {
	kind            schema.Kind
	defined, repeat byte
	children        []parquetField
	// columns are all the leaves at or below the field, and leaf is its own if it is one.
	columns []*parquetColumn
	leaf    *parquetColumn
}

func newParquetWriter(out *countingWriter, root *schema.Field) (*parquetWriter, error) {
	w := &parquetWriter{out: out, pageLimit: pageBytes, pages: pageEncoders.Get().(*pageEncoder)}
	w.root = w.plan(root, nil, 0, 0)
	w.footer = format.FileMetaData{Version: 1, CreatedBy: "lakemill version 1.0.0 (build parquet-go)"}
	w.footer.Schema = []format.SchemaElement{{Name: "table", NumChildren: thrift.New(int32(len(root.Children)))}}
	for _, child := range root.Children {
		w.footer.Schema = appendElements(w.footer.Schema, child)
	}
	for range w.columns {
		w.footer.ColumnOrders = append(w.footer.ColumnOrders, format.ColumnOrder{Value: &format.TypeDefinedOrder{}})
	}
	out.write([]byte(parquetMagic))
	return w, out.err
}

func (w *parquetWriter) plan(f *schema.Field, path []string, defined, repeat byte) parquetField {
	field, first := parquetField{kind: f.Kind, defined: defined}, len(w.columns)
	switch f.Kind {
	case schema.Struct:
	case schema.List, schema.Map:
		path, defined, repeat = append(path, entriesName(f)), defined+1, repeat+1
		field.repeat = repeat
	default:
		field.leaf = newParquetColumn(f, slices.Clone(path), defined, repeat)
		w.columns = append(w.columns, field.leaf)
	}
	for _, child := range f.Children {
		level := defined + 1
		if child.Required {
			level = defined
		}
		field.children = append(field.children, w.plan(child, append(path, child.Name), level, repeat))
	}
	field.columns = slices.Clone(w.columns[first:])
	return field
}

func (w *parquetWriter) Write(r []byte) error {
	w.root.add(r, 0, 0)
	w.pageRows++
	// Every column takes a level or two for the row, however sparse the row is.
	w.pageBytes += len(r) + len(w.columns)
	if w.pageRows >= pageRows || w.pageBytes >= w.pageLimit {
		return w.endPages()
	}
	return nil
}

// add splits the value at r[at] into its columns, and returns the offset after it.
func (f *parquetField) add(r []byte, at int, repeat byte) int {
	switch f.kind {
	case schema.Struct:
		index, at := row.Tag(r, at)
		for i := range f.children {
			if child := &f.children[i]; i != index {
				child.addNull(f.defined, repeat)
			} else if child.leaf != nil {
				index, at = row.Tag(r, child.leaf.add(r, at, repeat))
			} else {
				index, at = row.Tag(r, child.add(r, at, repeat))
			}
		}
		return at
	case schema.List, schema.Map:
		if r[at] == row.End {
			f.addNull(f.defined, repeat)
		}
		value := &f.children[len(f.children)-1]
		for ; r[at] != row.End; repeat = f.repeat {
			marker := r[at]
			if at++; f.kind == schema.Map {
				at = f.children[0].add(r, at, repeat)
			}
			if marker == row.Null {
				value.addNull(f.defined+1, repeat)
			} else {
				at = value.add(r, at, repeat)
			}
		}
		return at + 1
	}
	return f.leaf.add(r, at, repeat)
}

func (f *parquetField) addNull(defined, repeat byte) {
	for _, column := range f.columns {
		column.addLevels(defined, repeat)
	}
}

func (w *parquetWriter) endPages() error {
	if w.pageRows == 0 {
		return nil
	}
	held := 0
	w.groupSize = 0
	for _, column := range w.columns {
		if err := column.endPage(w.pages); err != nil {
			return err
		}
		held += len(column.chunk) + column.dictionary.size()
		if w.groupSize += int64(len(column.chunk)); w.aiming {
			w.groupSize += column.dictionarySize(w.pages)
		}
	}
	w.groupRows += int64(w.pageRows)
	w.pageRows, w.pageBytes = 0, 0
	if held >= rowGroupBytes {
		return w.endRowGroup()
	}
	return nil
}

func (w *parquetWriter) endRowGroup() error {
	if w.groupRows == 0 {
		return w.out.err
	}
	group := format.RowGroup{NumRows: w.groupRows, FileOffset: w.out.count, Ordinal: int16(len(w.footer.RowGroups))}
	for _, column := range w.columns {
		chunk, err := column.endChunk(w.pages, w.out)
		if err != nil {
			return err
		}
		group.Columns = append(group.Columns, format.ColumnChunk{MetaData: chunk})
		group.TotalByteSize += chunk.TotalUncompressedSize
		group.TotalCompressedSize += chunk.TotalCompressedSize
	}
	w.footer.RowGroups = append(w.footer.RowGroups, group)
	w.footer.NumRows += w.groupRows
	w.groupRows, w.groupSize = 0, 0
	return w.out.err
}

func (w *parquetWriter) Aim(size int64) {
	w.pageLimit, w.aiming = int(min(pageBytes, max(size/3, 4<<10))), true
}

func (w *parquetWriter) Size() int64 { return w.out.count + w.groupSize }

func (w *parquetWriter) Close() (Summary, error) {
	defer pageEncoders.Put(w.pages)
	if err := w.endPages(); err != nil {
		return Summary{}, err
	}
	if err := w.endRowGroup(); err != nil {
		return Summary{}, err
	}
	footer, err := thrift.Marshal(new(thrift.CompactProtocol), &w.footer)
	if err != nil {
		return Summary{}, err
	}
	w.out.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), parquetMagic...))
	summary := Summary{Rows: w.footer.NumRows, Bytes: w.out.count, Columns: map[int]Column{}}
	for _, column := range w.columns {
		if column.maxRepeat == 0 {
			summary.Columns[column.field.ID] = column.total.column(summary.Rows)
		}
	}
	for _, group := range w.footer.RowGroups {
		summary.Splits = append(summary.Splits, group.FileOffset)
	}
	return summary, w.out.err
}
