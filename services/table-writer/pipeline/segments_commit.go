package pipeline

import (
	"context"
	"path"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/staging"
)

// prepareSegments is the part of prepare that differs for a batch of a mirror of PostgreSQL.
func (u *uploader) prepareSegments(ctx context.Context, head *catalog.Table, b *batch) error {
	s := b.segments
	if s.beginsCopy() {
		// What cannot be listed of the copy that this one replaces is left to orphan removal.
		if replaced, err := staging.Load(ctx, head); err == nil {
			s.obsolete = replaced.Keys()
		}
	}
	switch {
	case s.endsCopy():
		return swap(ctx, head, b)
	case s.kind == segment.Alter:
		return u.rewriter.alter(ctx, head, b)
	case s.truncated:
		return replaceAllRows(ctx, head, b)
	case keyed(s.settings):
		return u.mergerUnder(s.settings).merge(ctx, head, b)
	}
	return nil
}

// swap makes the last batch of a copy bring all of the copy's files, in place of the table's.
func swap(ctx context.Context, head *catalog.Table, b *batch) error {
	s := b.segments
	change := &b.change
	if !s.beginsCopy() {
		staged, err := staging.Load(ctx, head)
		if err != nil {
			return err
		}
		change.Add, err = staged.DataFiles(change.Columns, change.Spec)
		if err != nil {
			return err
		}
		s.obsolete = staged.ListKeys
	}
	if err := replaceAllRows(ctx, head, b); err != nil {
		return err
	}
	change.Keyed.Key = keyIDs(change.Columns, s.to.Shape)
	change.Rows = change.Keyed.Rows
	return nil
}

// replaceAllRows leaves the table with only the files that the batch adds. That counts as a truncate, so a key index is
// built anew, and earlier deletes are forgotten.
func replaceAllRows(ctx context.Context, head *catalog.Table, b *batch) error {
	change := &b.change
	rows := catalog.TotalsOf(change.Add).Records
	for _, file := range b.files {
		rows += file.summary.Rows
	}
	change.Keyed = &commit.Keyed{Rows: rows, Truncated: true}
	if err := truncate(ctx, head, change); err != nil {
		return err
	}
	if rows == 0 && len(change.Remove) > 0 {
		change.Operation = commit.Delete
	}
	return nil
}

// stageFiles returns the puts of a batch's files and of their list. The change names only the list.
func (u *uploader) stageFiles(head *catalog.Table, b *batch) (puts []put, err error) {
	s := b.segments
	list := &staging.List{Layout: s.layout}
	if !s.beginsCopy() {
		state, err := commit.StateOf(head)
		if err != nil {
			return nil, err
		}
		list.Previous = state.StagedList
	}
	write := b.change.Write
	for _, encoded := range b.files {
		key := write.DataKey(encoded.kind.format)
		list.Files = append(list.Files, staging.NewFile(key, s.spec, encoded.partition, encoded.summary))
		puts = append(puts, func(ctx context.Context) error { return u.store.Put(ctx, key, encoded.data.reader()) })
	}
	b.change.Postgres.StagedList = path.Base(write.StagedKey())
	return append(puts, func(ctx context.Context) error { return list.Put(ctx, u.store, write.StagedKey()) }), nil
}

// deleteObsolete deletes what a batch that has committed leaves of a staged copy. A file that stays is only an orphan.
func (c *commitStage) deleteObsolete(ctx context.Context, b *batch) {
	if b.segments == nil {
		return
	}
	if err := b.change.Write.Withdraw(ctx, b.segments.obsolete); err != nil {
		c.log.Debug("cannot delete what is left of a load", "table", c.table.Name, "error", err)
	}
}
