package expiry

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// forks follows a table's history for snapshots that do not build on the one before them: those after
// a rollback, and those of a branch. Such a one can have files that an earlier snapshot removed.
type forks struct {
	// table is the version that was followed last.
	table *catalog.Table
	last  *catalog.Snapshot
	found []*catalog.Snapshot
}

// after returns the forks with a sequence number above the given one. Over all calls it reads each snapshot once.
func (f *forks) after(ctx context.Context, head *catalog.Table, sequence int64) ([]*catalog.Snapshot, error) {
	if f.table == nil || f.table.UUID != head.UUID || !catalog.SameLists(f.table, head) {
		*f = forks{}
	}
	f.table = head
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

// follows reports whether next builds on a snapshot.
func follows(next, snapshot *catalog.Snapshot) bool {
	return next.ParentID != nil && *next.ParentID == snapshot.ID
}

// retainedFiles returns the keys that must stay although a snapshot that has them expires. They are those of the
// snapshots that outlive their turn, such as tagged ones, and those that a later fork builds on.
// cleaned is the sequence number through which snapshots have been cleaned.
func (c *Cleaner) retainedFiles(ctx context.Context, head *catalog.Table, cleaned int64, pinned map[int64]bool) (map[string]bool, error) {
	forks, err := c.forks.after(ctx, head, cleaned)
	if err != nil {
		return nil, err
	}
	// A rewind that is next to be cleaned has nothing left to fear from the snapshots before it.
	isNextRewind := func(s *catalog.Snapshot) bool { return s.Sequence == cleaned+1 && commit.IsRewind(s) }
	snapshots := slices.DeleteFunc(slices.Clone(forks), isNextRewind)
	for _, snapshot := range head.Snapshots {
		if pinned[snapshot.ID] || snapshot.Sequence <= cleaned {
			snapshots = append(snapshots, snapshot)
		}
	}

	retained := fileSet{table: head, keys: map[string]bool{}}
	for _, snapshot := range snapshots {
		err := retained.addSnapshot(ctx, snapshot)
		if expiredByEngine(head, snapshot, err) {
			// The fork's own files cannot be read, so those of every snapshot after it must be.
			err = retained.addHistory(ctx, snapshot.Sequence)
		}
		if err != nil {
			return nil, err
		}
	}
	return retained.keys, nil
}

// expiredByEngine reports whether the error from reading a snapshot means only that an engine has expired it, and has
// deleted its files. For a snapshot that the metadata still has, a missing file is damage.
func expiredByEngine(head *catalog.Table, snapshot *catalog.Snapshot, err error) bool {
	return errors.Is(err, store.ErrNotFound) && head.Snapshot(snapshot.ID) == nil
}

// fileSet collects the keys of a table's files.
type fileSet struct {
	table *catalog.Table
	keys  map[string]bool
}

// add adds the file at a URL, and reports whether it may be new to the set. A URL that has no key is left out.
func (s fileSet) add(url string) (isNew bool) {
	key, err := s.table.Key(url)
	if err != nil {
		return true
	}
	isNew = !s.keys[key]
	s.keys[key] = true
	return isNew
}

// addSnapshot adds every file that a snapshot needs. A truncate also needs those that it removed, for `scan --added`.
func (s fileSet) addSnapshot(ctx context.Context, snapshot *catalog.Snapshot) error {
	s.add(snapshot.ManifestList)
	manifests, err := s.table.Manifests(ctx, snapshot)
	if err != nil {
		return err
	}
	for _, manifest := range manifests {
		isNew := s.add(manifest.FilePath())
		if !isNew {
			continue
		}
		err := s.table.EachLiveFile(ctx, manifest, func(f catalog.File) error {
			s.add(f.FilePath())
			return nil
		})
		if err != nil {
			return err
		}
	}

	if !needsRemovedFiles(snapshot) {
		return nil
	}
	removed, err := s.table.RemovedFiles(ctx, snapshot)
	for _, f := range removed {
		s.add(f.FilePath())
	}
	return err
}

// addHistory adds the files of every snapshot after a sequence number.
func (s fileSet) addHistory(ctx context.Context, after int64) error {
	return s.table.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		err := s.addSnapshot(ctx, snapshot)
		if expiredByEngine(s.table, snapshot, err) {
			return true, nil
		}
		return true, err
	})
}
