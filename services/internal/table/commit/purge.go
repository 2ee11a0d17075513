package commit

import (
	"context"
	"path"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A purge may be killed after its drop, and events may then make a new table in the same folder. So a purge first stores
// the list of its files. Whoever finishes it can then tell them from the new table's.

func purgeFolder(table events.Table) string { return "_lakemill/purges/" + catalog.Folder(table) }

func purgeKey(table *catalog.Table) string { return purgeFolder(table.Name) + table.UUID + ".json" }

// planPurge lists the files of a table that is about to be dropped, and stores the list.
func (c *Committer) planPurge(ctx context.Context, head *catalog.Table) ([]store.Object, error) {
	files, err := c.Purgeable(ctx)
	if err != nil {
		return nil, err
	}
	keys := make([]string, len(files))
	for i, object := range files {
		keys[i] = object.Key
	}
	data, err := store.EncodeRecord(keys)
	if err != nil {
		return nil, err
	}
	return files, c.Store.Put(ctx, purgeKey(head), store.Bytes(data))
}

// PurgeDropped deletes the files of the tables of this name that were dropped. While the name has a table again, it
// deletes only those that a purge has listed.
func (c *Committer) PurgeDropped(ctx context.Context, own file.Catalog) error {
	// The lists come before the table, so that each is of that table or of an earlier one.
	lists, err := c.Store.List(ctx, purgeFolder(c.Table))
	if err != nil {
		return err
	}
	head, err := c.Load(ctx)
	if err != nil {
		return err
	}
	for _, list := range lists {
		if list.Key == purgeKey(head) {
			continue // its drop has not happened
		}
		if err := c.deleteListed(ctx, list.Key); err != nil {
			return err
		}
	}
	if head.Exists() || head.Version == 0 {
		return nil
	}

	last, err := own.DroppedAs(ctx, head)
	if err != nil {
		return err
	}
	if err := own.FinishClearing(ctx, head); err != nil {
		return err
	}
	return c.purgeLateFiles(ctx, last, head)
}

// deleteListed deletes the files in a purge's list, and then the list.
func (c *Committer) deleteListed(ctx context.Context, listKey string) error {
	var keys []string
	// Anything else in the folder is a part of a list, which a crash has left.
	if path.Ext(listKey) == ".json" {
		if err := store.ReadRecord(ctx, c.Store, listKey, &keys); err != nil {
			return err
		}
	}
	files := make([]store.Object, len(keys))
	for i, key := range keys {
		files[i].Key = key
	}
	if err := c.deleteAll(ctx, files, Unsettled{}); err != nil {
		return err
	}
	return c.Store.Delete(ctx, listKey)
}
