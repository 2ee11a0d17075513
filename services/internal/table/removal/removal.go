// Package removal takes the rows that a Selector picks out of a table, in one commit. It serves `delete` and data expiry.
//
// It sorts the files by what their metadata proves (survey.go), and then decides for one file after another whether it
// stays, goes, is rewritten or gets position deletes (edit.go). If files change before the commit, only those are looked
// at again. It holds no row in memory, and a bit for each row of the file in hand.
package removal

import (
	"context"
	"errors"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Verdict is what a data file's metadata proves about the rows that a Selector picks.
type Verdict int

// The verdicts. Only a file that is Unsure has to be read.
const (
	Unsure Verdict = iota
	NoRow
	EveryRow
)

// Selector picks rows of one version of a table.
type Selector interface {
	// Judge looks only at the partition and statistics of a data file, or of one of its row groups. A row group may
	// have none for a column that it stores.
	Judge(file catalog.File) Verdict
	// Columns are those that a row is picked by.
	Columns() []schema.Path
	// Picker returns the test for rows of root, which has the Columns.
	Picker(root *schema.Field) func(row []byte) (bool, error)
}

// Job is one removal from a table.
type Job struct {
	Committer *commit.Committer
	// Select returns the selector for a version. It is called again for each newer version that the job meets.
	Select func(ctx context.Context, head *catalog.Table) (Selector, error)
	// ByPosition gives a file that keeps some rows position deletes. Otherwise such a file is rewritten.
	ByPosition bool
	// Format and TargetSize are those of new files.
	Format     datafile.Format
	TargetSize int64
	// Scratch is a folder for temporary files.
	Scratch string
	// Progress, if set, is told how many of the bytes to look at are done.
	Progress func(done, all int64)
}

// Touched is a data file that loses rows.
type Touched struct {
	File catalog.File
	// Rows counts the rows that it loses. Whole is set if it keeps none.
	Rows  int64
	Whole bool
}

// Preview returns the files of head that Run would take rows from. It changes nothing.
func (j Job) Preview(ctx context.Context, head *catalog.Table) ([]Touched, error) {
	for {
		p := newPlanner(j, head, nil)
		err := p.plan(ctx, head)
		if err == nil {
			return p.touched(), nil
		}
		head, err = j.newerAfter(ctx, head, err)
		if err != nil {
			return nil, err
		}
	}
}

// newerAfter returns the table's newest version if that explains an error: a file of head is gone, since compaction has
// replaced it and cleaning has followed. Otherwise it returns the error.
func (j Job) newerAfter(ctx context.Context, head *catalog.Table, cause error) (*catalog.Table, error) {
	if !errors.Is(cause, store.ErrNotFound) {
		return nil, cause
	}
	newest, err := j.Committer.Load(ctx)
	if err != nil || !newest.Exists() || newest.CurrentSnapshotID == head.CurrentSnapshotID {
		return nil, cause
	}
	return newest, nil
}

var errNoRow = errors.New("no row is picked")

// Run commits the removal. tx must have its Policy, Outbox, Base and Owner, and a Change with the Cause; Run fills in the
// rest. If no row is picked, it commits nothing and returns no error. Rows that are appended while it runs may stay.
func (j Job) Run(ctx context.Context, tx commit.Transaction) error {
	change := tx.Change
	change.Kind = commit.Removal
	p := newPlanner(j, tx.Base, change)
	tx.WriteFiles = func(ctx context.Context, head *catalog.Table) error {
		for {
			err := p.plan(ctx, head)
			if err == nil {
				return p.fillChange(ctx)
			}
			// The commit holds this plan against the version that the write began on, and so errs towards planning again.
			head, err = j.newerAfter(ctx, head, err)
			if err != nil {
				return err
			}
		}
	}
	tx.Replan = tx.WriteFiles
	_, err := j.Committer.Run(ctx, tx)
	if errors.Is(err, errNoRow) {
		return nil
	}
	return err
}
