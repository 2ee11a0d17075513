package rewind

import (
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const lostRollback = "an engine's rollback"

// findLosses sets Losses and UndoesExpiry. then is the target's schema.
func (p *Plan) findLosses(ctx context.Context, then *schema.Field) error {
	if len(p.Undone) == 0 {
		return nil
	}
	p.findLostCommits()
	if commit.HasUntoldRollback(p.Head) {
		p.Losses = append(p.Losses, lostRollback)
	}
	columns, err := p.enginesColumns(then)
	if err != nil {
		return err
	}
	if len(columns) > 0 {
		p.Losses = append(p.Losses, "an engine's change of the columns "+strings.Join(columns, ", "))
	}
	expired, err := p.expiredRejects(ctx)
	if expired > 0 {
		p.Losses = append(p.Losses, fmt.Sprintf("the replay of rejects, of which lakemill.rejects.keep has let %d go since", expired))
	}
	return err
}

// findLostCommits names each kind of lost commit once, with the newest of its kind.
func (p *Plan) findLostCommits() {
	var kinds []string
	counts := map[string]int{}
	newest := map[string]int64{}
	for _, snapshot := range p.Undone {
		p.UndoesExpiry = p.UndoesExpiry || causeOf(snapshot) == events.CauseExpire
		kind := lossOf(snapshot)
		if kind == "" {
			continue
		}
		if counts[kind] == 0 {
			kinds = append(kinds, kind)
		}
		counts[kind]++
		newest[kind] = snapshot.Sequence
	}
	for _, kind := range kinds {
		loss := fmt.Sprintf("%s (#%d)", kind, newest[kind])
		if counts[kind] > 1 {
			loss = fmt.Sprintf("%s (#%d, and %d more before it)", kind, newest[kind], counts[kind]-1)
		}
		p.Losses = append(p.Losses, loss)
	}
}

// lossOf names a commit whose change does not come again after a rewind, and is "" for any other. The events of a batch
// land again, a replay's rejects are rejects again, and the settings repeat an expiry.
func lossOf(snapshot *catalog.Snapshot) string {
	summary := snapshot.Summary()
	cause := causeOf(snapshot)
	origin := events.Origin(summary[commit.SummaryOrigin])
	switch {
	case cause == events.CauseRewind:
		return ""
	case commit.UndoneBy(summary) != nil:
		return lostRollback
	case cause == events.CauseExpire, commit.KeepsRows(summary):
		return ""
	case cause != "":
		return "a " + string(cause)
	case origin == events.OriginUpkeep:
		return "a retype"
	case origin == events.OriginWriter:
		return ""
	}
	return "an engine's " + summary["operation"]
}

// expiredRejects counts the rejects that the target had, that were replayed since, and whose files are gone.
func (p *Plan) expiredRejects(ctx context.Context) (expired int64, err error) {
	through := min(p.State.Retired, p.Target.Sequence)
	if through <= p.Then.Retired {
		return 0, nil
	}
	err = p.Head.History(ctx, p.Then.Retired, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		summary := snapshot.Summary()
		name := summary[commit.SummaryRejectFile]
		if snapshot.Sequence > through || name == "" || p.Then.Undone.Has(snapshot.Sequence) {
			return snapshot.Sequence < through, nil
		}
		_, err := p.Head.Files().Stat(ctx, commit.RejectFolder(p.Head.Name)+name)
		if errors.Is(err, store.ErrNotFound) {
			expired += summary.Int(commit.SummaryRejected)
			return true, nil
		}
		return true, err
	})
	return expired, err
}
