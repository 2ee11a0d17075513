package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

// merger turns a batch of a keyed table into files. Package upsert says which rows come and go, and the merger carries
// that out by copy-on-write or by merge-on-read. In a table that drops duplicates, it only appends the rows that stay.
type merger struct {
	store    store.Store
	settings *settings.Table
	rewriter *rewriter
	options  upsert.Options
}

// merge works out what a batch does to the rows of head. It stores the tombstones and any rewritten files, and leaves
// the other files in the batch.
func (m *merger) merge(ctx context.Context, head *catalog.Table, b *batch) error {
	if len(b.rows.Ops) == 0 && !b.rows.Widened {
		return nil
	}
	change := &b.change
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	if len(m.settings.DedupeBy) > 0 {
		return m.dropDuplicates(ctx, head, b)
	}
	options := m.options
	options.TableWideKey = b.rows.Drift != nil && b.rows.Drift.TableWideKey
	table, err := upsert.Open(ctx, head, change.Shape, options)
	if err != nil {
		return err
	}
	outcome, err := table.Merge(ctx, b.rows, b.unchangedRoom)
	if errors.Is(err, upsert.ErrNoRoom) {
		return b.tooManyUnchanged()
	}
	if err != nil {
		return err
	}
	b.merged = outcome
	if b.segments != nil {
		change.Postgres.Found.Unavailable = outcome.Unavailable
	}

	change.Keyed = &commit.Keyed{Key: table.KeyIDs, MergedBy: table.MergedBy(), Rows: outcome.LiveRows, Truncated: outcome.Truncated}
	if len(outcome.Deleted) > 0 {
		change.Keyed.TombstoneFile, err = tombstones.Put(ctx, m.store, change.Write, table.TupleSchema, outcome.Deleted, outcome.At)
		if err != nil {
			return err
		}
	}
	if outcome.LastDeleted != nil {
		err := tombstones.PutLastRow(ctx, m.store, change.Write, change.Keyed.TombstoneFile, change.Columns, outcome.LastDeleted)
		if err != nil {
			return err
		}
	}
	if err := m.removeReplaced(ctx, head, b, table); err != nil {
		return err
	}

	if len(outcome.Rows) > 0 {
		b.placement.FileOfRow, err = b.encodeRows(dataFiles(m.settings, change), slices.Values(outcome.Rows))
		return err
	}
	if change.Operation == commit.Overwrite && !slices.ContainsFunc(change.Add, catalog.File.IsData) {
		change.Operation = commit.Delete
	}
	return nil
}

// removeReplaced makes the batch's change take away the stored rows that the batch replaces or deletes.
func (m *merger) removeReplaced(ctx context.Context, head *catalog.Table, b *batch, table *upsert.Table) error {
	outcome := b.merged
	switch {
	case outcome.Truncated:
		return truncate(ctx, head, &b.change)
	case b.rows.Widened:
		return m.rewriter.rewriteAll(ctx, head, &b.change, replacement{keep: outcome.Keeps(), moves: &b.placement.Moves})
	case len(outcome.Replaced) == 0:
		return nil
	case m.settings.DeletesByPosition():
		return m.deleteByPosition(ctx, head, b, table)
	case m.settings.MergeOnRead:
		return m.deleteByEquality(ctx, head, b, table)
	}
	old := replacement{deletes: table.DeleteFiles(), keep: outcome.Keeps(), moves: &b.placement.Moves}
	for _, holder := range outcome.Holders {
		old.files = append(old.files, holder.File)
	}
	return m.rewriter.replace(ctx, head, &b.change, old)
}

// truncate makes the change remove every file.
func truncate(ctx context.Context, head *catalog.Table, change *commit.Change) error {
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	for _, file := range files {
		change.Operation = commit.Overwrite
		change.Remove = append(change.Remove, file.FilePath())
	}
	// The new files of a compaction that commits meanwhile would outlive the truncate.
	change.Alone = true
	return nil
}

// deleteByEquality gives the batch equality delete files. They name no data file, so no rewrite comes in their way. Each
// reaches one partition, unless the table still has files of another spec, or an engine has given a key several rows.
func (m *merger) deleteByEquality(ctx context.Context, head *catalog.Table, b *batch, table *upsert.Table) error {
	change := &b.change
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return err
	}
	spec := change.Spec
	equalityIDs := table.KeyIDs
	partitioned := len(spec.Fields) > 0
	scoped := partitioned && commit.OneSpec(manifests, spec.ID) && !table.MayHaveStrayTwins()
	global := partitioned && !scoped
	if global {
		// A delete file of an unpartitioned spec reaches the whole table.
		spec, err = partition.Bind(nil, change.Columns, append(slices.Clone(head.Specs), change.Spec))
		if err != nil {
			return err
		}
		equalityIDs = table.TableWideKeyIDs()
	}
	var paths []schema.Path
	for _, id := range equalityIDs {
		paths = append(paths, change.Columns.FindID(id))
	}

	change.Operation = commit.Overwrite
	change.Keyed.Scoped = scoped
	if global {
		change.Keyed.Global = &spec
	}
	kind := fileKind{
		content: catalog.Content{Kind: iceberg.EntryContentEqDeletes, EqualityIDs: equalityIDs},
		format:  m.settings.TargetFormat,
		spec:    spec,
		columns: table.TupleSchema,
		stored:  change.Columns.Select(paths...),
	}
	_, err = b.encodeRows(kind, slices.Values(b.merged.Replaced))
	return err
}

// deleteFilesAtOnce is how many position delete files are made side by side. One that takes over others must read them.
const deleteFilesAtOnce = 16

// deleteByPosition gives the batch a delete file for each data file that has replaced rows. The change then needs those
// data files to be live when it commits.
func (m *merger) deleteByPosition(ctx context.Context, head *catalog.Table, b *batch, table *upsert.Table) error {
	change := &b.change
	writer := deletion.Writer{Store: m.store, Table: head, Write: change.Write, Format: m.settings.TargetFormat}
	existing := deletion.ByTarget(table.DeleteFiles())
	holders := b.merged.Holders
	deletions := make([]deletion.Deletion, len(holders))

	work, ctx := errgroup.WithContext(ctx)
	work.SetLimit(deleteFilesAtOnce)
	for i, holder := range holders {
		add := func() (err error) {
			deletions[i], err = writer.Add(ctx, holder.File, existing[holder.File.FilePath()], holder.Positions)
			return err
		}
		work.Go(func() error { return fault.Guard(add) })
	}
	if err := work.Wait(); err != nil {
		return err
	}

	change.Operation = commit.Overwrite
	for i, made := range deletions {
		change.Add = append(change.Add, made.File)
		change.Needs = append(change.Needs, holders[i].File.FilePath())
		for _, replaced := range made.Replaces {
			change.Remove = append(change.Remove, replaced.FilePath())
		}
		b.deletePuts = append(b.deletePuts, made.Put)
	}
	return nil
}
