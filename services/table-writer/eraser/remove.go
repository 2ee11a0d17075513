package eraser

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/erasure"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// remove takes the steps that follow a search with a result. The commit that hooks may refuse comes first.
func (r *run) remove(ctx context.Context) (err error) {
	if err := r.pending.save(ctx, r.Store, r.name); err != nil {
		return err
	}
	r.report.Rows, err = r.files.EraseLive(ctx, r.target)
	if err != nil {
		return r.abandon(ctx, err)
	}
	if _, err := r.eraseRejects(ctx, true); err != nil {
		return err
	}
	if _, err := r.eraseTombstones(ctx, true); err != nil {
		return err
	}
	if err := r.eraseHistory(ctx); err != nil {
		return err
	}

	// The table's own tasks run one at a time, so no rewind of it is under way.
	if err := r.messages[0].remove(ctx, r.Bus, r.report); err != nil {
		return err
	}
	for _, messages := range r.messages[1:] {
		if err := r.removeOfSource(ctx, messages); err != nil {
			return err
		}
	}
	return nil
}

// abandon deletes the record of an erasure that has surely changed nothing, and returns the cause.
func (r *run) abandon(ctx context.Context, cause error) error {
	if !r.report.Resumed && fault.ClassOf(cause) != fault.Unknown {
		_ = r.Store.Delete(ctx, commit.PendingErasureKey(r.name)) // if it stays, the next erasure finishes this one
	}
	return cause
}

func (r *run) eraseHistory(ctx context.Context) error {
	// The count is that of the files, and not less what this run has erased, so that it is right after a crash too.
	left, err := rejects.Count(ctx, r.table.Head)
	if err != nil {
		return err
	}
	replacedEarlier := r.pending.Replaced
	history := erasure.History{
		RejectsGone: commit.AllRejected(r.table.Head.Metadata) - left,
		Replacing: func(ctx context.Context, keys []string) error {
			r.pending.Replaced = slices.Concat(replacedEarlier, keys)
			if len(keys) == 0 {
				return nil
			}
			return r.pending.save(ctx, r.Store, r.name)
		},
	}
	r.report.Snapshots, err = r.files.EraseHistory(ctx, r.target, history)
	if err != nil {
		return err
	}
	return r.files.DeleteVersions(ctx)
}

// finish removes what may tell of rows that have left the table, now or long ago. Then it stores the report.
func (r *run) finish(ctx context.Context) error {
	if err := r.sweep(ctx); err != nil {
		return err
	}
	if err := r.eraseFileEvents(ctx); err != nil {
		return err
	}
	if err := r.destroyIndexes(ctx); err != nil {
		return err
	}
	if err := r.noteWaiting(ctx); err != nil {
		return err
	}
	if err := r.report.save(ctx, r.Store); err != nil {
		return err
	}
	if err := r.Store.Delete(ctx, commit.PendingErasureKey(r.name)); err != nil {
		return err
	}
	// The view has lost the rows already, at the commit where it stands. So it is no failure if it cannot move on.
	if r.report.Matched && r.table.MoveView(ctx) != nil {
		r.Log.Warn("the view has not moved after an erasure; `lakemill optimize` says why", "table", r.name)
	}
	return nil
}

func (r *run) sweep(ctx context.Context) error {
	swept, err := r.files.Sweep(ctx, r.pending.Replaced)
	if err != nil {
		return err
	}
	r.report.DeletedFiles = swept.Deleted
	if swept.OfEngines > 0 {
		r.report.unreached("an engine's files that no snapshot has (%d): orphan removal takes them", swept.OfEngines)
	}
	if swept.OfDropped > 0 {
		r.report.unreached("files of a dropped table of this name (%d): orphan removal takes them", swept.OfDropped)
	}
	if swept.RewriteUnderWay {
		r.report.unreached("a compaction from before the erasure may still store files: erase again once it has ended")
	}
	return nil
}

// noteWaiting deletes the parcels that have landed, and adds to the report the events that have not.
func (r *run) noteWaiting(ctx context.Context) error {
	for _, messages := range r.messages {
		later, err := messages.countLater(ctx, r.Bus)
		if err != nil {
			return err
		}
		if later > 0 {
			r.report.unreached("later or uncommitted messages of %s (%d): erase again if they may match", messages.table, later)
		}
	}
	for _, source := range r.report.Sources {
		waiting, err := r.deleteParcels(ctx, source)
		if err != nil {
			return err
		}
		if waiting > 0 {
			r.report.unreached("events that %s has routed, and that have not landed: erase again if they may match", source)
		}
	}
	return nil
}
