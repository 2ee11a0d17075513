package scan

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Version is a table's rows at a snapshot, as they read with a schema. The zero Version has no rows.
type Version struct {
	Snapshot *catalog.Snapshot
	Columns  *schema.Field
}

// Difference is the rows by which one version of a table differs from another. Rows are equal if their JSON is, and
// each counts as often as it occurs. So a row that only moved to another file is no part of it.
//
// It holds a bit for each row of the files that differ, and reads the rows from those files when they are asked for.
type Difference struct {
	table         *catalog.Table
	left, arrived []excerpt
}

// excerpt is some rows of a data file.
type excerpt struct {
	file catalog.File
	rows Bitmap
}

// Compare finds the difference between two versions. Its turn in the workspace ends before it returns, so whoever is
// slow to take the rows holds up no other comparison.
func Compare(ctx context.Context, table *catalog.Table, before, after Version, workspace Workspace) (*Difference, error) {
	files, err := filesBetween(ctx, table, before, after)
	if err != nil {
		return nil, err
	}
	endTurn, err := workspace.awaitTurn(ctx, files)
	if err != nil {
		return nil, err
	}
	defer endTurn()
	return compareFiles(ctx, table, files, before, after, workspace.Scratch)
}

func compareFiles(ctx context.Context, table *catalog.Table, files fileDelta, before, after Version, scratch string) (*Difference, error) {
	left, err := liveRows(ctx, table, before.Columns, slices.Concat(files.thinned, files.removed, files.deletesBefore))
	if err != nil {
		return nil, err
	}
	arrived, err := liveRows(ctx, table, after.Columns, slices.Concat(files.thinned, files.added, files.deletesAfter))
	if err != nil {
		return nil, err
	}
	// Both lists start with the thinned files. A row that is live in one before and after has not changed.
	for i := range files.thinned {
		dropCommon(left[i].rows, arrived[i].rows)
	}

	d := &Difference{table: table, left: left, arrived: arrived}
	if err := d.dropCarried(ctx, before.Columns, after.Columns, scratch); err != nil {
		return nil, err
	}
	return d, nil
}

// Left calls each with the rows that only the earlier version has. root is its schema, or a selection of that.
func (d *Difference) Left(ctx context.Context, root *schema.Field, each func(row []byte) error) error {
	return eachRow(ctx, d.table, d.left, root, func(_ int64, r []byte) error { return each(r) })
}

// Arrived is Left for the later version.
func (d *Difference) Arrived(ctx context.Context, root *schema.Field, each func(row []byte) error) error {
	return eachRow(ctx, d.table, d.arrived, root, func(_ int64, r []byte) error { return each(r) })
}

// liveRows returns, for each data file among files in turn, the rows that the delete files among them do not delete.
func liveRows(ctx context.Context, table *catalog.Table, columns *schema.Field, files []catalog.File) ([]excerpt, error) {
	if len(files) == 0 {
		return nil, nil
	}
	deletes := NewDeletes(withColumns(table, columns), files)
	var live []excerpt
	for _, file := range files {
		if !file.IsData() {
			continue
		}
		gone, _, err := deletes.Gone(ctx, file)
		if err != nil {
			return nil, err
		}
		deletes.Forget(file)
		live = append(live, excerpt{file: file, rows: gone.inverse(file.Count())})
	}
	return live, nil
}

// withColumns returns the table with an earlier schema as its current one. An equality delete file from before a change
// of its key's type can only be matched by that schema.
func withColumns(table *catalog.Table, columns *schema.Field) *catalog.Table {
	if table.Columns().Covers(columns) {
		return table
	}
	const unusedSchemaID = -1
	earlier := table.Clone()
	earlier.Schemas = append(earlier.Schemas, catalog.NewSchema(schema.Stored{ID: unusedSchemaID, Root: columns}))
	earlier.CurrentSchemaID = unusedSchemaID
	return table.With(earlier)
}

// eachRow calls each with the rows of some excerpts. A row's place counts all the rows of the files before it, whether
// or not the excerpts have them.
func eachRow(ctx context.Context, table *catalog.Table, excerpts []excerpt, root *schema.Field, each func(int64, []byte) error) error {
	var firstPlace int64
	for _, e := range excerpts {
		position := int64(-1)
		take := func(r []byte) error {
			position++
			if !e.rows.Has(position) {
				return nil
			}
			return each(firstPlace+position, r)
		}
		if e.rows.Count() > 0 {
			if err := File(ctx, table, e.file, root, take); err != nil {
				return err
			}
		}
		firstPlace += e.file.Count()
	}
	return nil
}

// dropCarried takes each pair of equal rows out of the two sides.
func (d *Difference) dropCarried(ctx context.Context, before, after *schema.Field, scratch string) error {
	leftRows := countRows(d.left)
	arrivedRows := countRows(d.arrived)
	if leftRows == 0 || arrivedRows == 0 {
		return nil
	}
	pairs := newPairing(leftRows+arrivedRows, scratch)
	defer pairs.close()

	var text []byte
	err := eachRow(ctx, d.table, d.left, before, func(place int64, r []byte) error {
		text, _ = row.AppendJSON(text[:0], before, r, 0)
		return pairs.add(leftSide, place, text)
	})
	if err != nil {
		return err
	}
	err = eachRow(ctx, d.table, d.arrived, after, func(place int64, r []byte) error {
		text, _ = row.AppendJSON(text[:0], after, r, 0)
		return pairs.add(arrivedSide, place, text)
	})
	if err != nil {
		return err
	}
	return pairs.match(ctx, dropper(d.left), dropper(d.arrived))
}

func countRows(excerpts []excerpt) (rows int64) {
	for _, e := range excerpts {
		rows += e.rows.Count()
	}
	return rows
}

// dropper returns a function that takes the row at a place, as eachRow counts it, out of its excerpt.
func dropper(excerpts []excerpt) func(place int64) {
	// ends has the place after each excerpt's last row.
	ends := make([]int64, len(excerpts))
	var end int64
	for i, e := range excerpts {
		end += e.file.Count()
		ends[i] = end
	}
	return func(place int64) {
		i, _ := slices.BinarySearch(ends, place+1)
		firstPlace := ends[i] - excerpts[i].file.Count()
		excerpts[i].rows.drop(place - firstPlace)
	}
}
