package maintenance

import (
	"context"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// forks follows a table's history for snapshots that do not build on the one before them: those after
// a rollback, and those of a branch. Such a one can have files that an earlier snapshot removed.
type forks struct {
	tableID string
	last    *catalog.Snapshot
	found   []*catalog.Snapshot
}

// after returns those with a sequence number above the given one. It reads each snapshot once.
func (f *forks) after(ctx context.Context, head *catalog.Table, sequence int64) ([]*catalog.Snapshot, error) {
	if f.tableID != head.UUID {
		*f = forks{tableID: head.UUID}
	}
	from := sequence
	if f.last != nil {
		from = f.last.Sequence
	}
	err := head.History(ctx, from, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if f.last != nil && !follows(snapshot, f.last) {
			f.found = append(f.found, snapshot)
		}
		f.last = snapshot
		return true, nil
	})
	f.found = slices.DeleteFunc(f.found, func(s *catalog.Snapshot) bool { return s.Sequence <= sequence })
	return f.found, err
}

func follows(next, snapshot *catalog.Snapshot) bool {
	return next.ParentID != nil && *next.ParentID == snapshot.ID
}

// spared are the files that cleaning passes over: those of the snapshots that stay out of turn, and
// those that a later fork builds on. cleaned is how far cleaning has come.
func (h *historian) spared(ctx context.Context, head *catalog.Table, cleaned int64) (map[string]bool, error) {
	kept, err := h.forks.after(ctx, head, cleaned)
	kept = slices.Clone(kept)
	for _, snapshot := range head.Snapshots {
		if isPinned(head, snapshot) || snapshot.Sequence <= cleaned {
			kept = append(kept, snapshot)
		}
	}
	files := map[string]bool{}
	for _, snapshot := range kept {
		if err == nil {
			err = addReachable(ctx, head, snapshot, files)
		}
		if errors.Is(err, store.ErrNotFound) && head.Snapshot(snapshot.ID) == nil {
			// An engine has expired the fork and deleted its list, so all after it must be read.
			err = addHistory(ctx, head, snapshot.Sequence, files)
		}
	}
	return files, err
}

// addHistory adds the files of every snapshot after a sequence number. One that has left the metadata
// may be gone, if an engine expired it; any other that cannot be read is an error.
func addHistory(ctx context.Context, head *catalog.Table, after int64, keys map[string]bool) error {
	return head.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		err := addReachable(ctx, head, snapshot, keys)
		if errors.Is(err, store.ErrNotFound) && head.Snapshot(snapshot.ID) == nil {
			return true, nil
		}
		return true, err
	})
}

// isPinned reports whether a tag or a branch other than main names the snapshot.
func isPinned(head *catalog.Table, snapshot *catalog.Snapshot) bool {
	for name, ref := range head.Refs {
		if name != catalog.MainBranch && ref.SnapshotID == snapshot.ID {
			return true
		}
	}
	return false
}

// addReachable adds the key of every file that a snapshot needs. A truncate needs those that it removed, for `scan --added`.
func addReachable(ctx context.Context, head *catalog.Table, snapshot *catalog.Snapshot, keys map[string]bool) error {
	add := func(url string) (isNew bool) {
		key, err := head.Key(url)
		isNew, keys[key] = err != nil || !keys[key], true
		return isNew
	}
	add(snapshot.ManifestList)
	manifests, err := head.Manifests(ctx, snapshot)
	for _, manifest := range manifests {
		if err == nil && add(manifest.FilePath()) {
			err = head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
				if entry.Status() != iceberg.EntryStatusDELETED {
					add(entry.DataFile().FilePath())
				}
				return nil
			})
		}
	}
	if err != nil || !isTruncate(snapshot) {
		return err
	}
	removed, err := head.RemovedFiles(ctx, snapshot)
	for _, file := range removed {
		add(file.FilePath())
	}
	return err
}
