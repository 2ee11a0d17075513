package upsert

import (
	"bytes"
	"context"
	"maps"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// A database leaves out a large value that an update did not change. The row then takes it from the
// key's version before, in the batch or in the table.

// inherit fills in a row's unchanged columns from the batch, and notes those that must come from the table.
func (o *Outcome) inherit(v *version, unchanged []int, from *slot) {
	if len(unchanged) == 0 {
		return
	}
	before := from.version
	if before == nil {
		v.lacks, v.from = unchanged, from
		return
	}
	for _, column := range unchanged {
		if slices.Contains(before.lacks, column) {
			v.lacks, v.from = append(v.lacks, column), before.from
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

// fetchUnchanged reads the newest files first. The first row that a key has there is its last version,
// so no delete file needs to be read.
func (o *Outcome) fetchUnchanged(ctx context.Context) error {
	waiting := map[*slot][]*version{}
	for i := range o.slots {
		if s := &o.slots[i]; s.live && s.changed && len(s.version.lacks) > 0 {
			waiting[s.version.from] = append(waiting[s.version.from], s.version)
		}
	}
	if len(waiting) == 0 {
		return nil
	}
	t := o.table
	var files []catalog.File
	var err error
	if !o.Truncated {
		files, err = t.head.LiveFiles(ctx, t.head.Current())
	}
	s := t.search(slices.SortedFunc(maps.Keys(waiting), func(a, b *slot) int { return bytes.Compare(a.key, b.key) }))
	toStub := row.Project(t.columns, t.Stub)
	for i := len(files) - 1; i >= 0 && err == nil && len(s.byKey) > 0; i-- {
		var holds bool
		if holds, err = s.holds(ctx, files[i]); !holds {
			continue
		}
		err = scan.File(ctx, t.head, files[i], t.columns, func(r []byte) error {
			t.value = toStub.Append(t.value[:0], r)
			if found := s.slotOf(t.value); found != nil {
				o.fill(waiting[found], r)
				delete(s.byKey, string(found.key))
			}
			return nil
		})
	}
	if err != nil {
		return err
	}
	for _, missing := range s.byKey {
		if err := o.fillMissing(waiting[missing]); err != nil {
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
			if f := root.Children[column]; f.Kind == schema.String {
				v.row, _ = row.Replace(nil, root, v.row, 0, schema.Path{f}, row.AppendBytes(nil, []byte(debezium.Placeholder)))
			} else if f.Required {
				return fault.Permanentf("make the column optional", "an update left out the required column %s as unchanged, and the table has no row to take it from", f.Name)
			}
		}
	}
	return nil
}
