package pipeline

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
)

// So many files of one batch are stored at once. Large ones would only share the bandwidth, and time out.
const (
	largePutsAtOnce = 64
	smallPutsAtOnce = 256
)

// uploader stores all the files of a batch's commit, and lists them in its change.
type uploader struct {
	store    store.Store
	rewriter *rewriter
	// indexing is what a merger needs, but for the settings.
	indexing upsert.Options
	// merger is nil unless the table is keyed or drops duplicates.
	merger *merger
}

func newUploader(shared *Shared, committer *commit.Committer, s *settings.Table) *uploader {
	u := &uploader{store: shared.Store, rewriter: &rewriter{store: shared.Store, settings: s, scratch: shared.Scratch}}
	u.indexing = upsert.Options{Indexes: shared.Indexes, Committer: committer, Log: shared.Log}
	if usesIndex(s) {
		u.merger = u.mergerUnder(s)
	}
	return u
}

func (u *uploader) mergerUnder(s *settings.Table) *merger {
	options := u.indexing
	options.Settings = s
	return &merger{store: u.store, settings: s, rewriter: u.rewriter, options: options}
}

// put stores one file.
type put func(ctx context.Context) error

// prepare lists all of the batch's files in its change, and returns the puts of those that are not stored yet. The
// change's write must have begun, and head is the version that it is based on.
func (u *uploader) prepare(ctx context.Context, head *catalog.Table, b *batch) ([]put, error) {
	switch {
	case b.segments != nil:
		if err := u.prepareSegments(ctx, head, b); err != nil {
			return nil, fault.At(StageMerge, err)
		}
	case u.merger != nil:
		if err := u.merger.merge(ctx, head, b); err != nil {
			return nil, fault.At(StageMerge, err)
		}
	case b.rows.Widened:
		if err := u.rewriter.rewriteAll(ctx, head, &b.change, replacement{}); err != nil {
			return nil, err
		}
	}
	return u.nameFiles(head, b)
}

// nameFiles returns the puts of the batch's rejects, parcels, position deletes and encoded files.
func (u *uploader) nameFiles(head *catalog.Table, b *batch) (puts []put, err error) {
	change := &b.change
	puts, err = u.nameParcels(head, b)
	if err != nil {
		return nil, err
	}
	pagePuts, err := u.namePages(head, b)
	if err != nil {
		return nil, err
	}
	puts = append(puts, pagePuts...)
	puts = append(puts, b.deletePuts...)
	if len(b.rejects) > 0 {
		puts = append(puts, func(ctx context.Context) error { return rejects.Put(ctx, u.store, change.Write, b.rejects) })
	}
	if b.segments.stages() {
		staged, err := u.stageFiles(head, b)
		return append(puts, staged...), err
	}
	for _, encoded := range b.files {
		kind := encoded.kind
		key := change.Write.DataKey(kind.format)
		file, err := kind.content.NewFile(head.URL(key), kind.format, kind.spec, encoded.partition, encoded.summary)
		if err != nil {
			return nil, err
		}
		change.Add = append(change.Add, file)
		if b.merged != nil && file.IsData() {
			b.placement.Files = append(b.placement.Files, file)
		}
		puts = append(puts, func(ctx context.Context) error { return u.store.Put(ctx, key, encoded.data.reader()) })
	}
	return puts, nil
}

// putAll stops at the first error, and returns once no put is under way.
func putAll(ctx context.Context, puts []put, atOnce int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	for _, put := range puts {
		group.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return fault.Guard(func() error { return put(ctx) })
		})
	}
	return group.Wait()
}

// storedBytes is about the size of the batch's encoded files, its rejects and its parcels.
func (b *batch) storedBytes() int64 {
	bytes := b.besideRows()
	for _, file := range b.files {
		bytes += file.data.reader().Size()
	}
	return bytes
}
