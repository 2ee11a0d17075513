package catalog

import (
	"context"
	"slices"

	"github.com/apache/iceberg-go"
	lru "github.com/hashicorp/golang-lru/v2"
)

// ManifestCache remembers a value for each of the manifests, or manifest lists, that were used last. Such a file
// never changes, so a value never goes stale: it only makes room for another. The cache is safe for concurrent use.
//
// Each user chooses what to keep of a file, since whole manifests with their column statistics would fill the memory.
type ManifestCache[T any] struct{ byURL *lru.Cache[string, T] }

// NewManifestCache returns an empty cache. Its size does not matter if only Fold fills it.
func NewManifestCache[T any](size int) *ManifestCache[T] {
	byURL, _ := lru.New[string, T](max(size, 1)) // only a size below 1 is refused
	return &ManifestCache[T]{byURL: byURL}
}

// Fold returns one value for each manifest of a table's current snapshot, the oldest manifest first. A value is what
// add makes of the manifest's live files, starting from zero, and the caller must not change it.
//
// Fold reads only the manifests that are new since its last call, and forgets those that have left the snapshot.
// So a cache that Fold fills serves one table and one add.
func (c *ManifestCache[T]) Fold(ctx context.Context, table *Table, add func(T, File) (T, error)) ([]T, error) {
	manifests, err := table.Manifests(ctx, table.Current())
	if err != nil {
		return nil, err
	}

	// A new manifest must not push out a known one that the loop has yet to reach.
	c.byURL.Resize(c.byURL.Len() + len(manifests) + 1)
	values := make([]T, 0, len(manifests))
	for _, manifest := range slices.Backward(manifests) {
		value, known := c.byURL.Get(manifest.FilePath())
		if !known {
			value, err = foldManifest(ctx, table, manifest, add)
			if err != nil {
				return nil, err
			}
			c.byURL.Add(manifest.FilePath(), value)
		}
		values = append(values, value)
	}
	c.byURL.Resize(max(len(manifests), 1))
	return values, nil
}

// LightFiles returns the files of the current snapshot in the order of their commits, as WithBoundsOf gives them.
// It fills the cache as Fold does.
func (t *Table) LightFiles(ctx context.Context, cache *ManifestCache[[]File], boundIDs []int) ([]File, error) {
	byManifest, err := t.LightFilesByManifest(ctx, cache, boundIDs)
	files := slices.Concat(byManifest...)
	SortBySequence(files)
	return files, err
}

// LightFilesByManifest is LightFiles with the files of each manifest apart, in the order of Fold.
func (t *Table) LightFilesByManifest(ctx context.Context, cache *ManifestCache[[]File], boundIDs []int) ([][]File, error) {
	return cache.Fold(ctx, t, func(files []File, file File) ([]File, error) {
		light, err := t.WithBoundsOf(file, boundIDs)
		return append(files, light), err
	})
}

func foldManifest[T any](ctx context.Context, table *Table, manifest iceberg.ManifestFile, add func(T, File) (T, error)) (T, error) {
	var value T
	err := table.EachLiveFile(ctx, manifest, func(file File) (err error) {
		value, err = add(value, file)
		return err
	})
	return value, err
}

// writtenManifests has the last small manifests that this process wrote, since it soon reads them again to announce,
// merge and compact. All tables share it, so that its memory does not grow with their number.
var writtenManifests = NewManifestCache[[]byte](1024)

// RememberManifest may save Entries from fetching a manifest that was just written.
func RememberManifest(url string, data []byte) {
	const largest = 16 << 10
	if len(data) <= largest {
		writtenManifests.byURL.Add(url, slices.Clone(data))
	}
}
