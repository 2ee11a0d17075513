package removal

import (
	"cmp"
	"context"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// survey is the live files of one version, as a selector sees them. Its data files have no statistics but the bounds of
// the columns that equality deletes go by.
type survey struct {
	head *catalog.Table
	// keyed is set if the table has a record key.
	keyed bool
	// candidates are the data files that may lose rows, oldest first. whole has the paths of those that surely lose all.
	candidates []catalog.File
	whole      map[string]bool
	// spared are the other data files. They are kept only if the table has delete files.
	spared      []catalog.File
	deleteFiles []catalog.File
}

// newSurvey spares the files that were appended after a sequence number. A removal that took those on would never be
// done with the very files that compaction replaces next.
func newSurvey(ctx context.Context, head *catalog.Table, selector Selector, appendedAfter int64) (*survey, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, err
	}
	deletesFirst := slices.SortedStableFunc(slices.Values(manifests), func(a, b iceberg.ManifestFile) int {
		return cmp.Compare(b.ManifestContent(), a.ManifestContent())
	})

	s := &survey{head: head, keyed: len(state.Key) > 0, whole: map[string]bool{}}
	var equalityIDs []int
	add := func(file catalog.File) error {
		if !file.IsData() {
			s.deleteFiles = append(s.deleteFiles, file)
			equalityIDs = append(equalityIDs, file.EqualityFieldIDs()...)
			slices.Sort(equalityIDs)
			equalityIDs = slices.Compact(equalityIDs)
			return nil
		}
		verdict := selector.Judge(file)
		if file.Sequence > appendedAfter && wasAppended(head, file) {
			verdict = NoRow
		}
		if verdict == NoRow && len(s.deleteFiles) == 0 {
			return nil
		}
		light, err := head.WithBoundsOf(file, equalityIDs)
		if verdict == NoRow {
			s.spared = append(s.spared, light)
		} else {
			s.candidates = append(s.candidates, light)
			s.whole[file.FilePath()] = verdict == EveryRow
		}
		return err
	}
	for _, manifest := range deletesFirst {
		if err := head.EachLiveFile(ctx, manifest, add); err != nil {
			return nil, err
		}
	}
	catalog.SortBySequence(s.candidates)
	return s, nil
}

// wasAppended reports whether a file is known to have come with one of lakemill's appends, and so to hold no older row.
func wasAppended(head *catalog.Table, file catalog.File) bool {
	snapshot := head.Snapshot(commit.SnapshotOf(file.FilePath()))
	return snapshot != nil && snapshot.Summary()["operation"] == commit.Append
}

// deletePathsOf returns the paths of the delete files that may apply to a data file, sorted.
func deletePathsOf(ctx context.Context, deletes *scan.Deletes, data catalog.File) ([]string, error) {
	positions, _, err := deletes.Positions(ctx, data)
	var paths []string
	for _, file := range slices.Concat(positions, deletes.Equalities(data)) {
		paths = append(paths, file.FilePath())
	}
	slices.Sort(paths)
	return paths, err
}

// idleDeletes returns the paths of the delete files that apply to no data file once some have left the table.
func (s *survey) idleDeletes(ctx context.Context, leaving map[string]bool) ([]string, error) {
	if len(s.deleteFiles) == 0 {
		return nil, nil
	}
	deletes := scan.NewDeletes(s.head, s.deleteFiles)
	needed := map[string]bool{}
	for _, data := range slices.Concat(s.candidates, s.spared) {
		if leaving[data.FilePath()] {
			continue
		}
		paths, err := deletePathsOf(ctx, deletes, data)
		if err != nil {
			return nil, err
		}
		for _, path := range paths {
			needed[path] = true
		}
	}

	var idle []string
	for _, file := range s.deleteFiles {
		if !needed[file.FilePath()] {
			idle = append(idle, file.FilePath())
		}
	}
	return idle, nil
}
