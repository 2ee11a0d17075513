package courier

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	// reloadInterval is how often a table is loaded although the bus tells of no commit.
	reloadInterval = time.Minute
	// loadTimeout keeps one table's catalog from holding up a round.
	loadTimeout = 5 * time.Second
)

// receiver is a table that events are routed to, as the courier last saw it.
type receiver struct {
	name  events.Table
	state commit.State
	// announced is the sequence of the table's last commit event from before it was loaded.
	announced uint64
	loadedAt  time.Time
}

// refresh loads the table's state, if it must or if the table may have changed.
func (r *receiver) refresh(ctx context.Context, b *bus.Bus, tables catalog.Reader, must bool) error {
	ctx, cancel := context.WithTimeout(ctx, loadTimeout)
	defer cancel()
	last, err := b.Stream(events.EventStream).Last(ctx, events.KindCommit.Subject(r.name))
	if err == nil && !must && last.Sequence == r.announced && time.Since(r.loadedAt) < reloadInterval {
		return nil
	}
	head, err := tables.Load(ctx, r.name, nil)
	if err != nil {
		return err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return err
	}
	r.state = state
	r.announced = last.Sequence
	r.loadedAt = time.Now()
	return nil
}

// notices returns the sequences of the oldest notice that the table has not committed, and of its last. Each is 0 if there
// is none.
func (r *receiver) notices(ctx context.Context, b *bus.Bus) (waiting, last uint64, err error) {
	subject := parcel.Subject(r.name)
	start, err := checkpoint.Find(ctx, b, checkpoint.Input{Stream: events.IngestStream, Filters: []string{subject}}, r.state)
	if err != nil {
		return 0, 0, err
	}
	stream := b.Stream(events.IngestStream)
	oldest, err := stream.Next(ctx, start.After, subject)
	if err != nil {
		return 0, 0, err
	}
	newest, err := stream.Last(ctx, subject)
	return oldest.Sequence, newest.Sequence, err
}
