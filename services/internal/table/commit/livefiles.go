package commit

import (
	"context"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// findRemoved also is the check that every file which the change removes or needs is still live.
func (b *builder) findRemoved(ctx context.Context, head *catalog.Table, manifests []iceberg.ManifestFile) (map[string]bool, []catalog.File, error) {
	removals, missing, touched := b.removals(), b.removals(), map[string]bool{}
	for _, path := range b.change.Needs {
		missing[path] = true
	}
	var removed []catalog.File
	for _, manifest := range manifests {
		if len(missing) == 0 {
			break
		}
		if err := head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			path := entry.DataFile().FilePath()
			if entry.Status() == iceberg.EntryStatusDELETED {
				return nil
			}
			if delete(missing, path); removals[path] {
				touched[manifest.FilePath()], removed = true, append(removed, catalog.File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()})
			}
			return nil
		}); err != nil {
			return nil, nil, err
		}
	}
	for path := range missing {
		return nil, nil, stale("%s is no longer part of it", path)
	}
	return touched, removed, nil
}

// checkDeletes refuses to replace a file that a position delete newer than the plan may name, since
// the deleted rows would come back. Equality deletes need no check: rewritten files keep the plan's
// sequence number, so newer ones still apply to them.
func (b *builder) checkDeletes(ctx context.Context, head *catalog.Table, manifests []iceberg.ManifestFile, removed []catalog.File) error {
	planned := b.change.Write.Sequence
	for _, manifest := range manifests {
		if len(removed) == 0 || manifest.ManifestContent() != iceberg.ManifestContentDeletes || manifest.SequenceNum() <= planned {
			continue
		}
		if err := head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
			deletes := catalog.File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()}
			if entry.Status() == iceberg.EntryStatusDELETED || deletes.Sequence <= planned {
				return nil
			}
			// An equality delete within a partition does not follow its rows into another spec.
			if deletes.ContentType() == iceberg.EntryContentEqDeletes && (head.Global(deletes) || int(deletes.SpecID()) == b.change.Spec.ID) {
				return nil
			}
			for _, file := range removed {
				if file.IsData() && head.MayApply(deletes, file) {
					return stale("rows of %s were deleted meanwhile", file.FilePath())
				}
			}
			return nil
		}); err != nil {
			return err
		}
	}
	return nil
}

func (b *builder) removals() map[string]bool {
	paths := make(map[string]bool, len(b.change.Remove))
	for _, path := range b.change.Remove {
		paths[path] = true
	}
	return paths
}
