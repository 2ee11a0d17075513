package upsert

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// A database leaves out a large value that an update did not change. The row then takes it from the key's previous
// version, which is in the batch or in the table.

// inherit fills in a row's unchanged columns from the batch, and notes those that must come from the table.
func (o *Outcome) inherit(v *version, unchanged []int, from *slot) {
	if len(unchanged) == 0 {
		return
	}
	before := from.version
	if before == nil {
		v.lacks = unchanged
		v.from = from
		return
	}
	for _, column := range unchanged {
		if slices.Contains(before.lacks, column) {
			v.lacks = append(v.lacks, column)
			v.from = before.from
		} else {
			o.copyColumn(v, column, before.row)
		}
	}
}

func (o *Outcome) copyColumn(v *version, column int, from []byte) {
	root := o.table.columns
	path := root.Children[column : column+1]
	v.row, _ = row.Replace(nil, root, v.row, 0, path, row.Value(root, from, path))
}

// fetchUnchanged fills in the values that must come from the table.
func (o *Outcome) fetchUnchanged(ctx context.Context) error {
	// waiting has the rows that lack values, by the key whose stored row has those.
	waiting := map[*slot][]*version{}
	for i := range o.slots {
		if s := &o.slots[i]; s.live && s.changed && len(s.version.lacks) > 0 {
			waiting[s.version.from] = append(waiting[s.version.from], s.version)
		}
	}
	if len(waiting) == 0 {
		return nil
	}

	inKeyOrder := slices.SortedFunc(maps.Keys(waiting), func(a, b *slot) int { return bytes.Compare(a.key, b.key) })
	unfound := newSearch(o.table, inKeyOrder)
	if !o.Truncated {
		err := unfound.takeLastVersions(ctx, func(s *slot, stored []byte) { o.fill(waiting[s], stored) })
		if err != nil {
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
func (s *search) takeLastVersions(ctx context.Context, found func(key *slot, stored []byte)) error {
	t := s.table
	files, err := t.head.LiveFiles(ctx, t.head.Current())
	if err != nil {
		return err
	}
	toTuple := row.Project(t.columns, t.TupleSchema)
	takeRow := func(r []byte) error {
		t.valueBuffer = toTuple.Append(t.valueBuffer[:0], r)
		if wanted := s.slotOf(t.valueBuffer); wanted != nil {
			found(wanted, r)
			delete(s.byKey, string(wanted.key))
		}
		return nil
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

func (o *Outcome) fill(versions []*version, stored []byte) {
	for _, v := range versions {
		for _, column := range v.lacks {
			o.copyColumn(v, column, stored)
		}
	}
}

// fillMissing is for rows with no earlier version. A text column keeps the placeholder, so that a query
// can tell the value from a null.
func (o *Outcome) fillMissing(versions []*version) error {
	root := o.table.columns
	for _, v := range versions {
		for _, column := range v.lacks {
			field := root.Children[column]
			switch {
			case field.Kind == schema.String:
				placeholder := row.AppendBytes(nil, []byte(debezium.Placeholder))
				v.row, _ = row.Replace(nil, root, v.row, 0, schema.Path{field}, placeholder)
			case field.Required:
				return fault.Permanentf("make the column optional",
					"an update left out the required column %s as unchanged, and the table has no row to take it from", field.Name)
			}
		}
	}
	return nil
}
