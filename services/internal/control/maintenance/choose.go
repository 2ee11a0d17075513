package maintenance

import (
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// shelf is one partition's data files, but for the damaged ones.
type shelf struct {
	files      []catalog.File
	candidates []Candidate
	// equalities are the paths of the equality delete files that may apply to any.
	equalities map[string]bool
	// positional has the number of position delete files of each.
	positional []int
}

func (c *compactor) choose(ctx context.Context, p *plan, files []catalog.File, s *settings.Table, occasion Occasion) error {
	byPartition, global := map[string][]catalog.File{}, false
	for _, file := range files {
		if file.IsData() {
			byPartition[p.head.PartitionKey(file)] = append(byPartition[p.head.PartitionKey(file)], file)
		} else {
			p.targets[file.FilePath()], global = map[string]bool{}, global || file.ContentType() == iceberg.EntryContentEqDeletes && p.head.Global(file)
		}
	}
	p.deletes = scan.NewDeletes(p.head, files)
	defer p.deletes.Rest()
	var shelves []shelf
	due, anyDue := map[int]bool{}, false
	for i, key := range slices.Sorted(maps.Keys(byPartition)) {
		found, err := c.survey(ctx, p, byPartition[key])
		if err != nil {
			return err
		}
		shelves, due[i] = append(shelves, found), FoldDue(found.candidates, len(found.equalities)+slices.Max(append(found.positional, 1))-1, s, occasion)
		anyDue = anyDue || due[i]
	}
	if anyDue {
		// Counting the deleted rows takes as much memory as a rewrite, which then keeps the slot.
		if err := c.takeSlot(ctx); err != nil {
			return err
		}
	}
	// Files of older specs scatter over the new partitions, so they go together, to make few files.
	var older fileGroup
	for i, found := range shelves {
		own := &fileGroup{}
		if len(found.candidates) > 0 && found.candidates[0].OldSpec {
			own = &older
		}
		// A delete file that reaches every partition can go only once all of them are folded.
		if err := c.fill(ctx, p, own, found, due[i] || global && anyDue, s, occasion); err != nil {
			return err
		}
		if len(own.files)+len(own.folds) > 0 && (own != &older || older.bytes() >= commitBytes) {
			p.tasks, *own = append(p.tasks, *own), fileGroup{}
		}
	}
	if len(older.files)+len(older.folds) > 0 {
		p.tasks = append(p.tasks, older)
	}
	return nil
}

// survey reads no data file. Which rows an equality delete hits is unknown until then, so each file is
// given a fair share.
func (c *compactor) survey(ctx context.Context, p *plan, files []catalog.File) (shelf, error) {
	found := shelf{equalities: map[string]bool{}}
	equalities, reached := make([][]catalog.File, len(files)), map[string]int64{}
	for i, file := range files {
		equalities[i] = p.deletes.Equalities(file)
		for _, each := range equalities[i] {
			reached[each.FilePath()] += file.Count()
		}
	}
	for i, file := range files {
		applying, deleted, err := p.deletes.Positions(ctx, file)
		if err != nil {
			return found, err
		}
		positional := len(applying)
		for _, each := range equalities[i] {
			applying, found.equalities[each.FilePath()], deleted = append(applying, each), true, deleted+each.Count()*file.Count()/max(reached[each.FilePath()], 1)
		}
		for _, each := range applying {
			p.targets[each.FilePath()][file.FilePath()] = true
		}
		candidate := Candidate{Format: file.Format(), Bytes: file.FileSizeBytes(), Rows: file.Count(), Deleted: min(deleted, file.Count()), OldSpec: int(file.SpecID()) != p.spec.ID}
		if write := commit.WriteOf(file.FilePath()); strings.HasPrefix(write, commit.OwnerMaintenance) {
			candidate.Rewrite = write
		}
		if _, damaged := c.damaged[file.FilePath()]; !damaged {
			found.files, found.candidates, found.positional = append(found.files, file), append(found.candidates, candidate), append(found.positional, positional)
		}
	}
	return found, nil
}

// fill adds a partition's work to a task. With fold it first counts each file's deleted rows, and leaves
// no equality delete that applies to the partition.
func (c *compactor) fill(ctx context.Context, p *plan, t *fileGroup, found shelf, fold bool, s *settings.Table, occasion Occasion) error {
	hit := map[int]bool{}
	for i := 0; fold && i < len(found.files); i++ {
		file := found.files[i]
		gone, byEquality, err := p.deletes.Gone(ctx, file)
		if c.noteDamage(err) {
			continue
		} else if err != nil {
			return err
		}
		if found.candidates[i].Deleted, hit[i] = gone.Count(), byEquality || found.positional[i] > 1 && gone != nil; !byEquality {
			for path := range found.equalities {
				delete(p.targets[path], file.FilePath())
			}
		}
	}
	for _, choice := range Plan(found.candidates, s, occasion) {
		t.files, t.why, t.minor = append(t.files, found.files[choice.Index]), append(t.why, choice.Why), t.minor || choice.Minor
		delete(hit, choice.Index)
	}
	for i, file := range found.files {
		if hit[i] {
			t.folds, t.minor = append(t.folds, file), true
		}
	}
	return nil
}
