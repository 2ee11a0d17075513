package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Deletes works out which rows of some data files are deleted. It holds a bit for each row, and a
// bounded number of deleted keys.
type Deletes struct {
	table                *catalog.Table
	data                 map[string]catalog.File
	positional, equality []catalog.File
	// shared has what the position delete files that name several data files delete, by their path
	// and then that of the data file.
	shared map[string]map[string][]int64
	// gone has the result for each data file that has been worked out, and byEquality its part from keys.
	gone, byEquality map[string]Bitmap
	keys             keySet
}

// NewDeletes takes data files, and the delete files that may apply to them.
func NewDeletes(table *catalog.Table, files []catalog.File) *Deletes {
	d := &Deletes{
		table: table, data: map[string]catalog.File{}, shared: map[string]map[string][]int64{},
		gone: map[string]Bitmap{}, byEquality: map[string]Bitmap{}, keys: keySet{limit: mostKeys},
	}
	for _, file := range files {
		switch file.ContentType() {
		case iceberg.EntryContentPosDeletes:
			d.positional = append(d.positional, file)
		case iceberg.EntryContentEqDeletes:
			d.equality = append(d.equality, file)
		default:
			d.data[file.FilePath()] = file
		}
	}
	return d
}

// Equalities returns the equality delete files that may apply to a data file.
func (d *Deletes) Equalities(data catalog.File) []catalog.File {
	return slices.DeleteFunc(slices.Clone(d.equality), func(f catalog.File) bool { return !d.table.MayApply(f, data) })
}

// Positions returns the position delete files that name a data file, and how many deletes they have for it.
func (d *Deletes) Positions(ctx context.Context, data catalog.File) (files []catalog.File, count int64, err error) {
	for _, deletes := range d.positional {
		if !d.table.MayApply(deletes, data) {
			continue
		}
		own := deletes.Count()
		if deletes.OnlyTarget() == "" {
			positions, err := d.readPositions(ctx, deletes, data)
			if own = int64(len(positions)); err != nil {
				return nil, 0, err
			}
		}
		if count += own; own > 0 {
			files = append(files, deletes)
		}
	}
	return files, count, nil
}

func (d *Deletes) readPositions(ctx context.Context, deletes, data catalog.File) ([]int64, error) {
	if known := d.shared[deletes.FilePath()]; known != nil {
		return known[data.FilePath()], nil
	}
	byFile := map[string]*[]int64{}
	err := File(ctx, d.table, deletes, datafile.PositionSchema(), func(r []byte) error {
		path, position, err := datafile.ParseDelete(r)
		if err != nil {
			return &DamageError{deletes.FilePath(), catalog.Damaged(deletes.FilePath(), err)}
		}
		if byFile[string(path)] == nil {
			byFile[string(path)] = new([]int64)
		}
		*byFile[string(path)] = append(*byFile[string(path)], position)
		return nil
	})
	found := map[string][]int64{}
	for path, positions := range byFile {
		found[path] = *positions
	}
	if err == nil && deletes.OnlyTarget() == "" {
		d.shared[deletes.FilePath()] = found
	}
	return found[data.FilePath()], err
}

// Gone returns the deleted rows of a data file, and whether an equality delete hit any.
func (d *Deletes) Gone(ctx context.Context, data catalog.File) (gone Bitmap, hit bool, err error) {
	path := data.FilePath()
	if _, known := d.byEquality[path]; !known {
		if err := d.match(ctx, data); err != nil {
			return nil, false, err
		}
	}
	gone, known := d.gone[path]
	if !known {
		gone = slices.Clone(d.byEquality[path])
		files, _, err := d.Positions(ctx, data)
		for i := 0; i < len(files) && err == nil; i++ {
			var positions []int64
			positions, err = d.readPositions(ctx, files[i], data)
			for _, position := range positions {
				gone = gone.with(position, data.Count())
			}
		}
		if err != nil {
			return nil, false, err
		}
		d.gone[path] = gone
	}
	return gone, d.byEquality[path] != nil, nil
}

// FreeKeys frees the memory of the deleted keys. They are read again if another data file needs them.
func (d *Deletes) FreeKeys() { d.keys = keySet{limit: d.keys.limit} }

// File calls each with the rows of a data file that are not deleted.
func (d *Deletes) File(ctx context.Context, data catalog.File, root *schema.Field, each func(row []byte) error) error {
	gone, _, err := d.Gone(ctx, data)
	delete(d.gone, data.FilePath())
	if err != nil {
		return err
	} else if gone == nil {
		return File(ctx, d.table, data, root, each)
	}
	position := int64(-1)
	return File(ctx, d.table, data, root, func(r []byte) error {
		if position++; position < data.Count() && gone.Has(position) {
			return nil
		}
		return each(r)
	})
}
