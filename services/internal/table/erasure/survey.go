package erasure

import (
	"context"
	"errors"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// survey is what a table's kept snapshots and its view are made of. It holds a line for each manifest, and of each file
// only the path and the number of rows.
//
// Cleaning goes on beside an erasure. So a file that is missing is no error here: its snapshots have expired.
type survey struct {
	// table is the newest version that was surveyed.
	table *catalog.Table
	// snapshots are those whose manifest list exists, oldest first. They have no summary. The view's is not among them.
	snapshots []*catalog.Snapshot
	lists     map[string]bool
	// manifests are in the order in which they were met. manifestPaths has their paths.
	manifests     []listedManifest
	manifestPaths map[string]bool
	// rows has, by path, the number of rows of each file that is live in some snapshot. It is filled by eachFile.
	rows map[string]int64
	// tagged is set if a hook has given tags to some snapshot.
	tagged bool
}

// listedManifest is a manifest with the columns of the oldest snapshot that has it. No file in it has any other.
type listedManifest struct {
	iceberg.ManifestFile
	columns *schema.Field
}

func newSurvey() *survey {
	return &survey{lists: map[string]bool{}, manifestPaths: map[string]bool{}, rows: map[string]int64{}}
}

type snapshotWithColumns struct {
	*catalog.Snapshot
	columns *schema.Field
}

// extend takes in what a later version of the table has beyond the survey.
func (s *survey) extend(ctx context.Context, head *catalog.Table) error {
	added, err := s.snapshotsBeyond(ctx, head)
	if err != nil {
		return err
	}
	s.table = head
	fetch := func(snapshot snapshotWithColumns) (manifestList, error) {
		return readList(ctx, head, snapshot.Snapshot)
	}
	err = inOrder(added, fetch, func(snapshot snapshotWithColumns, list manifestList) error {
		if !list.missing {
			s.snapshots = append(s.snapshots, &catalog.Snapshot{SnapshotFields: snapshot.SnapshotFields})
			s.addList(snapshot, list.manifests)
		}
		return nil
	})
	if err != nil {
		return err
	}

	current, err := view.Current(ctx, head)
	if current == nil || current.Current() == nil {
		return err
	}
	return s.addView(ctx, current.Current(), current.Columns())
}

// snapshotsBeyond returns the snapshots that may have files and are new to the survey, oldest first.
func (s *survey) snapshotsBeyond(ctx context.Context, head *catalog.Table) (added []snapshotWithColumns, err error) {
	add := func(snapshot *catalog.Snapshot, written *catalog.Schema) (bool, error) {
		columns := head.Columns()
		if written != nil {
			columns = written.Root
		}
		s.tagged = s.tagged || strings.Contains(string(snapshot.RawSummary), `"`+commit.TagPrefix)
		added = append(added, snapshotWithColumns{&catalog.Snapshot{SnapshotFields: snapshot.SnapshotFields}, columns})
		return true, nil
	}
	if s.table != nil {
		err = head.History(ctx, s.table.LastSequence, add)
		return added, err
	}

	cleaned, err := expiry.CleanedThrough(ctx, head)
	if err != nil {
		return nil, err
	}
	// A tag keeps a snapshot past its turn.
	for _, snapshot := range head.Snapshots {
		if snapshot.Sequence <= cleaned {
			_, _ = add(snapshot, head.SchemaByID(snapshot.SchemaID)) // add never fails
		}
	}
	err = head.History(ctx, cleaned, add)
	return added, err
}

// addView takes in the snapshot of a version of the view.
func (s *survey) addView(ctx context.Context, snapshot *catalog.Snapshot, columns *schema.Field) error {
	list, err := readList(ctx, s.table, snapshot)
	if err == nil && !list.missing {
		s.addList(snapshotWithColumns{snapshot, columns}, list.manifests)
	}
	return err
}

func (s *survey) addList(snapshot snapshotWithColumns, manifests []iceberg.ManifestFile) {
	s.lists[snapshot.ManifestList] = true
	for _, manifest := range manifests {
		if !s.manifestPaths[manifest.FilePath()] {
			s.manifestPaths[manifest.FilePath()] = true
			s.manifests = append(s.manifests, listedManifest{manifest, snapshot.columns})
		}
	}
}

// eachEntry calls each with the entries of the manifests from an index on.
func (s *survey) eachEntry(ctx context.Context, from int, each func(listedManifest, iceberg.ManifestEntry) error) error {
	fetch := func(manifest listedManifest) (manifestContent, error) { return readManifest(ctx, s.table, manifest) }
	return inOrder(s.manifests[from:], fetch, func(manifest listedManifest, content manifestContent) error {
		for _, entry := range content.entries {
			if err := each(manifest, entry); err != nil {
				return err
			}
		}
		return nil
	})
}

// eachFile calls each with the live files of the manifests from an index on. It passes over those whose paths are in
// seen, and adds the others.
func (s *survey) eachFile(ctx context.Context, from int, seen map[string]bool, each func(Stored) error) error {
	return s.eachEntry(ctx, from, func(manifest listedManifest, entry iceberg.ManifestEntry) error {
		file := catalog.FileOf(entry)
		if entry.Status() == iceberg.EntryStatusDELETED || seen[file.FilePath()] {
			return nil
		}
		seen[file.FilePath()] = true
		s.rows[file.FilePath()] = file.Count()
		return each(storedOf(file, manifest.columns))
	})
}

// storedOf narrows a snapshot's columns to those that an equality delete file has.
func storedOf(file catalog.File, columns *schema.Field) Stored {
	if file.ContentType() != iceberg.EntryContentEqDeletes {
		return Stored{file, columns}
	}
	var paths []schema.Path
	for _, id := range file.EqualityFieldIDs() {
		if path := columns.FindID(id); path != nil {
			paths = append(paths, slices.Clone(path))
		}
	}
	return Stored{file, columns.Select(paths...)}
}

type manifestList struct {
	manifests []iceberg.ManifestFile
	missing   bool
}

func readList(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) (manifestList, error) {
	manifests, err := table.Manifests(ctx, snapshot)
	if errors.Is(err, store.ErrNotFound) {
		return manifestList{missing: true}, nil
	}
	return manifestList{manifests: manifests}, err
}

type manifestContent struct {
	entries []iceberg.ManifestEntry
	missing bool
}

func readManifest(ctx context.Context, table *catalog.Table, manifest listedManifest) (content manifestContent, err error) {
	err = table.Entries(ctx, manifest.ManifestFile, func(entry iceberg.ManifestEntry) error {
		content.entries = append(content.entries, entry)
		return nil
	})
	if errors.Is(err, store.ErrNotFound) {
		return manifestContent{missing: true}, nil
	}
	return content, err
}

// EachKeptFile calls each once with every file that a kept snapshot of a table has, or its view.
func EachKeptFile(ctx context.Context, table *catalog.Table, each func(catalog.File) error) error {
	kept := newSurvey()
	if err := kept.extend(ctx, table); err != nil {
		return err
	}
	return kept.eachFile(ctx, 0, map[string]bool{}, func(file Stored) error { return each(file.File) })
}
