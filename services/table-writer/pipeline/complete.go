package pipeline

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// completenessTimeout is the longest that a commit waits to learn the time that it is complete through.
const completenessTimeout = time.Second

// completeThrough returns the time up to which the table has all of its messages once a batch has committed. It is zero if
// that cannot be found out soon. Every earlier batch of the run must have committed.
func (r *run) completeThrough(ctx context.Context, inputs []*input, b *batch) time.Time {
	if r.replay != nil {
		return time.Time{} // it takes no message
	}
	ctx, cancel := context.WithTimeout(ctx, completenessTimeout)
	defer cancel()
	p := r.pipeline
	shared := p.shared
	routing := shared.Routing.For(ctx, p.table.Name)
	state, err := commit.StateOf(p.table.Committer.Head())
	if err != nil {
		return time.Time{}
	}
	// The newest settings may have an input that this run does not read.
	current, err := shared.Settings.Table(ctx, p.table.Name)
	if err != nil {
		return time.Time{}
	}

	positions := p.Progress.Read().Committed
	if b.input != nil {
		positions[b.input.start.Stream] = Position{Sequence: b.last.Sequence, Identity: b.streamIdentity()}
	}
	var known []checkpoint.Reach
	for _, in := range inputs {
		position := positions[in.start.Stream]
		known = append(known, checkpoint.Reach{Start: in.start, Sequence: position.Sequence, Identity: position.Identity})
	}

	locator := checkpoint.Locator{Bus: shared.Bus, Files: shared.Store, Table: p.table.Name, Source: current.Source()}
	locator.Routes = shared.Routes
	table := complete.Table{
		Locator:  locator,
		Settings: current,
		State:    state.Moved(b.change.Moves).Routed(commit.Routing{Received: b.received}),
		Known:    known,
	}
	return complete.Find(ctx, table, routing).Through
}
