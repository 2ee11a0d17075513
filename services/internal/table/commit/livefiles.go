package commit

import (
	"cmp"
	"context"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// This file has the checks of a change that need the table's manifests.

// removal is where the files that a change removes are in the table.
type removal struct {
	files []catalog.File
	// paths are those of the files, and manifests those of the manifests that list them.
	paths, manifests map[string]bool
}

// findRemoved looks up the files that a change removes. It returns ErrStale unless each file that the change removes
// or needs is live.
func findRemoved(ctx context.Context, head *catalog.Table, manifests []iceberg.ManifestFile, c *Change) (removal, error) {
	found := removal{paths: map[string]bool{}, manifests: map[string]bool{}}
	for _, path := range c.Remove {
		found.paths[path] = true
	}
	missing := maps.Clone(found.paths)
	// The needed files are from the snapshot that the write began on.
	if head.CurrentSnapshotID != c.Write.snapshotID {
		for _, path := range c.Needs {
			missing[path] = true
		}
	}

	// A writer that merges delete files then need not read the far larger manifests of the data files.
	deletesFirst := slices.SortedStableFunc(slices.Values(manifests), func(a, b iceberg.ManifestFile) int {
		return cmp.Compare(b.ManifestContent(), a.ManifestContent())
	})
	for _, manifest := range deletesFirst {
		if len(missing) == 0 {
			break
		}
		err := head.EachLiveFile(ctx, manifest, func(file catalog.File) error {
			delete(missing, file.FilePath())
			if found.paths[file.FilePath()] {
				found.files = append(found.files, file)
				found.manifests[manifest.FilePath()] = true
			}
			return nil
		})
		if err != nil {
			return removal{}, err
		}
	}
	for path := range missing {
		return removal{}, stale("%s is no longer part of it", path)
	}
	return found, nil
}

// checkNewDeletes refuses to replace a file that a delete newer than the write may apply to, since the deleted rows
// would come back.
func checkNewDeletes(ctx context.Context, head *catalog.Table, manifests []iceberg.ManifestFile, c *Change, removed []catalog.File) error {
	if !slices.ContainsFunc(removed, catalog.File.IsData) {
		return nil
	}
	planned := c.Write.Sequence
	for _, manifest := range manifests {
		if manifest.ManifestContent() != iceberg.ManifestContentDeletes || manifest.SequenceNum() <= planned {
			continue
		}
		err := head.EachLiveFile(ctx, manifest, func(deletes catalog.File) error {
			if deletes.Sequence <= planned || c.carries(deletes) || outlivesRewrite(head, deletes, c.Spec.ID) {
				return nil
			}
			for _, file := range removed {
				if file.IsData() && head.MayApply(deletes, file) {
					return stale("rows of %s were deleted meanwhile", file.FilePath())
				}
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// carries reports whether the change has taken a delete file's rows over to its own files.
func (c *Change) carries(deletes catalog.File) bool {
	return c.Carried != nil && deletes.ContentType() == iceberg.EntryContentPosDeletes && deletes.Sequence <= c.Carried.Sequence
}

// outlivesRewrite reports whether a newer delete file still applies to rows that are rewritten into a spec.
// An equality delete does, since rewritten files keep the sequence number of their plan. But if it is for one
// partition, it does not follow its rows into another spec.
func outlivesRewrite(head *catalog.Table, deletes catalog.File, specID int) bool {
	if deletes.ContentType() != iceberg.EntryContentEqDeletes {
		return false
	}
	return head.Global(deletes) || int(deletes.SpecID()) == specID
}
