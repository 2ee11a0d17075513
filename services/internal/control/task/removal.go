package task

import (
	"context"
	"fmt"
	"slices"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/removal"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// This file has what Delete and Expire share.

// Removed is the part of a Report that tells of a Delete or an Expire, or of its dry run.
type Removed struct {
	RemovedRows int64 `json:"removedRows,omitempty"`
	// WholeFiles counts the data files that lose all their rows, and PartFiles those that lose some. Only a dry run has them.
	WholeFiles int64 `json:"wholeFiles,omitempty"`
	PartFiles  int64 `json:"partFiles,omitempty"`
}

// selectFunc is removal.Job's Select.
type selectFunc = func(context.Context, *catalog.Table) (removal.Selector, error)

func (t Table) removalJob(selectRows selectFunc, progress *Progress) removal.Job {
	return removal.Job{
		Committer:  t.Committer,
		Select:     selectRows,
		ByPosition: len(t.Settings.RecordKey) > 0 && t.Settings.MergeOnRead,
		Format:     t.Settings.TargetFormat,
		TargetSize: t.Settings.Maintenance.TargetSize,
		Scratch:    t.Scratch,
		Progress: func(done, all int64) {
			progress.Update(func(r *Report) {
				r.ReadBytes = done
				r.PlannedBytes = all
			})
		},
	}
}

// previewRemoval reports what removeRows would do, and returns the files that would lose rows.
func (t Table) previewRemoval(ctx context.Context, selectRows selectFunc, progress *Progress) ([]removal.Touched, error) {
	touched, err := t.removalJob(selectRows, progress).Preview(ctx, t.Head)
	var removed Removed
	for _, file := range touched {
		removed.RemovedRows += file.Rows
		if file.Whole {
			removed.WholeFiles++
		} else {
			removed.PartFiles++
		}
	}
	progress.Update(func(r *Report) { r.Removed = removed })
	return touched, err
}

// removeRows commits a removal, and moves the view past it. A task that has committed before, in a process that did not
// live to say so, only reports that commit: a second one would take rows that have landed since.
func (t Table) removeRows(ctx context.Context, cause events.Cause, selectRows selectFunc, progress *Progress) error {
	if earlier := commitOfTask(t.Head, progress.ID); earlier != nil {
		progress.Update(func(r *Report) { r.RemovedRows = earlier.Summary().Int(commit.SummaryRemovedRows) })
		return t.moveViewPast(ctx, earlier.Sequence)
	}

	var committed *catalog.Table
	change := &commit.Change{ID: uuid.NewString(), Run: t.JobRun, Cause: cause, RequestID: progress.ID}
	err := t.removalJob(selectRows, progress).Run(ctx, commit.Transaction{
		Policy: t.Policy, Outbox: t.Outbox, Change: change, Base: t.Head, Owner: commit.OwnerWriter,
		Committed: func(head *catalog.Table) { committed = head },
	})
	if committed == nil {
		return err
	}
	progress.Committed(change)
	progress.Update(func(r *Report) { r.RemovedRows = change.RemovedRows })
	if err != nil {
		return fmt.Errorf("the rows are gone from %s, but that is not announced yet: %w", t.Head.Name, err)
	}
	return t.moveViewPast(ctx, committed.LastSequence)
}

// commitOfTask returns the snapshot that a request has made, or nil.
func commitOfTask(head *catalog.Table, requestID string) *catalog.Snapshot {
	for _, snapshot := range slices.Backward(head.Snapshots) {
		if requestID != "" && snapshot.Summary()[commit.SummaryRequestID] == requestID {
			return snapshot
		}
	}
	return nil
}

// moveViewPast brings the view to a sequence number or beyond. Compaction in another process may spoil a move, and may as
// well have made it.
func (t Table) moveViewPast(ctx context.Context, sequence int64) (err error) {
	const mostTries = 5
	for range mostTries {
		err = t.MoveView(ctx)
		if err == nil {
			return nil
		}
		head, loadErr := t.Committer.Load(ctx)
		if loadErr != nil {
			break
		}
		if pointer, unreadable := view.PointerOf(head); unreadable == nil && pointer.Sequence >= sequence {
			return nil
		}
	}
	return fmt.Errorf("the rows are gone from %s, but its read-optimized view has them until `lakemill optimize` succeeds: %w",
		t.Head.Name, err)
}
