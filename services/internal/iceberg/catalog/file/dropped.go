package file

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// KeepsFiles is the value of DroppedProperty for a table that had gc.enabled=false, whose files may be other tables' too.
const KeepsFiles = "keep-files"

// DroppedAs returns a dropped table as its last version describes it, with its snapshots and its DroppedProperty.
// absent is what Load returned for it.
func (r Reader) DroppedAs(ctx context.Context, absent *catalog.Table) (*catalog.Table, error) {
	// The version is copied to the second place before it leaves the first.
	key := VersionKey(absent.Name, absent.Version)
	data, _, err := r.files.Get(ctx, key)
	if errors.Is(err, store.ErrNotFound) {
		key = dropKey(absent.Name, absent.Version)
		data, _, err = r.files.Get(ctx, key)
	}
	if err != nil {
		return nil, err
	}
	metadata, err := catalog.ParseMetadata(data, r.files.URL(key))
	if err != nil {
		return nil, err
	}
	return absent.With(metadata), nil
}

// HasKeptFiles reports whether a table of head's name was dropped with KeepsFiles, and its last snapshot is still there.
func (r Reader) HasKeptFiles(ctx context.Context, head *catalog.Table) (bool, error) {
	name := head.Name
	versions, err := numbered(ctx, r.files, dropPrefix(name))
	if err != nil {
		return false, err
	}
	if !head.Exists() && !slices.Contains(versions, head.Version) {
		versions = append(versions, head.Version) // its drop was killed before Clear
	}
	for _, version := range versions {
		dropped, err := r.DroppedAs(ctx, r.absent(name, version, nil))
		if err != nil {
			return false, err
		}
		if dropped.Properties[DroppedProperty] != KeepsFiles || dropped.Current() == nil {
			continue
		}
		key, err := dropped.Key(dropped.Current().ManifestList)
		if err != nil {
			return false, err
		}
		if _, err := r.files.Stat(ctx, key); !errors.Is(err, store.ErrNotFound) {
			return err == nil, err
		}
	}
	return false, nil
}

// FinishClearing does what a Clear that was killed has left undone.
func (c Catalog) FinishClearing(ctx context.Context, absent *catalog.Table) error {
	_, err := c.store.Stat(ctx, VersionKey(absent.Name, absent.Version))
	if errors.Is(err, store.ErrNotFound) {
		return c.store.Delete(ctx, hintKey(absent.Name))
	}
	if err != nil {
		return err
	}
	return c.Clear(ctx, absent)
}

// DroppedVersions returns the key of the last version of each dropped table of a name, oldest first.
func DroppedVersions(ctx context.Context, files store.Reader, name events.Table) (keys []string, err error) {
	versions, err := numbered(ctx, files, dropPrefix(name))
	for _, version := range versions {
		keys = append(keys, dropKey(name, version))
	}
	return keys, err
}
