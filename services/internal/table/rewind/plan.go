// Package rewind plans how a table goes back to an earlier snapshot: what is undone, what would be lost, and the schema
// and the position that it gets. It changes nothing, and knows nothing of streams. Package commit makes the snapshot.
package rewind

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Plan is a rewind of one version of a table.
type Plan struct {
	Head *catalog.Table
	// State is that of Head.
	State  commit.State
	Target *catalog.Snapshot
	// Columns is the schema after the rewind.
	Columns *schema.Field
	// Then is where the table stood at the target.
	Then Standing
	// Undone are the commits that count now and did not at the target, oldest first. There is nothing to do without any.
	Undone []*catalog.Snapshot
	// BeforeUndone is the position just before those. It is the target's, unless an earlier rewind has undone the target.
	BeforeUndone commit.Position
	// Losses names each change that is undone and will not come again from a stream.
	Losses []string
	// UndoesExpiry is set if rows come back that data expiry had removed.
	UndoesExpiry bool
}

// New plans the rewind to the snapshot with an id, or says why there can be none.
func New(ctx context.Context, head *catalog.Table, snapshotID int64) (*Plan, error) {
	target, written, err := head.FindSnapshot(ctx, snapshotID, 0)
	if err != nil {
		return nil, err
	}
	if target == nil || written == nil {
		return nil, fault.Permanentf(fmt.Sprintf("`lakemill log %s` lists them in its column SNAPSHOT", head.Name),
			"%s has no snapshot %d", head.Name, snapshotID)
	}
	p := &Plan{Head: head, Target: target}
	p.State, err = commit.StateOf(head)
	if err != nil {
		return nil, err
	}
	// An erasure deletes what the other steps read, so it is looked for first.
	later, err := p.historyAfter(ctx, target.Sequence)
	if err != nil {
		return nil, err
	}
	if err := p.checkNoErasure(later); err != nil {
		return nil, err
	}
	if branch := target.Summary()[commit.SummaryBranch]; branch != "" {
		return nil, p.Refusal("choose a snapshot of main", "it was made for the branch %s", branch)
	}
	p.Then, err = p.standingAt(ctx, target)
	if err != nil {
		return nil, err
	}
	if err := p.findUndone(ctx, later); err != nil {
		return nil, err
	}
	if err := p.checkNoRouting(); err != nil {
		return nil, err
	}
	p.Columns, err = p.restoredColumns(written.Root)
	if err != nil {
		return nil, err
	}
	return p, p.findLosses(ctx, written.Root)
}

// At returns the id of the last commit to main that was made at or before a time.
func At(ctx context.Context, head *catalog.Table, at time.Time) (int64, error) {
	var found, first *catalog.Snapshot
	err := head.History(ctx, 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		if snapshot.Summary()[commit.SummaryBranch] != "" {
			return true, nil
		}
		if snapshot.Time().After(at) {
			first = snapshot
			return false, nil
		}
		found = snapshot
		return true, nil
	})
	switch {
	case err != nil:
		return 0, err
	case found != nil:
		return found.ID, nil
	case first != nil:
		return 0, fault.Permanentf("the oldest is "+describe(first), "%s has no commit at or before %s", head.Name, at.Format(time.RFC3339))
	}
	return 0, fault.Permanentf("", "%s has no commit", head.Name)
}

func describe(snapshot *catalog.Snapshot) string {
	return fmt.Sprintf("snapshot %d (#%d, %s)", snapshot.ID, snapshot.Sequence, snapshot.Time().Format(time.RFC3339))
}

// Refusal is the error for a rewind that cannot be made. The format gives the reason.
func (p *Plan) Refusal(hint, format string, args ...any) error {
	return fault.Permanentf(hint, "%s cannot be rewound to %s: %s", p.Head.Name, describe(p.Target), fmt.Sprintf(format, args...))
}

// NoFurtherThan is the hint of a refusal that holds for each target before a snapshot.
func NoFurtherThan(snapshot *catalog.Snapshot) string {
	return "it can go back no further than " + describe(snapshot)
}

// historyAfter returns the snapshots after a sequence number, oldest first.
func (p *Plan) historyAfter(ctx context.Context, after int64) (snapshots []*catalog.Snapshot, err error) {
	err = p.Head.History(ctx, after, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		snapshots = append(snapshots, snapshot)
		return true, nil
	})
	return snapshots, err
}

func causeOf(snapshot *catalog.Snapshot) events.Cause {
	return events.Cause(snapshot.Summary()[commit.SummaryCause])
}

func (p *Plan) checkNoErasure(later []*catalog.Snapshot) error {
	for _, snapshot := range slices.Backward(later) {
		if causeOf(snapshot) == events.CauseErase {
			return p.Refusal(NoFurtherThan(snapshot), "that would undo an erasure")
		}
	}
	return nil
}

// checkWhole refuses a history that lacks a snapshot after a sequence number, since nobody knows what that one did.
func (p *Plan) checkWhole(history []*catalog.Snapshot, after int64) error {
	var afterGap *catalog.Snapshot
	for _, snapshot := range history {
		if commit.Previous(snapshot, snapshot.Summary()) > after {
			afterGap = snapshot
		}
		after = snapshot.Sequence
	}
	if afterGap != nil {
		return p.Refusal(NoFurtherThan(afterGap), "an engine has expired commits since then, and what they took is not known")
	}
	return nil
}

// parting is the sequence number of the last commit up to which the table's line and the target's are the same. That is
// the target itself, unless a rewind has undone it.
func (p *Plan) parting() int64 {
	parting := p.Target.Sequence
	now, then := p.State.Undone, p.Then.Undone
	for _, span := range slices.Concat(now, then) {
		if !slices.Contains(now, span) || !slices.Contains(then, span) {
			parting = min(parting, span.After)
		}
	}
	return parting
}

// findUndone sets Undone and BeforeUndone. history has the snapshots after the target.
func (p *Plan) findUndone(ctx context.Context, history []*catalog.Snapshot) error {
	if err := p.checkWhole(history, p.Target.Sequence); err != nil {
		return err
	}
	p.BeforeUndone = p.Then.Position
	if parting := p.parting(); parting < p.Target.Sequence {
		var err error
		history, err = p.historyAfter(ctx, parting-1)
		if err != nil {
			return err
		}
		if err := p.checkWhole(history[1:], parting); err != nil {
			return err
		}
		common, err := p.standingAt(ctx, history[0])
		if err != nil {
			return err
		}
		p.BeforeUndone = common.Position
	}

	onMain := ancestors(p.Head.CurrentSnapshotID, history)
	for _, snapshot := range history {
		countedThen := snapshot.Sequence <= p.Target.Sequence && !p.Then.Undone.Has(snapshot.Sequence)
		onlyOnBranch := snapshot.Summary()[commit.SummaryBranch] != "" && !onMain[snapshot.ID]
		if !countedThen && !p.State.Undone.Has(snapshot.Sequence) && !onlyOnBranch {
			p.Undone = append(p.Undone, snapshot)
		}
	}
	return nil
}

// ancestors returns the ids of a snapshot and of its ancestors in a history.
func ancestors(id int64, history []*catalog.Snapshot) map[int64]bool {
	found := map[int64]bool{id: true}
	for _, snapshot := range slices.Backward(history) {
		if found[snapshot.ID] {
			found[snapshot.Parent()] = true
		}
	}
	return found
}

// Counts adds up the undone commits.
func (p *Plan) Counts() (undone commit.Undone) {
	for _, snapshot := range p.Undone {
		undone.Add(snapshot)
	}
	return undone
}
