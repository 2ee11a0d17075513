package erasure

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// whileStale repeats a commit that has lost a race. What has been searched is not searched again.
var whileStale = retry.Policy{MaxTries: 10, When: func(err error) bool { return errors.Is(err, commit.ErrStale) }}

// mostCatchUps bounds how often one write takes in the compactions that have committed beside it.
const mostCatchUps = 20

// EraseLive commits copies in place of the live files that have rows to erase, and returns how many rows a query has
// lost by that. It commits also if there are none, so that no rewind goes back behind it.
func (e *Eraser) EraseLive(ctx context.Context, finder Finder) (removedRows int64, err error) {
	var change *commit.Change
	commitID := uuid.NewString()
	err = whileStale.Do(ctx, func() error {
		head, err := e.load(ctx)
		if err != nil {
			return err
		}
		change = e.newChange(commit.Erasure, head)
		change.ID = commitID
		write := func(ctx context.Context, base *catalog.Table) error { return e.writeLive(ctx, finder, base, change) }
		_, err = e.commit(ctx, head, change, write)
		return err
	})
	if err != nil {
		return 0, err
	}
	return change.RemovedRows, nil
}

// load returns the newest version of the table that was surveyed.
func (e *Eraser) load(ctx context.Context) (*catalog.Table, error) {
	head, err := e.Committer.Load(ctx)
	switch {
	case err != nil:
		return nil, err
	case !head.Exists() || head.UUID != e.survey.table.UUID:
		return nil, errDropped(head)
	case !catalog.SameLists(head, e.survey.table):
		return nil, errOvertaken(head)
	}
	return head, nil
}

func errDropped(table *catalog.Table) error {
	return fmt.Errorf("%s was dropped during the erasure", table.Name)
}

func errOvertaken(table *catalog.Table) error {
	return fmt.Errorf("another erasure of %s has committed meanwhile; run this one again", table.Name)
}

func (e *Eraser) newChange(kind commit.Kind, head *catalog.Table) *commit.Change {
	shape := commit.Shape{Columns: head.Columns(), Spec: head.Spec(head.DefaultSpecID)}
	return &commit.Change{Kind: kind, Cause: events.CauseErase, Run: e.JobRun, Shape: shape}
}

// commit goes on past a failure to announce, which the next announcement makes up for.
func (e *Eraser) commit(
	ctx context.Context, base *catalog.Table, change *commit.Change, write func(context.Context, *catalog.Table) error,
) (*catalog.Table, error) {
	head, err := e.Committer.Run(ctx, commit.Transaction{
		Policy: e.Policy, Outbox: e.Outbox, Change: change, Base: base, Owner: commit.OwnerWriter, WriteFiles: write,
	})
	if head != nil {
		return head, nil
	}
	return nil, err
}

// writeLive fills in the change. If a compaction commits meanwhile, only the files that it has made are done again.
func (e *Eraser) writeLive(ctx context.Context, finder Finder, head *catalog.Table, change *commit.Change) error {
	copies := e.newCopier(finder, change.Write)
	for range mostCatchUps {
		if err := e.survey.extend(ctx, head); err != nil {
			return err
		}
		if err := e.searchNewFiles(ctx, finder); err != nil {
			return err
		}
		if err := copies.replaceLive(ctx, head, change); err != nil {
			return err
		}

		var err error
		head, err = e.load(ctx)
		if err != nil {
			return err
		}
		if commit.OnlyAppendedSince(head, change.Searched) {
			break
		}
	}
	return e.Committer.FenceAll(ctx, head, change)
}

// replaceLive makes the change one that replaces the files of a version that has been searched.
func (c *copier) replaceLive(ctx context.Context, head *catalog.Table, change *commit.Change) error {
	files, err := c.liveFiles(ctx, head)
	if err != nil {
		return err
	}
	isPositions := func(file catalog.File) int {
		if file.ContentType() == iceberg.EntryContentPosDeletes {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(files, func(a, b catalog.File) int { return cmp.Compare(isPositions(a), isPositions(b)) })

	change.Searched = head.LastSequence
	change.Files = commit.Files{}
	for _, file := range files {
		if err := c.copy(ctx, storedOf(file, head.Columns())); err != nil {
			return err
		}
		if c.missing[file.FilePath()] {
			return errMissing(head, file.FilePath())
		}
		if copies, replaced := c.copies[file.FilePath()]; replaced {
			change.Remove = append(change.Remove, file.FilePath())
			change.Add = append(change.Add, copies...)
		}
	}
	change.RemovedRows, err = c.countLiveRows(ctx, head, files)
	return err
}
