package datafile

import (
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

const (
	parquetMagic = "PAR1"
	// All columns end their pages together, at this many rows or bytes of rows.
	pageRows  = 20_000
	pageBytes = 8 << 20
	// listPlaces bounds the values and nulls in one page of each column that is in a list or a map, all together. A reader
	// unpacks a page of every column at once, and the bytes of rows do not bound those: an absent value takes none.
	listPlaces = 32 << 20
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

	// pageRows and pageBytes measure the pages being filled, which end at pageLimit bytes.
	pageRows, pageBytes int
	pageLimit           int
	// aiming is set once Aim has been called, so that Size counts the dictionaries too.
	aiming    bool
	groupRows int64
	// groupSize is the compressed size of the row group's finished pages.
	groupSize int64
}

func newParquetWriter(out *countingWriter, root *schema.Field) (*parquetWriter, error) {
	w := &parquetWriter{out: out, pageLimit: pageBytes, pages: pageEncoders.Get().(*pageEncoder)}
	w.root = w.plan(root, nil, 0, 0)
	w.pages.lend(w.columns)
	w.shareListPlaces(listPlaces)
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

// shareListPlaces gives the pages of each column in a list or a map an equal part of so many places.
func (w *parquetWriter) shareListPlaces(places int) {
	inLists := slices.DeleteFunc(slices.Clone(w.columns), func(c *parquetColumn) bool { return c.maxRepeat == 0 })
	for _, column := range inLists {
		column.mostPlaces = max(places/len(inLists), 1)
	}
}

func (w *parquetWriter) Write(r []byte) error {
	w.root.addStruct(r, 0, 0)
	w.pageRows++
	// Every column takes a level or two for the row, however sparse the row is.
	w.pageBytes += len(r) + len(w.columns)
	if w.pageRows >= pageRows || w.pageBytes >= w.pageLimit {
		return w.endPages()
	}
	return nil
}

func (w *parquetWriter) endPages() error {
	if w.pageRows == 0 {
		return nil
	}
	if err := w.root.endPages(w.pages, pageLevels{}, 0); err != nil {
		return err
	}
	held := 0
	w.groupSize = 0
	for _, column := range w.columns {
		held += len(column.chunk) + column.dictionary.size()
		w.groupSize += int64(len(column.chunk))
		if w.aiming {
			w.groupSize += column.dictionarySize(w.pages)
		}
	}
	w.groupRows += int64(w.pageRows)
	w.pageRows = 0
	w.pageBytes = 0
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
	w.groupRows = 0
	w.groupSize = 0
	return w.out.err
}

func (w *parquetWriter) Aim(size int64) {
	w.pageLimit = int(min(pageBytes, max(size/3, 4<<10)))
	w.aiming = true
}

func (w *parquetWriter) Size() int64 { return w.out.count + w.groupSize }

func (w *parquetWriter) Close() (Summary, error) {
	defer w.pages.release(w.columns)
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
	footer = binary.LittleEndian.AppendUint32(footer, uint32(len(footer)))
	w.out.write(append(footer, parquetMagic...))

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
