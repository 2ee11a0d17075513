package upkeep

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/order"
	"github.com/lakemill/lakemill/services/internal/partition"
	"github.com/lakemill/lakemill/services/internal/scan"
	"github.com/lakemill/lakemill/services/internal/settings"
	"github.com/lakemill/lakemill/services/internal/totals"
)

// inventory remembers the live files of each manifest, without their column statistics. Manifests
// never change, so a plan reads only those that are new since the last.
type inventory map[string][]catalog.File

func (inv *inventory) files(ctx context.Context, head *catalog.Table) ([]catalog.File, error) {
	manifests, err := head.Manifests(ctx, head.Current())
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
				file, err := head.WithoutStatistics(catalog.File{DataFile: entry.DataFile(), Sequence: entry.SequenceNum()})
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
	tasks []task
	full  bool
	// deletes are the table's delete files, and targets has for each the data files that it still
	// applies to.
	deletes []catalog.File
	targets map[string]map[string]bool
}

// task is files that are rewritten together.
type task struct {
	files []catalog.File
	why   []string
	minor bool
}

func (t task) bytes() (total int64) {
	for _, file := range t.files {
		total += file.FileSizeBytes()
	}
	return total
}

// idleDeletes reports whether some delete file applies to nothing.
func (p *plan) idleDeletes() bool {
	return slices.ContainsFunc(slices.Collect(maps.Values(p.targets)), func(targets map[string]bool) bool { return len(targets) == 0 })
}

// retire takes note that data files are removed, and returns the delete files that can go with them.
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

func (c *compactor) plan(ctx context.Context, head *catalog.Table, s *settings.Table, o *order.Progress) (*plan, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	occasion := Occasion{
		Asked: o != nil, Full: o != nil && o.Full, SinceMinor: time.Since(state.LastMinor), SinceFull: time.Since(state.LastFull),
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
		known, err := totals.FromStatistics(ctx, head)
		if err != nil || known != nil && !slices.ContainsFunc(slices.Collect(maps.Values(known)), func(t *totals.Partition) bool { return mayBeDue(t, s, occasion) }) {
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

func (c *compactor) choose(ctx context.Context, p *plan, files []catalog.File, s *settings.Table, occasion Occasion) error {
	byPartition := map[string][]catalog.File{}
	for _, file := range files {
		if file.IsData() {
			byPartition[p.head.PartitionKey(file)] = append(byPartition[p.head.PartitionKey(file)], file)
		} else {
			p.deletes, p.targets[file.FilePath()] = append(p.deletes, file), map[string]bool{}
		}
	}
	deletes := scan.NewDeletes(p.head, p.deletes)
	// Files of older specs scatter over the new partitions, so they go together, to make few files.
	var older task
	for _, key := range slices.Sorted(maps.Keys(byPartition)) {
		usable, candidates, err := c.candidates(ctx, p, deletes, byPartition[key])
		if err != nil {
			return err
		}
		own := &task{}
		if len(candidates) > 0 && candidates[0].OldSpec {
			own = &older
		}
		for _, choice := range Plan(candidates, s, occasion) {
			own.files, own.why, own.minor = append(own.files, usable[choice.Index]), append(own.why, choice.Why), own.minor || choice.Minor
		}
		if len(own.files) > 0 && (own != &older || older.bytes() >= commitBytes) {
			p.tasks, *own = append(p.tasks, *own), task{}
		}
	}
	if len(older.files) > 0 {
		p.tasks = append(p.tasks, older)
	}
	return nil
}

// candidates describes one partition's data files, but for the damaged ones.
func (c *compactor) candidates(ctx context.Context, p *plan, deletes *scan.Deletes, files []catalog.File) (usable []catalog.File, candidates []Candidate, err error) {
	var partitionRows int64
	for _, file := range files {
		partitionRows += file.Count()
	}
	for _, file := range files {
		applying, positions, err := deletes.For(ctx, file)
		if err != nil {
			return nil, nil, err
		}
		candidate := Candidate{Format: file.Format(), Bytes: file.FileSizeBytes(), Rows: file.Count(), Deleted: int64(len(positions)), OldSpec: int(file.SpecID()) != p.spec.ID}
		for _, each := range applying {
			// Which rows an equality delete hits is unknown until they are read, so take a fair share.
			if p.targets[each.FilePath()][file.FilePath()] = true; each.ContentType() == iceberg.EntryContentEqDeletes {
				candidate.Deleted += 1 + each.Count()*file.Count()/max(partitionRows, 1)
			}
		}
		candidate.Deleted = min(candidate.Deleted, candidate.Rows)
		if write := commit.WriteOf(file.FilePath()); strings.HasPrefix(write, commit.OwnerUpkeep) {
			candidate.Rewrite = write
		}
		if _, damaged := c.damaged[file.FilePath()]; !damaged {
			usable, candidates = append(usable, file), append(candidates, candidate)
		}
	}
	return usable, candidates, nil
}
