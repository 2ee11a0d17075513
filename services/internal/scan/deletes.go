package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/datafile"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/schema"
)

// Deletes applies delete files to data files. It reads each delete file once, and keeps it in memory.
type Deletes struct {
	table *catalog.Table
	files []catalog.File
	// positions has, by delete file and then data file, the deleted rows.
	positions map[string]map[string][]int64
	// keys has, by delete file, the deleted values.
	keys map[string]map[string]bool
}

// NewDeletes takes the delete files among files.
func NewDeletes(table *catalog.Table, files []catalog.File) *Deletes {
	return &Deletes{
		table: table, files: slices.DeleteFunc(slices.Clone(files), catalog.File.IsData),
		positions: map[string]map[string][]int64{}, keys: map[string]map[string]bool{},
	}
}

// For returns the delete files that apply to a data file, and the rows that are deleted by position.
func (d *Deletes) For(ctx context.Context, data catalog.File) (files []catalog.File, positions []int64, err error) {
	for _, deletes := range d.files {
		if !d.table.MayApply(deletes, data) {
			continue
		}
		if deletes.ContentType() == iceberg.EntryContentPosDeletes {
			byFile, err := d.readPositions(ctx, deletes)
			if err != nil {
				return nil, nil, err
			}
			if len(byFile[data.FilePath()]) == 0 {
				continue
			}
			positions = append(positions, byFile[data.FilePath()]...)
		}
		files = append(files, deletes)
	}
	slices.Sort(positions)
	return files, slices.Compact(positions), nil
}

func (d *Deletes) readPositions(ctx context.Context, deletes catalog.File) (map[string][]int64, error) {
	if known := d.positions[deletes.FilePath()]; known != nil {
		return known, nil
	}
	byFile := map[string][]int64{}
	err := File(ctx, d.table, deletes, datafile.PositionSchema(), func(r []byte) error {
		path, position, err := datafile.ParseDelete(r)
		if err != nil {
			return &DamageError{deletes.FilePath(), catalog.Damaged(deletes.FilePath(), err)}
		}
		byFile[string(path)] = append(byFile[string(path)], position)
		return nil
	})
	if err == nil {
		d.positions[deletes.FilePath()] = byFile
	}
	return byFile, err
}

// equality is one equality delete file, ready to be asked about rows.
type equality struct {
	columns []schema.Path
	keys    map[string]bool
}

func appendKey(key []byte, root *schema.Field, columns []schema.Path, r []byte) []byte {
	for _, path := range columns {
		if at := row.Seek(root, r, path); at < 0 {
			key = append(key, 0)
		} else {
			key = append(append(key, 1), r[at:row.Skip(path.Last(), r, at)]...)
		}
	}
	return key
}

func (d *Deletes) readEquality(ctx context.Context, deletes catalog.File, root *schema.Field) (equality, error) {
	e := equality{keys: d.keys[deletes.FilePath()]}
	for _, id := range deletes.EqualityFieldIDs() {
		path := root.FindID(id)
		if path == nil {
			return e, fault.Lastingf("read the table with an engine that can", "%s deletes by the column with id %d, which the table no longer has", deletes.FilePath(), id)
		}
		e.columns = append(e.columns, path)
	}
	if e.keys != nil {
		return e, nil
	}
	e.keys = map[string]bool{}
	err := File(ctx, d.table, deletes, root, func(r []byte) error {
		e.keys[string(appendKey(nil, root, e.columns, r))] = true
		return nil
	})
	if err == nil {
		d.keys[deletes.FilePath()] = e.keys
	}
	return e, err
}

// File calls each with the rows of a data file that are not deleted.
func (d *Deletes) File(ctx context.Context, data catalog.File, root *schema.Field, each func(row []byte) error) error {
	files, positions, err := d.For(ctx, data)
	if err != nil {
		return err
	}
	if len(files) == 0 {
		return File(ctx, d.table, data, root, each)
	}
	var equalities []equality
	for _, deletes := range files {
		if deletes.ContentType() == iceberg.EntryContentEqDeletes {
			e, err := d.readEquality(ctx, deletes, root)
			if err != nil {
				return err
			}
			equalities = append(equalities, e)
		}
	}
	var key []byte
	position := int64(-1)
	return File(ctx, d.table, data, root, func(r []byte) error {
		position++
		if _, deleted := slices.BinarySearch(positions, position); deleted {
			return nil
		}
		for _, e := range equalities {
			if key = appendKey(key[:0], root, e.columns, r); e.keys[string(key)] {
				return nil
			}
		}
		return each(r)
	})
}
