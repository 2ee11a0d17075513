package task

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/audit"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/purging"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewind"
)

const keepHint = "; lakemill.ingest.keep keeps more, while the stream is less than half full"

// Rewind takes a table back to a snapshot in one commit, so that the events since then land again.
type Rewind struct {
	// Snapshot is the target's id. Without it the target is the last commit at or before Time.
	Snapshot int64     `json:"snapshot,string,omitempty"`
	Time     time.Time `json:"time,omitzero"`
	// Force lets the rewind undo changes that will not come again.
	Force  bool `json:"force,omitempty"`
	DryRun bool `json:"dryRun,omitempty"`
}

// Rewound is what a rewind has done, or would do.
type Rewound struct {
	// Undone has no commits if the table is at the target already.
	Undone events.Undone `json:"undone"`
	// ToTime is when the target was committed.
	ToTime time.Time `json:"toTime"`
	// Messages counts those that are read again. Unread of them wait, since the settings no longer name their subjects.
	Messages uint64 `json:"messages"`
	Unread   uint64 `json:"unread"`
	// Rows and Rejects are those that the table has after the rewind.
	Rows    int64 `json:"rows"`
	Rejects int64 `json:"rejects"`
	// ChangesColumns is set if the schema goes back too.
	ChangesColumns bool `json:"changesColumns"`
	// Losses names the undone changes that need Force.
	Losses []string `json:"losses,omitempty"`
	// UndoesExpiry is set if expired rows come back.
	UndoesExpiry bool `json:"undoesExpiry,omitempty"`
	// SnapshotID is that of the rewind's own commit, once that is made.
	SnapshotID string `json:"snapshotId,omitempty"`
}

// Kind implements Task.
func (Rewind) Kind() string { return "rewind" }

// IsDryRun implements Previewable.
func (r Rewind) IsDryRun() bool { return r.DryRun }

// Run implements WriterTask.
func (r Rewind) Run(ctx context.Context, table Table, progress *Progress) error {
	head := table.Head
	if table.Settings.Bucket != "" {
		return fault.Permanentf("correct the values in the bucket, and the table follows",
			"%s cannot be rewound: it mirrors the bucket %s, which keeps no earlier values", head.Name, table.Settings.Bucket)
	}
	if err := table.refuseIfMirror(table.resyncHint()); err != nil {
		return err
	}
	done, err := ownRewind(ctx, head, progress.ID)
	if err != nil {
		return err
	}
	if done != nil {
		progress.Update(func(report *Report) { report.Rewound = reportOf(done, report.Rewound) })
		if err := table.Outbox.Publish(ctx, head); err != nil {
			return err
		}
		return afterRewind(ctx, table)
	}

	plan, err := r.plan(ctx, head)
	if err != nil {
		return err
	}
	w := rewinder{table: table, plan: plan, progress: progress}
	if len(plan.Undone) == 0 {
		w.report(nil)
		return nil
	}
	if r.DryRun {
		return w.prepare(ctx, w.change())
	}
	if len(plan.Losses) > 0 && !r.Force {
		return plan.Refusal("add --force to lose that", "that would undo %s, which will not come again", strings.Join(plan.Losses, " and "))
	}
	if err := w.commit(ctx); err != nil {
		return err
	}
	return afterRewind(ctx, table)
}

func (r Rewind) plan(ctx context.Context, head *catalog.Table) (plan *rewind.Plan, err error) {
	id := r.Snapshot
	if id == 0 {
		id, err = rewind.At(ctx, head, r.Time)
		if err != nil {
			return nil, err
		}
	}
	return rewind.New(ctx, head, id)
}

// ownRewind returns the table's last rewind if the task with an id has made it, before it was killed or moved.
func ownRewind(ctx context.Context, head *catalog.Table, taskID string) (found *catalog.Snapshot, err error) {
	state, err := commit.StateOf(head)
	if err != nil || state.LastRewind() == 0 || taskID == "" {
		return nil, err
	}
	err = head.History(ctx, state.LastRewind()-1, func(last *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if last.Summary()[commit.SummaryRequestID] == taskID {
			found = last
		}
		return false, nil
	})
	return found, err
}

// reportOf brings a report, which may be nil, into line with the rewind's snapshot.
func reportOf(snapshot *catalog.Snapshot, planned *Rewound) *Rewound {
	var done Rewound
	if planned != nil {
		done = *planned
	}
	summary := snapshot.Summary()
	if undone := commit.UndoneBy(summary); undone != nil {
		done.Undone = *undone
	}
	done.Rows = commit.Rows(snapshot)
	done.Rejects = summary.Int(commit.SummaryAllRejected)
	done.SnapshotID = strconv.FormatInt(snapshot.ID, 10)
	return &done
}

func afterRewind(ctx context.Context, table Table) error {
	table.WakeShards(ctx)
	if err := table.MoveView(ctx); err != nil {
		return fmt.Errorf("%s is rewound, but its read-optimized view has not moved yet: %s", table.Head.Name, fault.Describe(err))
	}
	return nil
}

// rewinder carries out one plan.
type rewinder struct {
	table    Table
	plan     *rewind.Plan
	progress *Progress
}

func (w rewinder) change() *commit.Change {
	plan, head := w.plan, w.plan.Head
	return &commit.Change{
		Kind: commit.Rewind, Cause: events.CauseRewind, ID: uuid.NewString(), RequestID: w.progress.ID, Run: w.table.JobRun,
		Shape: commit.Shape{Columns: plan.Columns, Before: head.Columns(), Spec: head.Spec(head.DefaultSpecID)},
		Restore: &commit.Restoration{
			Target: plan.Target, Position: plan.Then.Position, AllRejected: plan.Then.AllRejected,
			Undone: plan.Counts(),
		},
	}
}

// commit looks for the files and the messages only once nothing can take them away any more.
func (w rewinder) commit(ctx context.Context) error {
	table := w.table
	change := w.change()
	_, err := table.Committer.Run(ctx, commit.Transaction{
		Policy: table.Policy, Outbox: table.Outbox, Change: change, Base: w.plan.Head, Owner: commit.OwnerWriter,
		WriteFiles: func(ctx context.Context, base *catalog.Table) error {
			if err := change.Write.Hold(ctx, base); err != nil {
				return err
			}
			if err := purging.StopRounds(ctx, table.Committer.Store); err != nil {
				return err
			}
			newest, err := table.Committer.Load(ctx)
			if err != nil {
				return err
			}
			// What other shards have committed before the hold may have been purged, so it is counted too.
			if newest.Identity != base.Identity {
				w.plan, err = rewind.New(ctx, newest, w.plan.Target.ID)
				if err != nil {
					return err
				}
			}
			return w.prepare(ctx, change)
		},
		Committed: func(head *catalog.Table) {
			if made := head.Snapshot(change.Write.ID); made != nil {
				w.progress.Update(func(report *Report) { report.Rewound = reportOf(made, report.Rewound) })
			}
		},
	})
	return err
}

// prepare refuses the rewind unless its files and messages are all there. It completes the change, and reports it.
func (w rewinder) prepare(ctx context.Context, change *commit.Change) (err error) {
	plan := w.plan
	change.Files, err = plan.Files(ctx)
	if err != nil {
		return err
	}
	// A claim goes only after its purge, so the claims are read before the messages are counted.
	claimed, err := w.lastClaimed(ctx)
	if err != nil {
		return err
	}
	held, err := w.count(ctx)
	if err != nil {
		return err
	}
	if claimed != nil {
		return plan.Refusal(rewind.NoFurtherThan(claimed)+keepHint, "messages since then are being purged from the stream %s",
			events.IngestStream)
	}
	position := &change.Restore.Position
	position.Checkpoints, err = checkpoint.Rewound(ctx, w.table.Bus, plan.Then.Checkpoints, plan.State.Checkpoints, plan.Undone)
	if err != nil {
		return err
	}
	w.report(held)
	return nil
}

// lastClaimed returns the newest undone commit with a message that a round of purging may still remove, or nil.
func (w rewinder) lastClaimed(ctx context.Context) (*catalog.Snapshot, error) {
	info, err := w.table.Bus.Stream(events.IngestStream).Info(ctx)
	if err != nil {
		return nil, err
	}
	below, err := purging.ClaimedBelow(ctx, w.table.Committer.Store, info.Created, w.plan.Head.Name)
	if err != nil {
		return nil, err
	}
	for _, snapshot := range slices.Backward(w.plan.Undone) {
		source := commit.SourceOf(snapshot.Summary())
		if source != nil && source.Stream == events.IngestStream && source.FirstSequence < below {
			return snapshot, nil
		}
	}
	return nil, nil
}

// count refuses the rewind unless the streams hold every message that the undone commits took.
func (w rewinder) count(ctx context.Context) ([]audit.Held, error) {
	plan := w.plan
	inputs, err := checkpoint.Inputs(ctx, w.table.Bus, plan.Head.Name, w.table.Settings.Source(), 0)
	if err != nil {
		return nil, err
	}
	recount := audit.Recount{
		Bus: w.table.Bus, Table: plan.Head, Commits: plan.Undone, Before: plan.BeforeUndone.Checkpoints, Inputs: inputs,
	}
	all, err := recount.Run(ctx)
	if err != nil {
		return nil, err
	}
	var worst audit.Held
	for _, held := range all {
		if held.LastIncomplete != nil && (worst.LastIncomplete == nil || held.LastIncomplete.Sequence > worst.LastIncomplete.Sequence) {
			worst = held
		}
	}
	if worst.LastIncomplete == nil {
		return all, nil
	}

	hint := rewind.NoFurtherThan(worst.LastIncomplete)
	switch {
	case worst.Missing == 0:
		return nil, plan.Refusal(hint, "a commit since then did not count its messages, so the stream %s may lack some", worst.Stream)
	case worst.Stream == events.IngestStream:
		hint += keepHint
	default:
		hint += "; the stream's max_age, max_msgs and max_bytes keep more"
	}
	return nil, plan.Refusal(hint, "the stream %s no longer has %d of the %d messages since then", worst.Stream, worst.Missing, worst.Took)
}

func (w rewinder) report(held []audit.Held) {
	plan := w.plan
	rewound := &Rewound{
		Undone:         plan.Counts().To(plan.Target),
		ToTime:         plan.Target.Time(),
		Rows:           commit.Rows(plan.Target),
		Rejects:        plan.Then.AllRejected,
		ChangesColumns: len(plan.Undone) > 0 && !plan.Columns.Equal(plan.Head.Columns()),
		Losses:         plan.Losses,
		UndoesExpiry:   plan.UndoesExpiry,
	}
	for _, each := range held {
		rewound.Messages += each.Took
		rewound.Unread += each.Unread
	}
	w.progress.Update(func(report *Report) { report.Rewound = rewound })
}
