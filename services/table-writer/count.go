package tablewriter

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// A commit moves the table's position over a range of its stream, and what the consumer left out of that range
// would never be read. So before each commit the batch's messages are counted a second time, by the server.

// mostRereads is how often a batch that lacks messages is read again before its table fails.
const mostRereads = 2

// tally is the writer's own count of a batch.
type tally struct {
	// after is the sequence that the batch follows.
	after uint64
	// delivered counts its messages, and taken those of them that the table did not have yet.
	delivered, taken uint64
	// lastHole is source.Message.LastHole of its last message.
	lastHole uint64
}

func (b *batch) anchor() checkpoint.StreamIdentity {
	return checkpoint.StreamIdentity{Created: b.input.Info.Created, Point: b.last}
}

// countAgain returns an error if the stream holds messages in the batch's range that the batch lacks.
func (a *attempt) countAgain(ctx context.Context, b *batch) error {
	// If every sequence of the range came with a message, there is no room for another.
	if b.input == nil || b.tally.lastHole <= b.tally.after {
		return nil
	}
	stream := a.Bus.Stream(b.input.Stream)
	span := bus.Range{After: b.tally.after, Through: b.last.Sequence, Filters: b.input.Filters}
	began := time.Now()
	surplus, err := stream.Surplus(ctx, span, b.tally.delivered)
	a.metrics.countSeconds.Add(time.Since(began).Seconds())
	same := true
	if err == nil && surplus > 0 {
		same, err = b.anchor().Holds(ctx, stream)
	}
	switch {
	case errors.Is(err, jetstream.ErrStreamNotFound) || err == nil && !same:
		return nil // the batch is all that is left of the stream that it came from
	case err != nil || surplus == 0:
		return err
	}
	a.metrics.miscounts.WithLabelValues(string(a.name)).Inc()
	a.miscounts++
	difference := fmt.Sprintf("the stream %s holds %d messages for %s from sequence %d to %d, and delivered only %d",
		stream.Name, b.tally.delivered+surplus, a.name, span.After+1, span.Through, b.tally.delivered)
	if a.miscounts <= mostRereads {
		return fmt.Errorf("%w: %s", errReread, difference)
	}
	return fault.Permanentf("the messages stay on the stream; upgrade nats-server, and check any proxy between it and lakemill",
		"%s, also when read again", difference)
}
