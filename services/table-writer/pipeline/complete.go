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

// noteCompleteness records in a batch's change the time up to which the table has all of its messages once that has committed.
// The time stays zero if it cannot be found out soon. Every earlier batch of the run must have committed.
func (r *run) noteCompleteness(ctx context.Context, inputs []*input, b *batch) {
	if r.replay != nil {
		return // it takes no message
	}
	b.change.MayLackOlder = true
	ctx, cancel := context.WithTimeout(ctx, completenessTimeout)
	defer cancel()
	p := r.pipeline
	shared := p.shared
	routing := shared.Routing.For(ctx, p.table.Name, completenessTimeout/2)
	state, err := commit.StateOf(p.table.Committer.Head())
	if err != nil {
		return
	}
	// The newest settings may have an input that this run does not read.
	current, err := shared.Settings.Table(ctx, p.table.Name)
	if err != nil {
		return
	}
	b.change.MayLackOlder = current.Source().Feeds(p.table.Name) || routing.Concerns(p.table.Name)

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
	locator.Shards = shared.Shards
	table := complete.Table{
		Locator:  locator,
		Settings: current,
		State:    state.Moved(b.change.Moves).Routed(commit.Routing{Received: b.received}),
		Known:    known,
	}
	b.change.CompleteThrough = complete.Find(ctx, table, routing).Through
}
