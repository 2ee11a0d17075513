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
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// A database leaves out a large value that an update did not change. The row then takes it from the key's previous
// version, which is in the batch or in the table. deleted.go finds that version for a key that has been deleted.

// ErrNoRoom means that the unchanged values which a batch needs from the table are larger than they may be.
var ErrNoRoom = errors.New("the unchanged values are too large")

// unchangedValue names a value that a row lacks.
type unchangedValue struct {
	name string
	// column is nil if the table has none for the value. An earlier row can then only have rescued it.
	column *schema.Field
}

// unchangedOf lists the values that the batch's row with an index lacks.
func (t *Table) unchangedOf(batch *rowbuild.Batch, index int) (values []unchangedValue) {
	for _, at := range batch.Unchanged[index] {
		column := t.columns.Children[at]
		values = append(values, unchangedValue{name: column.Name, column: column})
	}
	for _, key := range batch.Columnless[index] {
		values = append(values, unchangedValue{name: key})
	}
	return values
}

// source is where an unchanged value is.
type source struct {
	unchangedValue
	// row is a row of the batch that has the value. If it is nil, the stored row of the key storedBy has it.
	row      []byte
	storedBy *slot
}

// inherit notes where a row's unchanged values are. It copies none, since one row may be updated thousands of times in
// a batch.
func (v *version) inherit(unchanged []unchangedValue, from *slot) {
	for _, value := range unchanged {
		v.lacks = append(v.lacks, from.sourceOf(value))
	}
}

// sourceOf says where the key's last version so far has a value.
func (s *slot) sourceOf(value unchangedValue) source {
	if s.version == nil {
		return source{unchangedValue: value, storedBy: s}
	}
	for _, lacking := range s.version.lacks {
		if lacking.name == value.name {
			return lacking
		}
	}
	return source{unchangedValue: value, row: s.version.row}
}

// gap is a value that a row must get from an earlier one.
type gap struct {
	version *version
	unchangedValue
}

// filler fills the gaps of one batch.
type filler struct {
	columns *schema.Field
	// rescued leads to _rescued. It is nil if the table has no such column.
	rescued schema.Path
	// room is how many more bytes may come from the table.
	room int64
	// waiting has the gaps whose values must come from the table, by the key whose stored row has them.
	waiting map[*slot][]gap
}

// fillUnchanged fills in the unchanged values of the rows that the batch keeps. Those from the table may take room bytes.
func (o *Outcome) fillUnchanged(ctx context.Context, room int64) error {
	t := o.table
	f := &filler{columns: t.columns, room: room, waiting: map[*slot][]gap{}}
	if path := t.columns.Find(schema.RescuedColumn); path != nil && path.Last().Kind == schema.String {
		f.rescued = path
	}
	for i := range o.slots {
		s := &o.slots[i]
		if s.live && s.changed || s == o.lastDeleted {
			f.takeFromBatch(s.version)
		}
	}
	if len(f.waiting) > 0 && !o.Truncated {
		if err := t.findEarlierRows(ctx, f); err != nil {
			return err
		}
	}
	for _, gaps := range f.waiting {
		o.Unavailable += int64(len(gaps))
		for _, g := range gaps {
			if err := f.markUnavailable(g); err != nil {
				return err
			}
		}
	}
	return nil
}

// takeFromBatch fills those of a row's gaps whose values are in the batch, and lets the others wait.
func (f *filler) takeFromBatch(v *version) {
	for _, from := range v.lacks {
		g := gap{v, from.unchangedValue}
		if from.row != nil {
			f.fill(g, from.row)
		} else {
			f.waiting[from.storedBy] = append(f.waiting[from.storedBy], g)
		}
	}
}

// takeStored fills the gaps that wait for a key's stored row.
func (f *filler) takeStored(key *slot, stored []byte) error {
	for _, g := range f.waiting[key] {
		size := f.fill(g, stored)
		f.room -= int64(size)
	}
	delete(f.waiting, key)
	if f.room < 0 {
		return ErrNoRoom
	}
	return nil
}

// waitingKeys returns those keys of waiting that have a row in the table, or those that have none, in order.
func (f *filler) waitingKeys(withRow bool) []*slot {
	keys := slices.SortedFunc(maps.Keys(f.waiting), func(a, b *slot) int { return bytes.Compare(a.key, b.key) })
	return slices.DeleteFunc(keys, func(s *slot) bool { return (s.stored != nil) != withRow })
}

// storedPlaceholder is what earlier releases stored for a text that they could not find.
var storedPlaceholder = row.AppendBytes(nil, []byte(debezium.Placeholder))

// fill copies a value, and what was rescued of it. It returns their size.
func (f *filler) fill(g gap, earlier []byte) (size int) {
	v := g.version
	if g.column != nil {
		path := schema.Path{g.column}
		value := row.Value(f.columns, earlier, path)
		if g.column.Kind == schema.String && !g.column.Required && bytes.Equal(value, storedPlaceholder) {
			f.setRescued(v, rowbuild.WithUnavailable(f.rescuedOf(v.row), g.name))
			return 0
		}
		v.row, _ = row.Replace(nil, f.columns, v.row, 0, path, value)
		size = len(value)
	}

	own := f.rescuedOf(v.row)
	both, found := rowbuild.CarryRescued(own, f.rescuedOf(earlier), g.name)
	if found {
		f.setRescued(v, both)
	}
	return size + len(both) - len(own)
}

// markUnavailable is for a row with no earlier version. Its column stays null, and _rescued says why.
func (f *filler) markUnavailable(g gap) error {
	if g.column != nil && g.column.Required {
		return fault.Permanentf("make the column optional",
			"an update left out the required column %s as unchanged, and the table has no row to take it from", g.name)
	}
	f.setRescued(g.version, rowbuild.WithUnavailable(f.rescuedOf(g.version.row), g.name))
	return nil
}

// rescuedOf returns the JSON in a row's _rescued, or nil.
func (f *filler) rescuedOf(r []byte) []byte {
	if f.rescued == nil {
		return nil
	}
	at := row.Seek(f.columns, r, f.rescued)
	if at < 0 {
		return nil
	}
	text, _ := row.Bytes(r, at)
	return text
}

func (f *filler) setRescued(v *version, text []byte) {
	if f.rescued != nil {
		v.row, _ = row.Replace(nil, f.columns, v.row, 0, f.rescued, row.AppendBytes(nil, text))
	}
}

// findEarlierRows gives the filler the last stored row of each key that it waits for, if there is one.
func (t *Table) findEarlierRows(ctx context.Context, f *filler) error {
	if live := f.waitingKeys(true); len(live) > 0 {
		files, err := t.filesWith(ctx, live)
		if err != nil {
			return err
		}
		if err := newSearch(t, live).takeLastVersions(ctx, files, f.takeStored); err != nil {
			return err
		}
	}
	return t.findDeletedRows(ctx, f)
}

// takeLastVersions calls found with the stored row of each key, in the batch's columns, and takes that key out of byKey.
// The files must be in the order of their commits, and of a snapshot in which each key has a row. The newest file with
// a key then has its last version, so no delete file needs to be read.
func (s *search) takeLastVersions(ctx context.Context, files []catalog.File, found func(key *slot, stored []byte) error) error {
	t := s.table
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

// filesWith returns the files that may have the rows of some keys, in the order of their commits.
func (t *Table) filesWith(ctx context.Context, keys []*slot) ([]catalog.File, error) {
	if !t.state.Located {
		return t.head.LiveFiles(ctx, t.head.Current())
	}
	var rows []locator.Row
	for _, each := range keys {
		rows = append(rows, each.storedRow)
	}
	holders, err := t.holdersOf(rows)
	var files []catalog.File
	for _, holder := range holders {
		files = append(files, holder.File)
	}
	return files, err
}
