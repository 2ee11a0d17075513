package upsert

import (
	"bytes"
	"context"
	"errors"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// A database leaves out a large value that an update did not change. The row then takes it from the key's previous
// version, which is in the batch or in the table.

// ErrNoRoom means that the unchanged values which a batch needs from the table are larger than they may be.
var ErrNoRoom = errors.New("the unchanged values are too large")

// source is where the value of an unchanged column is.
type source struct {
	// column is an index of the batch's columns.
	column int
	// row is a row of the batch that has the value. If it is nil, the stored row of the key storedBy has it.
	row      []byte
	storedBy *slot
}

// inherit notes where a row's unchanged values are. It copies none, since one row may be updated thousands of times in
// a batch.
func (v *version) inherit(unchanged []int, from *slot) {
	for _, column := range unchanged {
		v.lacks = append(v.lacks, from.sourceOf(column))
	}
}

// sourceOf says where the key's last version so far has its value of a column.
func (s *slot) sourceOf(column int) source {
	if s.version == nil {
		return source{column: column, storedBy: s}
	}
	for _, lacking := range s.version.lacks {
		if lacking.column == column {
			return lacking
		}
	}
	return source{column: column, row: s.version.row}
}

// copyColumn returns the size of the value.
func (o *Outcome) copyColumn(v *version, column int, from []byte) int {
	root := o.table.columns
	path := root.Children[column : column+1]
	value := row.Value(root, from, path)
	v.row, _ = row.Replace(nil, root, v.row, 0, path, value)
	return len(value)
}

// gap is a value that a row must get from the table.
type gap struct {
	version *version
	column  int
}

// fillUnchanged fills in the unchanged values of the rows that the batch adds. Those from the table may take room bytes.
func (o *Outcome) fillUnchanged(ctx context.Context, room int64) error {
	// waiting has the values that must come from the table, by the key whose stored row has them.
	waiting := map[*slot][]gap{}
	for i := range o.slots {
		s := &o.slots[i]
		if !s.live || !s.changed {
			continue
		}
		for _, from := range s.version.lacks {
			if from.row != nil {
				o.copyColumn(s.version, from.column, from.row)
			} else {
				waiting[from.storedBy] = append(waiting[from.storedBy], gap{s.version, from.column})
			}
		}
	}
	if len(waiting) == 0 {
		return nil
	}

	inKeyOrder := slices.SortedFunc(maps.Keys(waiting), func(a, b *slot) int { return bytes.Compare(a.key, b.key) })
	unfound := newSearch(o.table, inKeyOrder)
	fill := func(s *slot, stored []byte) error {
		for _, g := range waiting[s] {
			size := o.copyColumn(g.version, g.column, stored)
			room -= int64(size)
		}
		if room < 0 {
			return ErrNoRoom
		}
		return nil
	}
	if !o.Truncated {
		if err := unfound.takeLastVersions(ctx, fill); err != nil {
			return err
		}
	}
	for _, missing := range unfound.byKey {
		if err := o.fillMissing(waiting[missing]); err != nil {
			return err
		}
	}
	return nil
}

// takeLastVersions calls found with the stored row of each key, in the batch's columns, and takes that key out of byKey.
// It reads the newest files first. The first row that a key has there is its last version, so no delete file needs to
// be read.
func (s *search) takeLastVersions(ctx context.Context, found func(key *slot, stored []byte) error) error {
	t := s.table
	files, err := s.candidates(ctx)
	if err != nil {
		return err
	}
	toTuple := row.Project(t.columns, t.TupleSchema)
	takeRow := func(r []byte) error {
		t.valueBuffer = toTuple.Append(t.valueBuffer[:0], r)
		wanted := s.slotOf(t.valueBuffer)
		if wanted == nil {
			return nil
		}
		delete(s.byKey, string(wanted.key))
		return found(wanted, r)
	}

	for _, file := range slices.Backward(files) {
		if len(s.byKey) == 0 {
			return nil
		}
		holds, err := s.holds(ctx, file)
		if err != nil {
			return err
		}
		if !holds {
			continue
		}
		if err := scan.File(ctx, t.head, file, t.columns, takeRow); err != nil {
			return err
		}
	}
	return nil
}

// candidates returns the files to search, in the order of their commits. A located index names them, unless one of the
// keys has been deleted: a file may still store its last version.
func (s *search) candidates(ctx context.Context) ([]catalog.File, error) {
	t := s.table
	if !t.state.Located {
		return t.head.LiveFiles(ctx, t.head.Current())
	}
	var rows []locator.Row
	for _, each := range s.slots {
		if each.stored == nil {
			return t.files, nil
		}
		rows = append(rows, each.storedRow)
	}
	holders, err := t.holdersOf(rows)
	var files []catalog.File
	for _, holder := range holders {
		files = append(files, holder.File)
	}
	return files, err
}

// fillMissing is for rows with no earlier version. A text column keeps the placeholder, so that a query
// can tell the value from a null.
func (o *Outcome) fillMissing(gaps []gap) error {
	root := o.table.columns
	for _, g := range gaps {
		field := root.Children[g.column]
		switch {
		case field.Kind == schema.String:
			placeholder := row.AppendBytes(nil, []byte(debezium.Placeholder))
			g.version.row, _ = row.Replace(nil, root, g.version.row, 0, schema.Path{field}, placeholder)
		case field.Required:
			return fault.Permanentf("make the column optional",
				"an update left out the required column %s as unchanged, and the table has no row to take it from", field.Name)
		}
	}
	return nil
}
