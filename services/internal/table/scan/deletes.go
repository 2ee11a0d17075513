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
// bounded number of deleted keys. Only one goroutine may use it.
type Deletes struct {
	table *catalog.Table
	// data has the data files by path.
	data     map[string]catalog.File
	equality []catalog.File
	// ownPositions has the position delete files that name one data file, by that file's path. sharedPositions has the others.
	ownPositions    map[string][]catalog.File
	sharedPositions []catalog.File

	// shared has the content of the position delete files that name several data files, so that each is read once.
	// It is by the path of the delete file, and then by that of the data file.
	shared map[string]map[string][]int64
	// gone has all deleted rows of each data file that has been worked out, by path.
	gone map[string]Bitmap
	// byEquality has, likewise, the rows that equality deletes hit.
	byEquality map[string]Bitmap
	keys       keySet
}

// NewDeletes takes data files, and the delete files that may apply to them.
func NewDeletes(table *catalog.Table, files []catalog.File) *Deletes {
	d := &Deletes{
		table:        table,
		data:         map[string]catalog.File{},
		ownPositions: map[string][]catalog.File{},
		shared:       map[string]map[string][]int64{},
		gone:         map[string]Bitmap{},
		byEquality:   map[string]Bitmap{},
		keys:         keySet{limit: mostKeys},
	}
	for _, file := range files {
		switch file.ContentType() {
		case iceberg.EntryContentPosDeletes:
			if target := file.OnlyTarget(); target != "" {
				d.ownPositions[target] = append(d.ownPositions[target], file)
			} else {
				d.sharedPositions = append(d.sharedPositions, file)
			}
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
	for _, deletes := range slices.Concat(d.ownPositions[data.FilePath()], d.sharedPositions) {
		if !d.table.MayApply(deletes, data) {
			continue
		}
		own := deletes.Count()
		if deletes.OnlyTarget() == "" {
			positions, err := d.readPositions(ctx, deletes, data)
			if err != nil {
				return nil, 0, err
			}
			own = int64(len(positions))
		}
		if own > 0 {
			files = append(files, deletes)
			count += own
		}
	}
	return files, count, nil
}

// readPositions returns the rows of a data file that a position delete file deletes.
func (d *Deletes) readPositions(ctx context.Context, deletes, data catalog.File) ([]int64, error) {
	if known := d.shared[deletes.FilePath()]; known != nil {
		return known[data.FilePath()], nil
	}

	// A lookup by bytes allocates no string, and an assignment does. So the lists grow behind pointers.
	byFile := map[string]*[]int64{}
	err := EachDelete(ctx, d.table, deletes, func(path []byte, position int64) {
		positions := byFile[string(path)]
		if positions == nil {
			positions = new([]int64)
			byFile[string(path)] = positions
		}
		*positions = append(*positions, position)
	})
	if err != nil {
		return nil, err
	}

	found := map[string][]int64{}
	for path, positions := range byFile {
		found[path] = *positions
	}
	if deletes.OnlyTarget() == "" {
		d.shared[deletes.FilePath()] = found
	}
	return found[data.FilePath()], nil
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
		gone, err = d.addPositions(ctx, slices.Clone(d.byEquality[path]), data)
		if err != nil {
			return nil, false, err
		}
		d.gone[path] = gone
	}
	return gone, d.byEquality[path] != nil, nil
}

// addPositions adds to a set the rows of a data file that are deleted by position.
func (d *Deletes) addPositions(ctx context.Context, gone Bitmap, data catalog.File) (Bitmap, error) {
	files, _, err := d.Positions(ctx, data)
	if err != nil {
		return nil, err
	}
	for _, deletes := range files {
		positions, err := d.readPositions(ctx, deletes, data)
		if err != nil {
			return nil, err
		}
		for _, position := range positions {
			gone = gone.With(position, data.Count())
		}
	}
	return gone, nil
}

// FreeKeys frees the memory of the deleted keys. They are read again if another data file needs them.
func (d *Deletes) FreeKeys() { d.keys = keySet{limit: d.keys.limit} }

// File calls each with the rows of a data file that are not deleted.
func (d *Deletes) File(ctx context.Context, data catalog.File, root *schema.Field, each func(row []byte) error) error {
	return d.Rows(ctx, data, root, func(_ int64, r []byte) error { return each(r) })
}

// Rows is File with each row's position in the file.
func (d *Deletes) Rows(ctx context.Context, data catalog.File, root *schema.Field, each func(position int64, row []byte) error) error {
	gone, _, err := d.Gone(ctx, data)
	if err != nil {
		return err
	}
	// A file is read once as a rule, so its set need not stay in memory.
	delete(d.gone, data.FilePath())

	position := int64(-1)
	return File(ctx, d.table, data, root, func(r []byte) error {
		position++
		if gone.Has(position) {
			return nil
		}
		return each(position, r)
	})
}

// EachDelete calls each with the rows of a position delete file. A path is valid only during its call.
func EachDelete(ctx context.Context, table *catalog.Table, deletes catalog.File, each func(path []byte, position int64)) error {
	return File(ctx, table, deletes, datafile.PositionSchema(), func(r []byte) error {
		path, position, err := datafile.ParseDelete(r)
		if err != nil {
			return &DamageError{deletes.FilePath(), catalog.Damaged(deletes.FilePath(), err)}
		}
		each(path, position)
		return nil
	})
}
