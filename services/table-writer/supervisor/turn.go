package supervisor

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

// turnLength groups the tables that wait. Those of one turn join the stream's consumer together, which restarts it once.
const turnLength = 2 * time.Second

// awaitTurn returns when the table is to be opened. When many tables start together, those that seem to have work go
// first, and the others follow at the pool's pace. Each is opened in the end, so a wrong guess costs only delay.
func (s *supervisor) awaitTurn(ctx context.Context) {
	if s.shard > 0 || s.pace.Allow() {
		return
	}
	var turn <-chan time.Time
	for !s.mayHaveWork(ctx) {
		s.pipeline.Activity.Idle()
		if turn == nil {
			earliest := time.Now().Add(s.pace.Reserve().Delay())
			turn = time.After(time.Until(earliest.Truncate(turnLength).Add(turnLength)))
		}
		select {
		case <-s.settings.Changed.Next():
			continue
		case <-turn:
		case <-s.wanted:
		case <-s.tasks.Waiting:
		case <-ctx.Done():
		}
		return
	}
}

// mayHaveWork asks only the bus. It is true for a table that reads more than its subjects of the ingest stream.
func (s *supervisor) mayHaveWork(ctx context.Context) bool {
	s.pipeline.Activity.Enter(pipeline.StageSettings)
	job := s.settings.AwaitJob(ctx)
	if job == nil {
		return true
	}
	current := job.Common
	if job.Names(s.name) {
		own, err := s.settings.Table(ctx, s.name)
		if err != nil {
			return true
		}
		current = own
	}
	return current.Shards > 1 || current.Source().Feeds(s.name) || mayHaveMessages(ctx, s.env.Bus, s.name)
}

// mayHaveMessages is false if the table's last commit event seems to cover its last message on the ingest stream.
func mayHaveMessages(ctx context.Context, b *bus.Bus, name events.Table) bool {
	var last bus.Stored
	for _, filter := range checkpoint.Ingest(name).Filters {
		message, err := b.Stream(events.IngestStream).Last(ctx, filter)
		if err != nil {
			return true
		}
		if message.Sequence > last.Sequence {
			last = message
		}
	}
	if last.Sequence == 0 {
		return false
	}

	event, err := outbox.LastCommit(ctx, b, name)
	switch {
	case err != nil:
		return true
	case event.Source == nil:
		// The event of a compaction does not say how far the table has read.
		return last.Time.After(event.CommittedAt)
	}
	return event.Source.LastSequence != last.Sequence
}
