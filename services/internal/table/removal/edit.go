package removal

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// edit is what a removal does to one data file. It holds for as long as the file is live and has the same delete files.
type edit struct {
	// Touched has no Rows if the file was read and has no live row to lose.
	Touched
	// deletePaths are those of the delete files that the data file had.
	deletePaths []string
	// added are the files that take its place, or its new position delete file. replaced are those that the latter takes over.
	added, replaced []catalog.File
}

// planner works out a removal's edits, and keeps them from one version of the table to the next.
type planner struct {
	Job
	// change is nil for a preview, which writes no file.
	change *commit.Change
	// began is the table's last sequence number when the removal began.
	began int64
	// edits are by the path of their data file.
	edits map[string]*edit

	// The rest is of the version in hand.
	*survey
	selector Selector
	deletes  *scan.Deletes
}

func newPlanner(job Job, first *catalog.Table, change *commit.Change) *planner {
	return &planner{Job: job, change: change, began: first.LastSequence, edits: map[string]*edit{}}
}

// plan gives each file of head that may lose rows an edit. It reads only the files that have none that still holds.
func (p *planner) plan(ctx context.Context, head *catalog.Table) error {
	sameColumns := p.survey == nil || head.Columns().Covers(p.head.Columns())
	selector, err := p.Select(ctx, head)
	if err != nil {
		return err
	}
	files, err := newSurvey(ctx, head, selector, p.began)
	if err != nil {
		return err
	}
	p.selector = selector
	p.survey = files
	p.deletes = scan.NewDeletes(head, slices.Concat(files.candidates, files.deleteFiles))
	if err := p.discardOutdated(ctx, sameColumns); err != nil {
		return err
	}

	all := catalog.TotalsOf(p.candidates).Bytes
	var done int64
	for _, file := range p.candidates {
		if p.edits[file.FilePath()] == nil {
			e, err := p.newEdit(ctx, file)
			if err != nil {
				return err
			}
			p.edits[file.FilePath()] = e
		}
		done += file.FileSizeBytes()
		if p.Progress != nil {
			p.Progress(done, all)
		}
	}
	return nil
}

// discardOutdated forgets the edits that do not hold for the version in hand, and deletes their files.
func (p *planner) discardOutdated(ctx context.Context, sameColumns bool) error {
	holds := map[string]bool{}
	for _, file := range p.candidates {
		e := p.edits[file.FilePath()]
		if e == nil || !sameColumns {
			continue
		}
		deletePaths, err := deletePathsOf(ctx, p.deletes, file)
		if err != nil {
			return err
		}
		holds[file.FilePath()] = slices.Equal(deletePaths, e.deletePaths)
	}

	for path, e := range p.edits {
		if holds[path] {
			continue
		}
		delete(p.edits, path)
		for _, file := range e.added {
			key, err := p.head.Key(file.FilePath())
			if err != nil {
				return err
			}
			if err := p.change.Write.Withdraw(ctx, []string{key}); err != nil {
				return err
			}
		}
	}
	return nil
}

// newEdit decides what becomes of a data file, and stores the files for that.
func (p *planner) newEdit(ctx context.Context, file catalog.File) (*edit, error) {
	deletePaths, err := deletePathsOf(ctx, p.deletes, file)
	if err != nil {
		return nil, err
	}
	gone, _, err := p.deletes.Gone(ctx, file)
	if err != nil {
		return nil, err
	}
	defer p.deletes.Forget(file)
	live := file.Count() - gone.Count()
	e := &edit{Touched: Touched{File: file, Rows: live, Whole: true}, deletePaths: deletePaths}
	if p.whole[file.FilePath()] {
		return e, nil
	}

	picked, err := p.pick(ctx, file)
	if err != nil {
		return nil, err
	}
	e.Rows = picked.Count()
	e.Whole = e.Rows == live
	switch {
	case e.Rows == 0 || e.Whole || p.change == nil:
		return e, nil
	case p.ByPosition:
		return e, p.deleteByPosition(ctx, e, picked)
	}
	for position := range gone.All() {
		picked = picked.With(position, file.Count())
	}
	return e, p.rewriteWithout(ctx, e, picked)
}

// pick returns the live rows of a file that the selector picks. It reads only the selector's columns and row groups.
func (p *planner) pick(ctx context.Context, file catalog.File) (picked scan.Bitmap, err error) {
	root := p.head.Columns().Select(p.selector.Columns()...)
	picks := p.selector.Picker(root)
	mayHave := func(part catalog.File) bool { return p.selector.Judge(part) != NoRow }
	err = p.deletes.Search(ctx, file, root, mayHave, func(position int64, r []byte) error {
		isPicked, err := picks(r)
		if isPicked {
			picked = picked.With(position, file.Count())
		}
		return err
	})
	return picked, err
}

func (p *planner) deleteByPosition(ctx context.Context, e *edit, picked scan.Bitmap) error {
	existing, _, err := p.deletes.Positions(ctx, e.File)
	if err != nil {
		return err
	}
	writer := deletion.Writer{Store: p.Committer.Store, Table: p.head, Write: p.change.Write, Format: p.Format}
	made, err := writer.Add(ctx, e.File, deletion.ByTarget(existing)[e.File.FilePath()], slices.Collect(picked.All()))
	if err != nil {
		return err
	}
	e.added = []catalog.File{made.File}
	e.replaced = made.Replaces
	return made.Put(ctx)
}

// rewriteWithout keeps the order of the rows that stay, so a sorted file stays sorted.
func (p *planner) rewriteWithout(ctx context.Context, e *edit, gone scan.Bitmap) (err error) {
	p.deletes.Assume(e.File, gone)
	job := rewrite.Job{
		Store:      p.Committer.Store,
		Table:      p.head,
		Write:      p.change.Write,
		Columns:    p.head.Columns(),
		Spec:       p.head.Spec(p.head.DefaultSpecID),
		Format:     p.Format,
		TargetSize: p.TargetSize,
		Scratch:    p.Scratch,
		Deletes:    p.deletes,
	}
	e.added, err = job.Run(ctx, []catalog.File{e.File})
	return err
}

// touched lists the files that lose rows, oldest first.
func (p *planner) touched() (touched []Touched) {
	for _, file := range p.candidates {
		if e := p.edits[file.FilePath()]; e.Rows > 0 {
			touched = append(touched, e.Touched)
		}
	}
	return touched
}

// fillChange makes the change carry out the edits. It returns errNoRow if they take no row.
func (p *planner) fillChange(ctx context.Context) error {
	c := p.change
	c.Shape = commit.Shape{Columns: p.head.Columns(), Spec: p.head.Spec(p.head.DefaultSpecID)}
	// A keyed table's count of rows must be exact, and an equality delete could take a picked row with no file in conflict.
	c.Files = commit.Files{Alone: p.keyed}
	c.RemovedRows = 0
	leaving := map[string]bool{}
	for _, file := range p.candidates {
		path := file.FilePath()
		e := p.edits[path]
		c.RemovedRows += e.Rows
		c.Add = append(c.Add, e.added...)
		switch {
		case e.Whole, e.Rows > 0 && !p.ByPosition:
			leaving[path] = true
			c.Remove = append(c.Remove, path)
		case e.Rows > 0:
			c.Needs = append(c.Needs, path)
		}
		for _, replaced := range e.replaced {
			c.Remove = append(c.Remove, replaced.FilePath())
		}
	}
	if c.RemovedRows == 0 {
		return errNoRow
	}

	c.Operation = commit.Delete
	if slices.ContainsFunc(c.Add, catalog.File.IsData) {
		c.Operation = commit.Overwrite
	}
	idle, err := p.idleDeletes(ctx, leaving)
	c.Remove = append(c.Remove, idle...)
	return err
}
