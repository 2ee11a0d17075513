package scan

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// fileDelta is the files whose rows may differ between two versions of a table.
type fileDelta struct {
	// removed are the data files that only the earlier version has, and added those of only the later one. A file that
	// reads differently with the two schemas is among both.
	removed, added []catalog.File
	// thinned are the data files of both versions to which other delete files may apply.
	thinned []catalog.File
	// deletesBefore and deletesAfter are all delete files of each version.
	deletesBefore, deletesAfter []catalog.File
}

// filesBetween compares the manifests of two versions. A parent whose own have been cleaned is worked out from its child's.
func filesBetween(ctx context.Context, table *catalog.Table, before, after Version) (fileDelta, error) {
	removed, added, err := differingFiles(ctx, table, before.Snapshot, after.Snapshot)
	isParent := before.Snapshot != nil && after.Snapshot != nil && after.Snapshot.Parent() == before.Snapshot.ID
	if isParent && errors.Is(err, store.ErrNotFound) {
		removed, added, err = committedFiles(ctx, table, after.Snapshot)
	}
	if err != nil {
		return fileDelta{}, err
	}
	return deltaOf(ctx, table, removed, added, before.Columns, after)
}

// committedFiles returns the files that a snapshot says it has removed from its parent, and added.
func committedFiles(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (removed, added []catalog.File, err error) {
	removed, err = table.RemovedFiles(ctx, snapshot)
	if err != nil {
		return nil, nil, err
	}
	added, err = table.AddedFiles(ctx, snapshot)
	return removed, added, err
}

// differingFiles returns the files that only one of two snapshots has. It reads only the manifests that they do not share.
func differingFiles(ctx context.Context, table *catalog.Table, before, after *catalog.Snapshot) (removed, added []catalog.File, err error) {
	manifestsBefore, err := table.Manifests(ctx, before)
	if err != nil {
		return nil, nil, err
	}
	manifestsAfter, err := table.Manifests(ctx, after)
	if err != nil {
		return nil, nil, err
	}
	onlyBefore, err := filesOfOthers(ctx, table, manifestsBefore, manifestsAfter)
	if err != nil {
		return nil, nil, err
	}
	onlyAfter, err := filesOfOthers(ctx, table, manifestsAfter, manifestsBefore)
	if err != nil {
		return nil, nil, err
	}
	return without(onlyBefore, onlyAfter), without(onlyAfter, onlyBefore), nil
}

// filesOfOthers returns the live files of those manifests that are not among the excepted ones.
func filesOfOthers(ctx context.Context, table *catalog.Table, manifests, excepted []iceberg.ManifestFile) ([]catalog.File, error) {
	isExcepted := func(manifest iceberg.ManifestFile) bool { return catalog.HasManifest(excepted, manifest) }
	var files []catalog.File
	err := table.EntriesOfAll(ctx, slices.DeleteFunc(slices.Clone(manifests), isExcepted), func(entry iceberg.ManifestEntry) error {
		if entry.Status() != iceberg.EntryStatusDELETED {
			files = append(files, catalog.FileOf(entry))
		}
		return nil
	})
	catalog.SortBySequence(files)
	return files, err
}

// fileID tells a table's files apart. One that is added again under another sequence number has other deletes.
type fileID struct {
	path     string
	sequence int64
}

func idOf(file catalog.File) fileID { return fileID{file.FilePath(), file.Sequence} }

func idsOf(files []catalog.File) map[fileID]bool {
	ids := make(map[fileID]bool, len(files))
	for _, file := range files {
		ids[idOf(file)] = true
	}
	return ids
}

func without(files, others []catalog.File) []catalog.File {
	isOther := idsOf(others)
	return slices.DeleteFunc(slices.Clone(files), func(file catalog.File) bool { return isOther[idOf(file)] })
}

// deltaOf sorts the files that only one version has, and adds those of the shared ones that matter.
func deltaOf(
	ctx context.Context, table *catalog.Table, removed, added []catalog.File, columnsBefore *schema.Field, after Version,
) (delta fileDelta, err error) {
	delta.removed, delta.deletesBefore = splitByContent(removed)
	delta.added, delta.deletesAfter = splitByContent(added)
	if columnsBefore == nil || after.Snapshot == nil {
		return delta, nil
	}
	otherDeletes := slices.Concat(delta.deletesBefore, delta.deletesAfter)
	readsDifferently := readingChange(table, columnsBefore, after.Columns)
	sharedDataMatters := len(otherDeletes) > 0 || !columnsBefore.Equal(after.Columns)

	isAdded := idsOf(added)
	note := func(file catalog.File) error {
		applies := func(deletes catalog.File) bool { return table.MayApply(deletes, file) }
		switch {
		case isAdded[idOf(file)]:
		case !file.IsData():
			delta.deletesBefore = append(delta.deletesBefore, file)
			delta.deletesAfter = append(delta.deletesAfter, file)
		case readsDifferently(file):
			delta.removed = append(delta.removed, file)
			delta.added = append(delta.added, file)
		case slices.ContainsFunc(otherDeletes, applies):
			delta.thinned = append(delta.thinned, file)
		}
		return nil
	}
	manifests, err := table.Manifests(ctx, after.Snapshot)
	if err != nil {
		return delta, err
	}
	for _, manifest := range manifests {
		if manifest.ManifestContent() == iceberg.ManifestContentData && !sharedDataMatters {
			continue
		}
		if err := table.EachLiveFile(ctx, manifest, note); err != nil {
			return delta, err
		}
	}
	catalog.SortBySequence(delta.removed)
	catalog.SortBySequence(delta.added)
	return delta, nil
}

func splitByContent(files []catalog.File) (data, deletes []catalog.File) {
	for _, file := range files {
		if file.IsData() {
			data = append(data, file)
		} else {
			deletes = append(deletes, file)
		}
	}
	return data, deletes
}
