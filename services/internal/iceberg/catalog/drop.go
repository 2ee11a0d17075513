package catalog

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// To drop a table is to commit a last version with DroppedProperty, so a drop races with commits as
// they do with each other. That version is then moved out of the table's folder, since engines create
// no table in a folder that has files. A later table of the name goes on from its number, and starts
// with its other properties.

// DroppedProperty marks the version that drops a table.
const DroppedProperty = "lakemill.dropped"

const dropFolder = "_lakemill/dropped/"

func dropPrefix(name events.Table) string { return dropFolder + Folder(name) + "v" }

func dropKey(name events.Table, version int64) string {
	return fmt.Sprintf("%s%d.metadata.json", dropPrefix(name), version)
}

// OnceDropped returns the names of the warehouse's tables that were ever dropped. Some may have been made again.
func OnceDropped(ctx context.Context, files store.Reader) (map[events.Table]bool, error) {
	versions, err := files.List(ctx, dropFolder)
	names := map[events.Table]bool{}
	for _, version := range versions {
		folder := path.Dir(strings.TrimPrefix(version.Key, dropFolder))
		names[events.Table(strings.Replace(folder, "/", ".", 1))] = true
	}
	return names, err
}

// FollowsDropped reports whether a table of this name was dropped before, so that this one began with its positions.
func (t *Table) FollowsDropped(ctx context.Context) (bool, error) {
	versions, err := t.files.List(ctx, dropPrefix(t.Name))
	return len(versions) > 0, err
}

// Clear deletes the versions of a table that has been dropped. dropped is what its last commit returned.
func (w FileCatalog) Clear(ctx context.Context, dropped *Table) error {
	name := dropped.Name
	last, _, err := w.store.Get(ctx, VersionKey(name, dropped.Version))
	if err == nil {
		err = w.store.Put(ctx, dropKey(name, dropped.Version), store.Bytes(last))
	}
	if err != nil {
		return err
	}
	versions, err := Versions(ctx, w.store, name)
	// Oldest first, as ever. A new table's hint that goes with them is written again by its next commit.
	for _, version := range versions {
		if err == nil && version <= dropped.Version {
			err = w.store.Delete(ctx, VersionKey(name, version))
		}
	}
	return errors.Join(err, w.store.Delete(ctx, hintKey(name)))
}
