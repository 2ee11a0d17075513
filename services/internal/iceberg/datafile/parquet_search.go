package datafile

import (
	"io"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// SearchParquet is Read for a few columns of a Parquet file that lakemill wrote. It spends requests to save bytes: it
// fetches only those columns, and only of the row groups for whose statistics mayHave is true. It returns how many rows
// the file has.
func SearchParquet(
	in *io.SectionReader, root *schema.Field, mayHave func(Summary) (bool, error), each func(position int64, row []byte) error,
) (position int64, err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	file, err := openParquetInParts(in, root.MaxID()+1)
	if err != nil {
		return 0, err
	}
	plan, err := planParquet(file.Root(), root, rootNaming(nil))
	if err != nil {
		return 0, err
	}

	rows := ParquetRows{plan: plan}
	defer rows.Close()
	for i, group := range file.RowGroups() {
		summary := Summary{Rows: group.NumRows(), Bytes: in.Size(), Columns: map[int]Column{}}
		addStatistics(summary.Columns, file.Root(), root, file.Metadata().RowGroups[i].Columns)
		wanted, err := mayHave(summary)
		if err != nil {
			return 0, err
		}
		if !wanted {
			position += group.NumRows()
			continue
		}
		for rows.groups = []parquet.RowGroup{group}; rows.more(); position++ {
			r, err := rows.assemble()
			if err != nil {
				return 0, err
			}
			inCallback = true
			if err := each(position, r); err != nil {
				return 0, err
			}
			inCallback = false
		}
	}
	return position, nil
}

// addStatistics notes what a row group's chunks say of the fields of root that are stored below a column, in no list or
// map. It takes only the types whose bounds Parquet and Iceberg encode and order alike.
func addStatistics(to map[int]Column, column *parquet.Column, root *schema.Field, chunks []format.ColumnChunk) {
	for _, child := range column.Columns() {
		path := root.FindID(child.ID())
		if path == nil || path.Repeated() {
			continue
		}
		switch path.Last().Kind {
		case schema.Struct:
			addStatistics(to, child, root, chunks)
		case schema.Int, schema.Long, schema.Date, schema.Timestamp, schema.TimestampTz, schema.String:
			stored := chunks[child.Index()].MetaData.Statistics
			// An empty bound may be one that is absent.
			if len(stored.MinValue) > 0 && len(stored.MaxValue) > 0 {
				to[child.ID()] = Column{Nulls: stored.NullCount, Lower: stored.MinValue, Upper: stored.MaxValue}
			}
		}
	}
}
