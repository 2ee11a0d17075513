package commit

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// Drop removes a table from the file catalog, and with purge deletes its files and rejects.
// The checkpoints and chains stay, so that the table's events do not make it again. So do the parcels that it has sent.
func (c *Committer) Drop(ctx context.Context, own file.Catalog, lock Lock, purge bool) error {
	head, err := catalog.Read(ctx, own, c.Table)
	if err != nil {
		return err
	}
	return c.DropVersion(ctx, own, lock, head, purge)
}

// DropVersion is Drop for the table that head is a version of. It returns ErrStale if the name has another by now.
func (c *Committer) DropVersion(ctx context.Context, own file.Catalog, lock Lock, head *catalog.Table, purge bool) (err error) {
	purge = purge && head.GC()

	// What is listed before the drop cannot belong to a table that is made after it.
	var listedBefore []store.Object
	if purge {
		listedBefore, err = c.planPurge(ctx, head)
		if err != nil {
			return err
		}
	}

	last, dropped, err := c.commitDrop(ctx, lock, head)
	if err != nil {
		return err
	}
	if err := c.Store.Delete(ctx, PendingErasureKey(c.Table)); err != nil {
		return err
	}
	if err := own.Clear(ctx, dropped); err != nil {
		return err
	}
	if !purge {
		return nil
	}
	if err := c.deleteAll(ctx, listedBefore, Unsettled{}); err != nil {
		return err
	}
	if err := c.Store.Delete(ctx, purgeKey(head)); err != nil {
		return err
	}
	return c.purgeLateFiles(ctx, last, dropped)
}

// commitDrop commits the version that drops head's table. It also returns the version before that one.
func (c *Committer) commitDrop(ctx context.Context, lock Lock, head *catalog.Table) (last, dropped *catalog.Table, err error) {
	dropped, err = c.Amend(ctx, lock, func(newest *catalog.Table, next *catalog.Metadata) (bool, error) {
		state, err := StateOf(newest)
		if err != nil {
			return false, err
		}
		if newest.UUID != head.UUID {
			return false, stale("it was dropped and made again")
		}
		last = newest
		next.Properties = map[string]string{file.DroppedProperty: "true"}
		if !newest.GC() {
			next.Properties[file.DroppedProperty] = file.KeepsFiles
		}
		kept := State{Checkpoints: state.Checkpoints, Epochs: state.Epochs, Sent: state.Sent, Received: state.Received}
		if state.Postgres.IsMirror() {
			kept.FieldNames = state.FieldNames // the mirror is loaded again, and its masks must still find renamed columns
		}
		return true, kept.Store(next)
	})
	return last, dropped, err
}

// purgeLateFiles deletes the files of the commits that came just before a drop.
//
// As in orphan removal, the order makes it safe: list the files, then the markers, then load the table. If no table
// of the name has been made by then, a listed file whose write is settled will never be part of one.
func (c *Committer) purgeLateFiles(ctx context.Context, head, dropped *catalog.Table) error {
	files, err := c.Purgeable(ctx)
	if err != nil {
		return err
	}
	unsettled, err := c.Unsettled(ctx, head)
	if err != nil {
		return err
	}
	newest, err := c.Load(ctx)
	if err != nil || newest.Version != dropped.Version {
		return err
	}
	return c.deleteAll(ctx, files, unsettled)
}

// Purgeable lists all that a purge deletes, of every table that has had the name. The metadata versions are not among it,
// since the catalog deletes those.
func (c *Committer) Purgeable(ctx context.Context) (all []store.Object, err error) {
	folders := []string{
		catalog.Folder(c.Table), RejectFolder(c.Table), tombstoneFolders(c.Table), catalog.ArchiveFolders(c.Table), PublishedFolder(c.Table),
	}
	for _, folder := range folders {
		objects, err := c.Store.List(ctx, folder)
		if err != nil {
			return nil, err
		}
		all = append(all, objects...)
	}
	return slices.DeleteFunc(all, func(o store.Object) bool { return file.IsVersionFile(c.Table, o.Key) }), nil
}

// deleteAll deletes the objects, but for those of the retained writes.
func (c *Committer) deleteAll(ctx context.Context, objects []store.Object, retained Unsettled) error {
	deletes, ctx := errgroup.WithContext(ctx)
	deletes.SetLimit(16)
	for _, object := range objects {
		if !retained.Has(object.Key) {
			deletes.Go(func() error { return c.Store.Delete(ctx, object.Key) })
		}
	}
	return deletes.Wait()
}
