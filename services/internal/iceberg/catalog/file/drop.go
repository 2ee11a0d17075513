package file

import (
	"context"
	"errors"
	"fmt"
	"path"
	"strings"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// To drop a table is to commit a last version with DroppedProperty, so a drop races with commits as
// they do with each other. That version is then moved out of the table's folder, since engines create
// no table in a folder that has files. A later table of the name goes on from its number, and starts
// with its other properties.

// DroppedProperty marks the version that drops a table.
const DroppedProperty = "lakemill.dropped"

const dropFolder = "_lakemill/dropped/"

func dropPrefix(name events.Table) string { return dropFolder + catalog.Folder(name) + "v" }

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

// FollowsDropped reports whether a table of the same name was dropped before, so that this one began with its checkpoints.
func FollowsDropped(ctx context.Context, table *catalog.Table) (bool, error) {
	versions, err := table.Files().List(ctx, dropPrefix(table.Name))
	return len(versions) > 0, err
}

// LastDropped returns when a table of the same name was last dropped, by the store's clock, or zero if none was.
func LastDropped(ctx context.Context, table *catalog.Table) (last time.Time, err error) {
	versions, err := table.Files().List(ctx, dropPrefix(table.Name))
	for _, version := range versions {
		if version.Modified.After(last) {
			last = version.Modified
		}
	}
	return last, err
}

// Clear deletes the versions of a table that has been dropped. dropped is what its last commit returned.
func (c Catalog) Clear(ctx context.Context, dropped *catalog.Table) error {
	name := dropped.Name
	last, _, err := c.store.Get(ctx, VersionKey(name, dropped.Version))
	if err != nil {
		return err
	}
	if err := c.store.Put(ctx, dropKey(name, dropped.Version), store.Bytes(last)); err != nil {
		return err
	}
	versionsErr := c.deleteVersions(ctx, name, dropped.Version)
	// If the hint is already that of a new table, that table's next commit writes it again.
	hintErr := c.store.Delete(ctx, hintKey(name))
	return errors.Join(versionsErr, hintErr)
}

// deleteVersions deletes the oldest first, which Catalog relies on.
func (c Catalog) deleteVersions(ctx context.Context, name events.Table, through int64) error {
	versions, err := Versions(ctx, c.store, name)
	if err != nil {
		return err
	}
	for _, version := range versions {
		if version > through {
			break
		}
		if err := c.store.Delete(ctx, VersionKey(name, version)); err != nil {
			return err
		}
	}
	return nil
}
