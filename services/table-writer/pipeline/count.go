package pipeline

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// maxRereads is how often a batch that lacks messages is read again before its table fails.
const maxRereads = 2

// tally is the writer's own count of a batch.
type tally struct {
	// after is the sequence that the batch follows.
	after uint64
	// delivered counts the batch's messages, and taken those of them that the table did not have yet.
	delivered uint64
	taken     uint64
	// lastHole is source.Message.LastHole of the batch's last message.
	lastHole uint64
}

// counter has the server count each batch's messages a second time. A commit moves the table's checkpoint over a range
// of its stream, and what the consumer left out of that range would never be read.
type counter struct {
	bus      *bus.Bus
	table    events.Table
	metrics  *Metrics
	setbacks *setbacks
}

// check returns an error if the stream holds messages in the batch's range that the batch lacks.
func (c *counter) check(ctx context.Context, b *batch) error {
	if b.input == nil {
		return nil // a replay or a repair moves no checkpoint
	}
	// If every sequence of the range came with a message, there is no room for another.
	if b.tally.lastHole <= b.tally.after {
		return nil
	}
	missed, err := c.missed(ctx, b)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return nil // the batch is all that is left of the stream
	}
	if err != nil || missed == 0 {
		return err
	}

	c.metrics.miscounts.WithLabelValues(string(c.table)).Inc()
	c.setbacks.miscounts++
	difference := fmt.Sprintf("the stream %s holds %d messages for %s from sequence %d to %d, and delivered only %d",
		b.input.start.Stream, b.tally.delivered+missed, c.table, b.tally.after+1, b.last.Sequence, b.tally.delivered)
	if c.setbacks.miscounts <= maxRereads {
		return fmt.Errorf("%w: %s", ErrReread, difference)
	}
	return fault.Permanentf("the messages stay on the stream; upgrade nats-server, and check any proxy between it and lakemill",
		"%s, also when read again", difference)
}

// missed is how many more messages the server holds in the batch's range than it delivered.
func (c *counter) missed(ctx context.Context, b *batch) (uint64, error) {
	stream := c.bus.Stream(b.input.start.Stream)
	span := bus.Range{After: b.tally.after, Through: b.last.Sequence, Filters: b.input.start.Filters}
	began := time.Now()
	surplus, err := stream.Surplus(ctx, span, b.tally.delivered)
	c.metrics.countSeconds.Add(time.Since(began).Seconds())
	if err != nil || surplus == 0 {
		return 0, err
	}

	// On a stream that was made again or lost its tail, the range has other messages, and the batch is all that is left of its own.
	same, err := b.streamIdentity().Holds(ctx, stream)
	if err != nil || !same {
		return 0, err
	}
	return surplus, nil
}
