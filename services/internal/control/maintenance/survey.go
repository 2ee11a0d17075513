package maintenance

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// inventory remembers the live files of each manifest, with no statistics but the key's bounds. Manifests
// never change, so a plan reads only those that are new since the last.
type inventory map[string][]catalog.File

func (inv *inventory) files(ctx context.Context, head *catalog.Table) ([]catalog.File, error) {
	manifests, err := head.Manifests(ctx, head.Current())
	if err != nil {
		return nil, err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	next := inventory{}
	var all []catalog.File
	for _, manifest := range slices.Backward(manifests) {
		files, known := (*inv)[manifest.FilePath()]
		if !known {
			if err := head.Entries(ctx, manifest, func(entry iceberg.ManifestEntry) error {
				if entry.Status() == iceberg.EntryStatusDELETED {
					return nil
				}
				file, err := head.WithBoundsOf(catalog.File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()}, state.Key)
				files = append(files, file)
				return err
			}); err != nil {
				return nil, err
			}
		}
		next[manifest.FilePath()], all = files, append(all, files...)
	}
	*inv = next
	slices.SortStableFunc(all, func(a, b catalog.File) int { return cmp.Compare(a.Sequence, b.Sequence) })
	return all, nil
}

// plan is what to rewrite in one version of a table.
type plan struct {
	head  *catalog.Table
	spec  partition.Spec
	tasks []fileGroup
	full  bool
	// targets has, for each of the table's delete files, the data files that it still applies to.
	deletes *scan.Deletes
	targets map[string]map[string]bool
}

// fileGroup is files that are rewritten together.
type fileGroup struct {
	files []catalog.File
	why   []string
	minor bool
	// folds are files that stay, and get one position delete file in place of their deletes.
	folds []catalog.File
}

func (t fileGroup) bytes() (total int64) {
	for _, file := range t.files {
		total += file.FileSizeBytes()
	}
	return total
}

// idleDeletes reports whether some delete file applies to nothing.
func (p *plan) idleDeletes() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.targets)), func(targets map[string]bool) bool { return len(targets) == 0 })
}

// retire takes note that data files are removed or folded, and returns the delete files that can go with them.
func (p *plan) retire(removed []string) (paths []string) {
	for deletes, targets := range p.targets {
		for _, path := range removed {
			delete(targets, path)
		}
		if len(targets) == 0 {
			paths = append(paths, deletes)
			delete(p.targets, deletes)
		}
	}
	return paths
}

func (c *compactor) plan(ctx context.Context, head *catalog.Table, s *settings.Table, o *task.Progress) (*plan, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	occasion := Occasion{
		Asked: o != nil, Full: o.Optimize().Full, SinceMinor: time.Since(state.LastMinor), SinceFull: time.Since(state.LastFull),
		Untouched: state.FullSequence == head.LastSequence,
	}
	p := &plan{head: head, full: occasion.Full || occasion.periodicFull(s), targets: map[string]map[string]bool{}}
	if !occasion.allowed(s) {
		return p, nil
	}
	// The writer binds the same terms, so a changed partitioning needs no new event to take effect.
	if p.spec, err = commit.SpecFor(head.Metadata, s.PartitionBy, head.Columns(), head.Specs); err != nil {
		return nil, err
	}
	if s.Metadata && c.inventory == nil {
		known, err := partitionstats.FromStatistics(ctx, head)
		if err != nil || known != nil && !slices.ContainsFunc(slices.Collect(maps.Values(known)), func(t *partitionstats.Partition) bool { return mayBeDue(t, s, occasion) }) {
			return p, err
		}
	}
	files, err := c.inventory.files(ctx, head)
	if err != nil {
		return nil, err
	}
	maps.DeleteFunc(c.damaged, func(path string, d damage) bool {
		return time.Since(d.at) > damagedRest || !slices.ContainsFunc(files, func(f catalog.File) bool { return f.FilePath() == path })
	})
	return p, c.choose(ctx, p, files, s, occasion)
}
