package upsert

import (
	"context"
	"errors"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// Debezium sends a change of key as a delete and then a create, and the create leaves out the large values. If a commit
// falls between the two, the create needs a row that the table no longer has. That row is in one of two places:
//
//   - in the snapshot before the delete, whose files stay for as long as it does;
//   - beside the delete's tombstone, if the row's last version came in the same batch and so never reached a data file.

// recentDeletes is how many of the last commits with deletes are searched. The create comes straight after its delete,
// so only a replay's commit can come between them.
const recentDeletes = 4

// findDeletedRows gives the filler the last rows of the keys that it waits for, and that a recent commit has deleted.
func (t *Table) findDeletedRows(ctx context.Context, f *filler) error {
	snapshot := t.head.Current()
	for searched := 0; snapshot != nil && searched < recentDeletes && len(f.waiting) > 0; {
		parent := t.head.Snapshot(snapshot.Parent())
		if file, ok := tombstones.Of(snapshot); ok {
			searched++
			err := t.findDeletedBy(ctx, file, parent, f)
			// Files that were cleaned, or that are from before a change of type, give no value.
			_, unreadable := errors.AsType[*scan.DamageError](err)
			if err != nil && !unreadable && !errors.Is(err, store.ErrNotFound) {
				return err
			}
		}
		snapshot = parent
	}
	return nil
}

// findDeletedBy looks at the deletes of one commit. before is the snapshot that it followed, or nil if that is gone.
func (t *Table) findDeletedBy(ctx context.Context, file tombstones.File, before *catalog.Snapshot, f *filler) error {
	wanted := newSearch(t, f.waitingKeys(false))
	toTuple := row.Project(t.columns, t.TupleSchema)
	err := tombstones.Read(ctx, t.head, file.LastRow(), t.columns, func(last tombstones.Key) error {
		if key := wanted.slotOf(toTuple.Append(nil, last.Row)); key != nil {
			return f.takeStored(key, last.Row)
		}
		return nil
	})
	if err != nil && !errors.Is(err, store.ErrNotFound) {
		return err
	}
	if before == nil || len(f.waiting) == 0 {
		return nil
	}

	hadRow := map[*slot]bool{}
	err = tombstones.Read(ctx, t.head, file, t.TupleSchema, func(deleted tombstones.Key) error {
		if key := wanted.slotOf(deleted.Row); key != nil {
			hadRow[key] = deleted.Existed
		}
		return nil
	})
	if err != nil {
		return err
	}
	var keys []*slot
	for _, key := range f.waitingKeys(false) {
		if hadRow[key] {
			keys = append(keys, key)
		}
	}
	if len(keys) == 0 {
		return nil
	}
	files, err := t.head.LiveFiles(ctx, before)
	if err != nil {
		return err
	}
	return newSearch(t, keys).takeLastVersions(ctx, files, f.takeStored)
}
