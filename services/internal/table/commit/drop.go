package commit

import (
	"cmp"
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Drop removes a table from the warehouse's catalog, and with purge deletes its files and rejects.
// The stream positions stay, so that its events do not make the table again.
func (c *Committer) Drop(ctx context.Context, own file.Catalog, lock Lock, purge bool) error {
	head, err := catalog.Read(ctx, own, c.Table)
	if err != nil {
		return err
	}
	// What is listed before the drop cannot belong to a table that is made after it.
	var doomed []store.Object
	if purge = purge && head.GC(); purge {
		if doomed, err = c.belongings(ctx, head); err != nil {
			return err
		}
	}
	dropped, err := c.Amend(ctx, lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		state, err := StateOf(newest)
		if err != nil || newest.UUID != head.UUID {
			return false, cmp.Or(err, stale("it was dropped and made again"))
		}
		next.Properties = map[string]string{file.DroppedProperty: "true"}
		return true, State{Checkpoints: state.Checkpoints, Epochs: state.Epochs}.Store(next)
	})
	if err == nil {
		err = own.Clear(ctx, dropped)
	}
	if err != nil || !purge {
		return err
	}
	if err := c.deleteAll(ctx, doomed, nil); err != nil {
		return err
	}
	// Commits that came just before the drop have left more. The order is that of a sweep for orphans.
	if doomed, err = c.belongings(ctx, head); err != nil {
		return err
	}
	unsettled, err := c.Unsettled(ctx)
	if err != nil {
		return err
	}
	if now, err := c.Load(ctx); err != nil || now.Version != dropped.Version {
		return err
	}
	return c.deleteAll(ctx, doomed, unsettled)
}

func (c *Committer) belongings(ctx context.Context, head *catalog.Table) (all []store.Object, err error) {
	for _, folder := range []string{catalog.Folder(c.Table), RejectFolder(c.Table), TombstoneFolder(c.Table, head.UUID), head.ArchiveFolder()} {
		objects, err := c.Store.List(ctx, folder)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return slices.DeleteFunc(all, func(o store.Object) bool { return file.IsVersionFile(c.Table, o.Key) }), nil
}

func (c *Committer) deleteAll(ctx context.Context, objects []store.Object, sparedWrites map[string]bool) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(16)
	for _, object := range objects {
		if !sparedWrites[WriteOf(object.Key)] {
			deletes.Go(func() error { return c.Store.Delete(ctx, object.Key) })
		}
	}
	return deletes.Wait()
}
