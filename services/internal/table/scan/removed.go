package scan

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// IsRemoval reports whether a snapshot is a commit of `delete` or of data expiry.
func IsRemoval(snapshot *catalog.Snapshot) bool {
	cause := events.Cause(snapshot.Summary()[commit.SummaryCause])
	return cause == events.CauseDelete || cause == events.CauseExpire
}

// Removal is what a commit of `delete` or of data expiry did to the files. Such a commit stores no list of its rows, so
// they are worked out from the files that it removed and added.
type Removal struct {
	// Rewritten are the new data files. They have the rows that stay of the removed ones.
	Rewritten []catalog.File

	table *catalog.Table
	// removed are the data files that left the table, and thinned those that got position deletes.
	removed, thinned []catalog.File
	// deletesBefore are the table's delete files before the commit, and newDeletes those that it added.
	deletesBefore, newDeletes []catalog.File
}

// RemovalOf reads the manifests of a snapshot for which IsRemoval holds.
func RemovalOf(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (*Removal, error) {
	r := &Removal{table: table}
	added, err := table.AddedFiles(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	isNew := map[string]bool{}
	isThinned := map[string]bool{}
	for _, file := range added {
		isNew[file.FilePath()] = true
		if file.IsData() {
			r.Rewritten = append(r.Rewritten, file)
		} else {
			r.newDeletes = append(r.newDeletes, file)
			isThinned[file.OnlyTarget()] = true
		}
	}

	removed, err := table.RemovedFiles(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	for _, file := range removed {
		if file.IsData() {
			r.removed = append(r.removed, file)
		} else {
			r.deletesBefore = append(r.deletesBefore, file)
		}
	}

	manifests, err := table.Manifests(ctx, snapshot)
	if err != nil {
		return nil, err
	}
	noteLive := func(file catalog.File) error {
		switch path := file.FilePath(); {
		case isThinned[path]:
			r.thinned = append(r.thinned, file)
		case !file.IsData() && !isNew[path]:
			r.deletesBefore = append(r.deletesBefore, file)
		}
		return nil
	}
	for _, manifest := range manifests {
		if manifest.ManifestContent() == iceberg.ManifestContentData && len(isThinned) == 0 {
			continue
		}
		if err := table.EachLiveFile(ctx, manifest, noteLive); err != nil {
			return nil, err
		}
	}
	return r, nil
}

// Displaced calls each with the rows that left their place: those that the commit took out of the table, and those that
// are now in Rewritten.
func (r *Removal) Displaced(ctx context.Context, root *schema.Field, each func([]byte) error) error {
	before := NewDeletes(r.table, slices.Concat(r.removed, r.thinned, r.deletesBefore))
	for _, file := range r.removed {
		if err := before.File(ctx, file, root, each); err != nil {
			return err
		}
	}
	for _, file := range r.thinned {
		gone, _, err := NewDeletes(r.table, r.newDeletes).Gone(ctx, file)
		if err != nil {
			return err
		}
		err = before.Rows(ctx, file, root, func(position int64, row []byte) error {
			if !gone.Has(position) {
				return nil
			}
			return each(row)
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Assume makes the next read of a data file leave out exactly these rows. Gone must have been called for the file.
func (d *Deletes) Assume(data catalog.File, gone Bitmap) { d.gone[data.FilePath()] = gone }

// Forget frees what is known of a data file's position deletes.
func (d *Deletes) Forget(data catalog.File) { delete(d.gone, data.FilePath()) }
