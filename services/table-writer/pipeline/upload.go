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

// parallelPuts is how many files of one batch are stored at once.
const parallelPuts = 8

// uploader stores all the files of a batch's commit, and lists them in its change.
type uploader struct {
	store    store.Store
	rewriter *rewriter
	// merger is nil unless the table is keyed.
	merger *merger
}

func newUploader(shared *Shared, committer *commit.Committer, s *settings.Table) *uploader {
	u := &uploader{store: shared.Store, rewriter: &rewriter{store: shared.Store, settings: s, scratch: shared.Scratch}}
	if keyed(s) {
		options := upsert.Options{Indexes: shared.Indexes, Committer: committer, Settings: s, Log: shared.Log}
		u.merger = &merger{store: shared.Store, settings: s, rewriter: u.rewriter, options: options}
	}
	return u
}

// upload needs a change whose write has begun. head is the version that the write is based on.
func (u *uploader) upload(ctx context.Context, head *catalog.Table, b *batch) error {
	switch {
	case u.merger != nil:
		if err := u.merger.merge(ctx, head, b); err != nil {
			return fault.At(StageMerge, err)
		}
	case b.rows.Widened:
		if err := u.rewriter.rewriteAll(ctx, head, &b.change, nil); err != nil {
			return err
		}
	}
	return u.put(ctx, head, b)
}

// put stores the batch's rejects and its encoded files.
func (u *uploader) put(ctx context.Context, head *catalog.Table, b *batch) error {
	change := &b.change
	puts, ctx := errgroup.WithContext(ctx)
	puts.SetLimit(parallelPuts)
	if len(b.rejects) > 0 {
		puts.Go(func() error {
			return fault.Guard(func() error { return rejects.Put(ctx, u.store, change.Write, b.rejects) })
		})
	}
	for _, encoded := range b.files {
		kind := encoded.kind
		key := change.Write.DataKey(kind.format)
		file, err := kind.content.NewFile(head.URL(key), kind.format, kind.spec, encoded.partition, encoded.summary)
		if err != nil {
			// The group cancels the puts that are under way.
			puts.Go(func() error { return err })
			break
		}
		change.Add = append(change.Add, file)
		puts.Go(func() error {
			if err := ctx.Err(); err != nil {
				return err
			}
			return fault.Guard(func() error { return u.store.Put(ctx, key, encoded.data.reader()) })
		})
	}
	return puts.Wait()
}
