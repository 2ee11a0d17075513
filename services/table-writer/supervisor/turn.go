package supervisor

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
)

const (
	// So many tables are opened at once, with no question. One more may be each second.
	opensAtOnce = 16
	// Of the other tables, those that have no work are opened in turns, of tablesPerTurn at most. A turn begins at a
	// multiple of turnLength, so that its tables join the stream's consumer together, which restarts it only once.
	tablesPerTurn = 50
	turnLength    = 2 * time.Second
	// longestTurn keeps tables that cannot be opened from holding up the rest.
	longestTurn = 30 * time.Second
)

// turns keeps the tables of a replica that have no work from crowding out those that have, when many start together.
type turns struct {
	atOnce *rate.Limiter
	// places has an element for each table of the turn that is under way, or next.
	places chan struct{}
}

func newTurns() *turns {
	return &turns{atOnce: rate.NewLimiter(1, opensAtOnce), places: make(chan struct{}, tablesPerTurn)}
}

// awaitTurn returns when the table is to be opened. Its result must be called once that is over, and may be called
// again. Each table is opened in the end, so a wrong guess that it has no work costs only delay.
func (s *supervisor) awaitTurn(ctx context.Context) (opened func()) {
	opened = func() {}
	if s.shard > 0 || s.turns.atOnce.Allow() {
		return opened
	}

	// Only one of these two is not nil: the table first waits for a place, and then for its turn to begin.
	places := s.turns.places
	var begins <-chan time.Time
	s.pipeline.Activity.Enter(pipeline.StageSettings)
	s.settings.AwaitJob(ctx)
	settingsChanged := s.settings.Changed.Next()
	for hasWork := s.mayHaveWork(ctx); !hasWork; {
		s.pipeline.Activity.Idle()
		select {
		case places <- struct{}{}:
			opened = sync.OnceFunc(func() { <-s.turns.places })
			time.AfterFunc(longestTurn, opened)
			places = nil
			begins = time.After(time.Until(time.Now().Add(turnLength * 3 / 2).Truncate(turnLength)))
			continue
		case <-settingsChanged:
			settingsChanged = s.settings.Changed.Next()
			hasWork = s.mayHaveWork(ctx)
			continue
		case <-begins:
		case <-s.wanted:
		case <-s.tasks.Waiting:
		case <-ctx.Done():
		}
		break
	}
	return opened
}

// mayHaveWork asks only the bus. It is true for a table that reads more than its subjects of the ingest stream.
func (s *supervisor) mayHaveWork(ctx context.Context) bool {
	done := s.pipeline.ExpectStart()
	defer done()
	job := s.settings.Job()
	if job == nil {
		return true
	}
	current, err := job.Of(ctx, s.settings, s.name)
	if err != nil {
		return true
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
