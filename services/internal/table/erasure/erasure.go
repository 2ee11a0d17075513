// Package erasure takes rows out of every file of a table, and keeps the table's history.
//
// Each file that holds such a row gets a copy without it. An Eraser takes these steps:
//
//  1. Search finds the rows in the files of every snapshot that is kept, and of the view (survey.go, search.go).
//  2. EraseLive commits copies in place of the live files. That commit runs the hooks, and fences every other write
//     (live.go, copy.go).
//  3. EraseHistory gives every earlier snapshot a manifest list that names copies, in a second commit (relist.go,
//     metadata.go).
//  4. DeleteVersions and Sweep delete what no snapshot names any more (versions.go, sweep.go).
//
// No step needs anything from an earlier run. So after a crash, a new Eraser finishes the work.
package erasure

import (
	"context"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Finder knows which rows are to be erased. It must be safe for concurrent use.
type Finder interface {
	// MayHold is false only if a file's partition or statistics show that it has no such row.
	MayHold(file catalog.File) bool
	// Find returns, in order, the positions of such rows in a data file or an equality delete file.
	Find(ctx context.Context, file Stored) ([]int64, error)
}

// Stored is a file that some snapshot has.
type Stored struct {
	catalog.File
	// Columns are those that the file holds values of, with the field ids and the types that they had then.
	Columns *schema.Field
}

// Options are what an Eraser works with.
type Options struct {
	Committer *commit.Committer
	Policy    commit.Policy
	Outbox    commit.Outbox
	// JobRun is the run of the job that a commit records.
	JobRun int64
	// Scratch is a folder for temporary files.
	Scratch string
}

// Eraser is one erasure of one table. Only one goroutine may use it.
type Eraser struct {
	Options
	survey *survey

	// searched has the paths of the files that Search has dealt with, and searchedManifests counts their manifests.
	searched          map[string]bool
	searchedManifests int
	// found has the positions of the rows to erase, by the path of each file that has any.
	found map[string][]int64
	// missing has the paths of the files that were cleaned before they could be read.
	missing map[string]bool
	// foundRows counts the positions in found.
	foundRows int64
	// relisted is the version that EraseHistory has committed.
	relisted *catalog.Table
}

// New returns an eraser that knows the manifests of a version of the committer's table.
func New(ctx context.Context, options Options, head *catalog.Table) (*Eraser, error) {
	e := &Eraser{Options: options, survey: newSurvey(), searched: map[string]bool{}, found: map[string][]int64{}, missing: map[string]bool{}}
	return e, e.survey.extend(ctx, head)
}

// requestsAtOnce is how many small files are read or written side by side.
const requestsAtOnce = 16

// inOrder calls fetch for several items at once, and use with each result in the items' order.
func inOrder[Item, Result any](items []Item, fetch func(Item) (Result, error), use func(Item, Result) error) error {
	for len(items) > 0 {
		chunk := items[:min(len(items), requestsAtOnce)]
		items = items[len(chunk):]
		results := make([]Result, len(chunk))
		var fetches errgroup.Group
		for i, item := range chunk {
			one := func() (err error) {
				results[i], err = fetch(item)
				return err
			}
			fetches.Go(func() error { return fault.Guard(one) })
		}
		if err := fetches.Wait(); err != nil {
			return err
		}
		for i, item := range chunk {
			if err := use(item, results[i]); err != nil {
				return err
			}
		}
	}
	return nil
}

// workers runs a bounded number of functions at once, until one fails.
type workers struct {
	group *errgroup.Group
	// mu is for the functions to guard their results with.
	mu sync.Mutex
}

// newWorkers also returns a context that ends with the first failure, and with wait.
func newWorkers(ctx context.Context, atOnce int) (*workers, context.Context) {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(atOnce)
	return &workers{group: group}, ctx
}

func (w *workers) start(work func() error) { w.group.Go(func() error { return fault.Guard(work) }) }

func (w *workers) wait() error { return w.group.Wait() }
