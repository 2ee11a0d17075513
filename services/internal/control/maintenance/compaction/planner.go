package compaction

import (
	"context"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// plan works out what to rewrite in a version of the table. It reads no more than it needs to find that nothing is due:
// first the settings, then the partition statistics, and only then the manifests.
func (r *run) plan(ctx context.Context, head *catalog.Table) (*plan, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	occasion := periodicOccasion(head, state)
	occasion.Asked = r.progress != nil
	occasion.Full = r.progress.Optimize().Full
	p := &plan{head: head, full: occasion.Full || occasion.periodicFull(r.settings), targets: map[string]map[string]bool{}}
	if !occasion.allowed(r.settings) {
		return p, nil
	}
	r.quiet.note(head.UUID, sighting{sequence: head.LastSequence, at: time.Now()}, r.settings.Maintenance.MinorInterval)

	// The writer binds the same terms, so a changed partitioning needs no new event to take effect.
	p.spec, err = commit.SpecFor(head.Metadata, r.settings.PartitionBy, head.Columns(), head.Specs)
	if err != nil {
		return nil, err
	}
	// Once the manifests are cached, they cost less than the statistics do.
	if r.settings.Metadata && !r.manifestsCached {
		nothingDue, err := statisticsShowNothingDue(ctx, head, r.settings, occasion)
		if nothingDue || err != nil {
			return p, err
		}
	}

	files, err := r.liveFiles(ctx, head)
	if err != nil {
		return nil, err
	}
	p.manifests, err = r.manifestsOf(ctx, head, state)
	if err != nil {
		return nil, err
	}
	r.damaged.prune(files)
	planner := planner{run: r, result: p, occasion: occasion}
	return p, planner.planFiles(ctx, files)
}

// periodicOccasion is that of a plan which nobody has asked for.
func periodicOccasion(head *catalog.Table, state commit.State) Occasion {
	return Occasion{
		SinceMinor: time.Since(state.LastMinor),
		SinceFull:  time.Since(state.LastFull),
		Untouched:  state.FullSequence == head.LastSequence,
	}
}

// liveFiles returns the table's files in the order of their commits, with no statistics but the bounds of the record key.
func (c *Compactor) liveFiles(ctx context.Context, head *catalog.Table) ([]catalog.File, error) {
	state, err := commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	files, err := head.LightFiles(ctx, c.Committer.FileCache(), state.Key)
	if err != nil {
		return nil, err
	}
	c.manifestsCached = true
	return files, nil
}

// planner fills in a plan from a table's files, by the rules in rules.go.
type planner struct {
	*run
	result   *plan
	occasion Occasion
}

// partitionFiles are the data files of one partition, but for the damaged ones.
type partitionFiles struct {
	// files, candidates and positionFiles have one element for each data file. positionFiles counts its position delete files.
	files         []catalog.File
	candidates    []Candidate
	positionFiles []int
	// unfitPositions is set for each data file that has an Avro position delete file in a table that is to be Parquet.
	unfitPositions []bool
	// equalityFiles are the paths of the equality delete files that may apply to any of the files.
	equalityFiles map[string]bool
	// occasion is the plan's, as it applies to this partition.
	occasion Occasion
	// fold is set if the partition's deletes are to be folded.
	fold bool
}

// surplusDeleteFiles counts the delete files that the worst placed data file has beyond one position delete file, or
// beyond those that a writer which deletes by position merges by itself.
func (p *partitionFiles) surplusDeleteFiles(s *settings.Table) int {
	allowed := 1
	if s.DeletesByPosition() {
		allowed = deletion.MostFiles
	}
	most := allowed
	for _, count := range p.positionFiles {
		most = max(most, count)
	}
	return len(p.equalityFiles) + most - allowed
}

// hasUnfitDeletes reports whether any delete file is of a kind that some engines cannot read.
func (p *partitionFiles) hasUnfitDeletes() bool {
	return len(p.equalityFiles) > 0 || slices.Contains(p.unfitPositions, true)
}

func (p *partitionFiles) ofOldSpec() bool { return len(p.candidates) > 0 && p.candidates[0].OldSpec }

func (pl *planner) planFiles(ctx context.Context, files []catalog.File) error {
	p := pl.result
	p.deletes = scan.NewDeletes(p.head, files)
	defer p.deletes.FreeKeys()

	partitions, err := pl.surveyAll(ctx, files)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(partitions, func(part *partitionFiles) bool { return part.fold }) {
		// Counting the deleted rows takes as much memory as a rewrite, which then keeps the slot.
		if err := pl.takeSlot(ctx); err != nil {
			return err
		}
		// A delete file that reaches every partition can go only once all of them are folded.
		if hasGlobalDeletes(p.head, files) {
			for _, part := range partitions {
				part.fold = true
			}
		}
	}
	return pl.group(ctx, partitions)
}

func hasGlobalDeletes(head *catalog.Table, files []catalog.File) bool {
	return slices.ContainsFunc(files, func(f catalog.File) bool {
		return f.ContentType() == iceberg.EntryContentEqDeletes && head.Global(f)
	})
}

// surveyAll surveys each partition, in the order of their keys.
func (pl *planner) surveyAll(ctx context.Context, files []catalog.File) ([]*partitionFiles, error) {
	byPartition := map[string][]catalog.File{}
	for _, file := range files {
		if !file.IsData() {
			pl.result.targets[file.FilePath()] = map[string]bool{}
			continue
		}
		key := pl.result.head.PartitionKey(file)
		byPartition[key] = append(byPartition[key], file)
	}

	var partitions []*partitionFiles
	for _, key := range slices.Sorted(maps.Keys(byPartition)) {
		part, err := pl.survey(ctx, byPartition[key])
		if err != nil {
			return nil, err
		}
		part.fold = FoldDue(part.candidates, part.surplusDeleteFiles(pl.settings), pl.settings, part.occasion) ||
			part.hasUnfitDeletes() && convertsDeletes(pl.settings, part.occasion)
		partitions = append(partitions, part)
	}
	return partitions, nil
}

// survey finds the delete files of one partition's data files, and notes them in the plan's targets.
//
// It reads no data file, so it cannot know which rows an equality delete hits. It shares the rows of such a delete file
// out among the data files that it may apply to, by their number of rows.
func (pl *planner) survey(ctx context.Context, files []catalog.File) (*partitionFiles, error) {
	p := pl.result
	equalitiesOf := make([][]catalog.File, len(files))
	rowsReached := map[string]int64{}
	for i, file := range files {
		equalitiesOf[i] = p.deletes.Equalities(file)
		for _, deletes := range equalitiesOf[i] {
			rowsReached[deletes.FilePath()] += file.Count()
		}
	}

	part := &partitionFiles{equalityFiles: map[string]bool{}, occasion: pl.occasion}
	var newest int64
	for i, file := range files {
		newest = max(newest, file.Sequence)
		positions, deleted, err := p.deletes.Positions(ctx, file)
		if err != nil {
			return nil, err
		}
		for _, deletes := range equalitiesOf[i] {
			part.equalityFiles[deletes.FilePath()] = true
			deleted += deletes.Count() * file.Count() / max(rowsReached[deletes.FilePath()], 1)
		}
		for _, deletes := range slices.Concat(positions, equalitiesOf[i]) {
			p.targets[deletes.FilePath()][file.FilePath()] = true
			newest = max(newest, deletes.Sequence)
		}
		if pl.damaged.has(file) {
			continue
		}
		part.files = append(part.files, file)
		part.candidates = append(part.candidates, candidateOf(file, deleted, p.spec.ID))
		part.positionFiles = append(part.positionFiles, len(positions))
		hasAvro := slices.ContainsFunc(positions, func(deletes catalog.File) bool { return deletes.Format() == datafile.Avro })
		part.unfitPositions = append(part.unfitPositions, hasAvro && pl.settings.TargetFormat == datafile.Parquet)
	}
	part.occasion.SinceMinor = max(pl.occasion.SinceMinor, pl.quiet.quietFor(newest, time.Now()))
	return part, nil
}

func candidateOf(file catalog.File, deleted int64, specID int) Candidate {
	candidate := Candidate{
		Format:  file.Format(),
		Bytes:   file.FileSizeBytes(),
		Rows:    file.Count(),
		Deleted: min(deleted, file.Count()),
		OldSpec: int(file.SpecID()) != specID,
	}
	if write := commit.WriteOf(file.FilePath()); strings.HasPrefix(write, commit.OwnerMaintenance) {
		candidate.Rewrite = write
	}
	return candidate
}

// group gives the plan one group for each partition that has work. The files of older specs scatter over the new
// partitions, so they share groups, which then make few files.
func (pl *planner) group(ctx context.Context, partitions []*partitionFiles) error {
	var ofOldSpecs fileGroup
	for _, part := range partitions {
		if !part.ofOldSpec() {
			var own fileGroup
			if err := pl.addWork(ctx, &own, part); err != nil {
				return err
			}
			pl.result.addGroup(own)
			continue
		}
		if err := pl.addWork(ctx, &ofOldSpecs, part); err != nil {
			return err
		}
		if ofOldSpecs.bytes() >= commitBytes {
			pl.result.addGroup(ofOldSpecs)
			ofOldSpecs = fileGroup{}
		}
	}
	pl.result.addGroup(ofOldSpecs)
	return nil
}

// addWork adds a partition's rewrites and folds to a group. After a fold no equality delete applies to the partition.
func (pl *planner) addWork(ctx context.Context, group *fileGroup, part *partitionFiles) error {
	needsFold := make([]bool, len(part.files))
	if part.fold {
		var err error
		needsFold, err = pl.countDeleted(ctx, part)
		if err != nil {
			return err
		}
	}

	for _, choice := range Choose(part.candidates, pl.settings, part.occasion) {
		group.files = append(group.files, part.files[choice.Index])
		group.why = append(group.why, choice.Why)
		group.minor = group.minor || choice.Minor
		// The rewrite leaves the deleted rows out.
		needsFold[choice.Index] = false
	}
	for i, file := range part.files {
		if needsFold[i] {
			group.folds = append(group.folds, file)
			group.minor = true
		}
	}
	return nil
}

// countDeleted replaces the estimates of a partition's deleted rows with exact counts. It returns for each file whether
// it has deletes other than one position delete file that can stay.
func (pl *planner) countDeleted(ctx context.Context, part *partitionFiles) (needsFold []bool, err error) {
	needsFold = make([]bool, len(part.files))
	for i, file := range part.files {
		gone, byEquality, err := pl.result.deletes.Gone(ctx, file)
		if pl.damaged.note(err) {
			continue
		}
		if err != nil {
			return nil, err
		}
		part.candidates[i].Deleted = gone.Count()
		needsFold[i] = byEquality || gone != nil && (part.positionFiles[i] > 1 || part.unfitPositions[i])
		if byEquality {
			continue
		}
		// The equality deletes hit no row of this file, so they need not stay for it.
		for path := range part.equalityFiles {
			delete(pl.result.targets[path], file.FilePath())
		}
	}
	return needsFold, nil
}
