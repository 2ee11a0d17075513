package pipeline

import (
	"context"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

// dropDuplicates gives the batch files of only those rows whose id is new to head, and counts the others in its change.
func (m *merger) dropDuplicates(ctx context.Context, head *catalog.Table, b *batch) error {
	if err := checkNotRenamed(head.Name, head.Metadata, m.settings.DedupeBy); err != nil {
		return err
	}
	change := &b.change
	table, err := upsert.Open(ctx, head, change.Shape, m.options)
	if err != nil {
		return err
	}
	b.merged, err = table.DropDuplicates(b.rows.Rows)
	if err != nil {
		return err
	}
	kept := b.merged.Rows
	change.Deduplicated = true
	change.Rows = int64(len(kept))
	change.Duplicates = b.repeated + b.rows.Events - change.Rows

	if b.rows.Widened {
		if err := m.rewriter.rewriteAll(ctx, head, change, replacement{}); err != nil {
			return err
		}
	}
	if len(kept) == 0 {
		return nil
	}
	_, err = b.encodeRows(dataFiles(m.settings, change), slices.Values(kept))
	return err
}

// forgetUnusedIDs frees the disk that lakemill.dedupe-by took before it was removed. The table does not depend on that.
func (r *run) forgetUnusedIDs() {
	p := r.pipeline
	if usesIndex(r.settings) {
		return
	}
	if err := upsert.ForgetIDs(p.shared.Indexes, string(p.table.Name)); err != nil {
		p.shared.Log.Warn("cannot delete an index that is no longer used", "table", p.table.Name, "error", fault.Describe(err))
	}
}

// checkNotRenamed fails a table in which a column of the id has got another name. Events would start a new column under
// the old name, and none of them would be compared with the earlier rows.
func checkNotRenamed(table events.Table, head *catalog.Metadata, idColumns []string) error {
	columns := head.Columns()
	for i, name := range idColumns {
		if columns.Find(name) != nil {
			continue
		}
		for _, earlier := range head.Schemas {
			former := earlier.Root.Find(name)
			if former == nil {
				continue
			}
			if renamed := columns.FindID(former.Last().ID); renamed != nil {
				present := slices.Clone(idColumns)
				present[i] = renamed.Name()
				hint := "have the engine rename it back; or, if the events use the new name, go by that: " +
					advice.Set(table, "lakemill.dedupe-by="+strings.Join(present, ","))
				return fault.Permanentf(hint, "%s drops duplicates by %s, which was renamed to %s", table, name, renamed.Name())
			}
		}
	}
	return nil
}
