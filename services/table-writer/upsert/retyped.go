package upsert

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// A change of type rewrites a table's rows, but not its tombstones. They are converted as they are read, so that an
// earlier delete still keeps a late event out.

// tombstoneAdder returns addTombstones, unless a column of the key tuple has changed its type.
func (t *Table) tombstoneAdder() (func(context.Context, tombstones.File) error, error) {
	former, err := commit.FormerIDs(t.head.Metadata)
	if err != nil {
		return nil, err
	}
	former = slices.DeleteFunc(former, func(f commit.FormerID) bool { return t.TupleSchema.FindID(f.Column.Last().ID) == nil })
	if len(former) == 0 {
		return t.addTombstones, nil
	}
	return func(ctx context.Context, file tombstones.File) error { return t.addConverted(ctx, file, former) }, nil
}

// addConverted is addTombstones for a file that may have some columns under their former ids. A value that does not fit
// its new type becomes null: no event has such a key, and any event beats such an ordering value.
func (t *Table) addConverted(ctx context.Context, file tombstones.File, former []commit.FormerID) error {
	stored, err := tombstones.ReadStored(ctx, t.head, file)
	if err != nil {
		return err
	}
	columns, err := t.conversionsFrom(stored.Columns, former)
	if err != nil {
		return err
	}
	var text []byte
	for _, deleted := range stored.Keys {
		tuple := []byte{row.End}
		for _, c := range columns {
			value := row.Value(stored.Columns, deleted.Row, c.from)
			if value != nil && c.fitter != nil {
				text, _ = row.AppendJSON(text[:0], c.from.Last(), value, 0)
				value = c.fitter.FitFormer(text)
			}
			tuple, _ = row.Replace(nil, t.TupleSchema, tuple, 0, c.to, value)
		}
		if err := t.addTombstone(tuple, file); err != nil {
			return err
		}
	}
	return nil
}

// conversion takes a value from a column of a tombstone file to one of the key tuple.
type conversion struct {
	from, to schema.Path
	// fitter is nil if both have the same type.
	fitter *rowbuild.Fitter
}

// conversionsFrom returns one for each column of the key tuple that a file has, under any of its ids.
func (t *Table) conversionsFrom(written *schema.Field, former []commit.FormerID) (all []conversion, err error) {
	for path := range t.TupleSchema.All() {
		c := conversion{from: findWritten(written, path.Last(), former), to: slices.Clone(path)}
		if c.from == nil || !c.to.Sortable() {
			continue
		}
		if c.from.Last().Type != c.to.Last().Type {
			c.fitter, err = rowbuild.NewFitter(t.TupleSchema, c.to, nil)
			if err != nil {
				return nil, err
			}
		}
		all = append(all, c)
	}
	return all, nil
}

// findWritten returns where a file has a column, or nil.
func findWritten(written, column *schema.Field, former []commit.FormerID) schema.Path {
	// Was is the id that the batch in hand has widened the column from.
	ids := []int{column.ID, column.Was}
	for _, f := range former {
		if slices.Contains(ids, f.Column.Last().ID) {
			ids = append(ids, f.ID)
		}
	}
	for _, id := range ids {
		if path := written.FindID(id); path != nil && id != 0 {
			return path
		}
	}
	return nil
}
