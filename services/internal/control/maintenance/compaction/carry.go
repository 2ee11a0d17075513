package compaction

import (
	"context"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// A writer that deletes by position goes on naming the old files while they are rewritten. The rewrite's commit carries
// those deletes over to the new files, so neither has to wait for the other's work, nor do it again.

// filesAtOnce is how many delete files a carrier reads or stores side by side.
const filesAtOnce = 16

// catchUpWithWriter makes a change fit the table as its writer has left it, and returns with that writer waiting until
// resumeWriter. It does nothing if moves is nil.
func (r *run) catchUpWithWriter(ctx context.Context, change *commit.Change, moves *rewrite.Moves) error {
	if moves == nil || r.writerPaused {
		return nil
	}
	// Hooks that refuse the rewrite or time out do so while the writer still runs. The commit asks them again only if
	// it has other files by then.
	if err := r.Committer.RunHooks(ctx, change); err != nil {
		return err
	}

	c := newCarrier(change, moves)
	// The first round takes most of the deletes, while the writer still runs.
	earlier := r.Committer.Head()
	if _, err := r.collectDeletes(ctx, c, earlier); err != nil {
		return err
	}

	r.writerPaused = r.Committer.Rewriting.LockUnlessDone(ctx)
	if !r.writerPaused {
		return ctx.Err()
	}
	newest, err := r.Committer.Load(ctx)
	if err != nil {
		return err
	}
	if commit.RolledBack(newest, earlier.CurrentSnapshotID, earlier.LastSequence) {
		c = newCarrier(change, moves)
	}
	live, err := r.collectDeletes(ctx, c, newest)
	if err != nil {
		return err
	}
	writer := deletion.Writer{Store: r.Store, Table: newest, Write: change.Write, Format: r.settings.TargetFormat}
	if err := c.storeDeletes(ctx, writer); err != nil {
		return err
	}
	c.updateRemoval(live)
	change.Carried = newest.Current()
	return nil
}

// collectDeletes has the carrier read the delete files of a version that are new to it. It returns the version's live files.
func (r *run) collectDeletes(ctx context.Context, c *carrier, head *catalog.Table) ([]catalog.File, error) {
	live, err := r.liveFiles(ctx, head)
	if err != nil {
		return nil, err
	}
	reads, ctx := errgroup.WithContext(ctx)
	reads.SetLimit(filesAtOnce)
	for _, file := range live {
		if c.mustRead(head, file) {
			c.seen[file.FilePath()] = true
			reads.Go(func() error { return fault.Guard(func() error { return c.read(ctx, head, file) }) })
		}
	}
	return live, reads.Wait()
}

// carrier works out which rows of a rewrite's new files were deleted since its plan.
type carrier struct {
	change *commit.Change
	moves  *rewrite.Moves
	// inputs has the rewritten files by path.
	inputs map[string]*rewrite.Input
	// seen has the paths of the delete files that were read.
	seen map[string]bool

	// mu guards gone, which has the deleted rows of each of the moves' outputs.
	mu   sync.Mutex
	gone []scan.Bitmap
}

func newCarrier(change *commit.Change, moves *rewrite.Moves) *carrier {
	c := &carrier{
		change: change,
		moves:  moves,
		inputs: map[string]*rewrite.Input{},
		seen:   map[string]bool{},
		gone:   make([]scan.Bitmap, len(moves.Outputs)),
	}
	for _, input := range moves.Inputs {
		c.inputs[input.File.FilePath()] = input
	}
	return c
}

// mustRead reports whether a file has position deletes that the rewrite may not know of.
func (c *carrier) mustRead(head *catalog.Table, file catalog.File) bool {
	if file.ContentType() != iceberg.EntryContentPosDeletes || file.Sequence <= c.change.Write.Sequence || c.seen[file.FilePath()] {
		return false
	}
	if target := file.OnlyTarget(); target != "" {
		return c.inputs[target] != nil
	}
	return slices.ContainsFunc(c.moves.Inputs, func(input *rewrite.Input) bool { return head.MayApply(file, input.File) })
}

func (c *carrier) read(ctx context.Context, head *catalog.Table, deletes catalog.File) error {
	return scan.EachDelete(ctx, head, deletes, func(path []byte, position int64) {
		input := c.inputs[string(path)]
		if input == nil {
			return
		}
		// A row that the rewrite left out was deleted before the plan, and a merge of delete files names it again.
		output, moved, kept := input.Find(position)
		if !kept {
			return
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.gone[output] = c.gone[output].With(moved, c.moves.Outputs[output].Count())
	})
}

// storeDeletes gives each new file that has deleted rows a delete file, and adds that to the change.
func (c *carrier) storeDeletes(ctx context.Context, writer deletion.Writer) error {
	var puts []func(context.Context) error
	for i, gone := range c.gone {
		if gone == nil {
			continue
		}
		carried, err := writer.Encode(c.moves.Outputs[i], c.change.Spec, gone)
		if err != nil {
			return err
		}
		c.change.Add = append(c.change.Add, carried.File)
		puts = append(puts, carried.Put)
	}

	uploads, ctx := errgroup.WithContext(ctx)
	uploads.SetLimit(filesAtOnce)
	for _, put := range puts {
		uploads.Go(func() error { return fault.Guard(func() error { return put(ctx) }) })
	}
	return uploads.Wait()
}

// updateRemoval makes the change remove the delete files that its inputs have now. The writer has merged some of those
// that the plan knew into others.
func (c *carrier) updateRemoval(live []catalog.File) {
	planned := map[string]bool{}
	for _, path := range c.change.Remove {
		planned[path] = true
	}
	// The inputs stay in the list even if they are gone, so that the commit is then refused.
	var remove []string
	for _, input := range c.moves.Inputs {
		remove = append(remove, input.File.FilePath())
	}
	for _, file := range live {
		if !file.IsData() && (planned[file.FilePath()] || c.inputs[file.OnlyTarget()] != nil) {
			remove = append(remove, file.FilePath())
		}
	}
	c.change.Remove = remove
}
