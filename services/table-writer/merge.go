package tablewriter

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

func (a *attempt) keyed() bool { return len(a.settings.RecordKey) > 0 }

// keyOptions tells the decoder of a keyed table's columns.
func (a *attempt) keyOptions(options *rowbuild.Options) error {
	s := a.settings
	if !a.keyed() && s.Debezium {
		return fault.Permanentf(fmt.Sprintf("set table.%s.hoodie.datasource.write.recordkey.field to the primary key's columns", a.name),
			"%s reads Debezium's events, which do not say what its key is", a.name)
	} else if !a.keyed() {
		return nil
	}
	options.Key, options.Ordering = s.RecordKey, s.Ordering
	for _, name := range slices.Concat(s.RecordKey, s.Ordering) {
		options.Fixed = append(options.Fixed, strings.ToLower(name))
	}
	for i := 0; s.KeyPerPartition && i < len(s.PartitionBy); i++ {
		options.Scope = append(options.Scope, s.PartitionBy[i].Column)
	}
	sameColumn := func(id int, name string) bool {
		path := a.columns.Find(name)
		return path != nil && path.Last().ID == id
	}
	if a.state.Key != nil && a.began.MayHaveRows() && !slices.EqualFunc(a.state.Key, s.RecordKey, sameColumn) {
		return fault.Permanentf("set hoodie.datasource.write.recordkey.field to their names, which `lakemill describe` shows",
			"the rows of %s are keyed by other columns than %s; one may have been renamed", a.name, strings.Join(s.RecordKey, ", "))
	}
	return nil
}

// merge works out what a batch does to the table's rows, and gives the batch the files for that.
func (a *attempt) merge(ctx context.Context, head *catalog.Table, b *batch) error {
	if len(b.rows.Ops) == 0 && !b.rows.Widened {
		return nil
	}
	change, s := &b.change, a.settings
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	table, err := upsert.Open(ctx, a.indexes, a.committer, head, change, s, a.Log)
	if err != nil {
		return err
	}
	if b.merged, err = table.Merge(ctx, b.rows); err != nil {
		return err
	}
	o := b.merged
	change.Keyed = &commit.Keyed{Key: table.KeyIDs, Rows: o.LiveRows, Truncated: o.Truncated}
	if len(o.Deleted) > 0 {
		if change.Keyed.DeletedFile, err = tombstones.Put(ctx, a.Store, change.Write, table.Stub, o.Deleted, o.At); err != nil {
			return err
		}
	}
	switch {
	case o.Truncated:
		err = truncate(ctx, head, change)
	case b.rows.Widened:
		err = a.rewriteAll(ctx, head, change, o.Keeps())
	case len(o.Replaced) == 0:
	case s.MergeOnRead:
		err = a.deleteByKey(ctx, head, b, table)
	default:
		var holders, deletes []catalog.File
		if holders, deletes, err = o.Holders(ctx); err == nil {
			err = a.replace(ctx, head, change, holders, deletes, o.Keeps())
		}
	}
	if err != nil {
		return err
	}
	if len(o.Rows) > 0 {
		return b.encodeRows(a.dataKind(b), slices.Values(o.Rows))
	}
	if change.Operation == commit.Overwrite && !slices.ContainsFunc(change.Add, catalog.File.IsData) {
		change.Operation = commit.Delete
	}
	return nil
}

func truncate(ctx context.Context, head *catalog.Table, change *commit.Change) error {
	files, err := head.LiveFiles(ctx, head.Current())
	for _, file := range files {
		change.Operation, change.Remove = commit.Overwrite, append(change.Remove, file.FilePath())
	}
	// Upkeep's new files would outlive it.
	change.Alone = true
	return err
}

// deleteByKey gives the batch equality delete files. They name no file, so no rewrite comes in their way.
// Each reaches one partition, unless the table still has files of another spec.
func (a *attempt) deleteByKey(ctx context.Context, head *catalog.Table, b *batch, table *upsert.Table) error {
	change := &b.change
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return err
	}
	kind := fileKind{format: a.settings.TargetFormat, spec: change.Spec, columns: table.Stub}
	ids := table.KeyIDs
	if partitioned := len(change.Spec.Fields) > 0; partitioned && commit.OneSpec(manifests, change.Spec.ID) {
		change.Keyed.Scoped = true
	} else if partitioned {
		if kind.spec, err = partition.Bind(nil, change.Columns, append(slices.Clone(head.Specs), change.Spec)); err != nil {
			return err
		}
		change.Keyed.Global, ids = &kind.spec, table.NamingIDs()
	}
	var paths []schema.Path
	for _, id := range ids {
		paths = append(paths, change.Columns.FindID(id))
	}
	// Trino long failed on equality deletes by a field inside a struct.
	if change.Operation = commit.Overwrite; slices.ContainsFunc(paths, func(p schema.Path) bool { return len(p) > 1 }) {
		change.Keyed.Scoped, change.Keyed.Global = false, nil
		job := rewrite.Job{Store: a.Store, Table: head, Write: change.Write, Format: kind.format}
		return b.merged.Locate(ctx, func(data catalog.File, positions []int64) error {
			file, err := job.DeleteAt(ctx, data, slices.Values(positions))
			change.Add, change.Needs = append(change.Add, file), append(change.Needs, data.FilePath())
			return err
		})
	}
	kind.stored, kind.content = change.Columns.Select(paths...), catalog.Content{Kind: iceberg.EntryContentEqDeletes, EqualityIDs: ids}
	return b.encodeRows(kind, slices.Values(b.merged.Replaced))
}
