package eraser

import (
	"context"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// A table's committed messages stay on the ingest stream for a while. Their only use is a rewind, and none goes back
// behind an erasure. So all of them are purged, which also takes those that today's settings would read otherwise.
// A purge leaves the bytes in the server's files for a while, so the messages that match are overwritten first.
//
// The exception is a message that a masked table has rejected with no body. A replay needs it, so the purge stops there.

// The bounds of the messages that are decoded together.
const (
	messagesAtOnce = 256
	bytesAtOnce    = 1 << 20
)

// committed is the messages of one table that the ingest stream still has, up to the first that waits for a commit.
type committed struct {
	table events.Table
	bus.Range
	info *jetstream.StreamInfo
	// matching has the sequences of those with an event to erase, and unclear of those that cannot be read or judged.
	matching, unclear []uint64
	// withheld has, by its sequence, the time of each message whose reject has no body. needed has, in order, those of them
	// that the stream still has, and that may hold other people's events. They are not in matching or unclear.
	withheld map[uint64]time.Time
	needed   []uint64
	// state is the table's, as it was when the range was found.
	state commit.State
}

// findCommitted goes by a table's state and its number of shards.
func findCommitted(ctx context.Context, b *bus.Bus, head *catalog.Table, state commit.State, shards int) (*committed, error) {
	table := head.Name
	stream := b.Stream(events.IngestStream)
	info, err := stream.Info(ctx)
	if err != nil {
		return nil, err
	}
	c := &committed{table: table, info: info, state: state}
	c.Range = bus.Range{Through: info.State.LastSeq, Filters: checkpoint.Ingest(table).Filters}
	for shard := range max(shards, 1) {
		inputs, err := checkpoint.Inputs(ctx, b, table, checkpoint.Source{Shards: shards}, shard)
		if err != nil {
			return nil, err
		}
		start, err := checkpoint.Find(ctx, b, inputs[0], state)
		if err != nil {
			return nil, err
		}
		waiting, err := stream.Next(ctx, start.After, start.Filters...)
		if err != nil {
			return nil, err
		}
		if waiting.Sequence != 0 {
			c.Through = min(c.Through, waiting.Sequence-1)
		}
	}
	c.withheld, err = findWithheld(ctx, head)
	return c, err
}

// findWithheld returns committed.withheld.
func findWithheld(ctx context.Context, head *catalog.Table) (map[uint64]time.Time, error) {
	withheld := map[uint64]time.Time{}
	if commit.AllRejected(head.Metadata) <= 0 {
		return withheld, nil
	}
	err := rejects.List(ctx, head, func(reject rejects.Reject) error {
		if reject.Stream == events.IngestStream && len(reject.Body) == 0 && decode.LacksWholeBody(reject.Form) {
			withheld[reject.Sequence] = reject.Time
		}
		return nil
	})
	return withheld, err
}

// isWithheld also goes by the time, since on a stream that was made again a sequence is another message's.
func (c *committed) isWithheld(m *decode.Message) bool {
	stored, found := c.withheld[m.Sequence]
	return found && stored.Equal(m.Time)
}

// eachGroup calls each with a few messages at a time. It passes over the notices of routed events, which hold none.
func (c *committed) eachGroup(ctx context.Context, b *bus.Bus, each func([]*decode.Message) error) error {
	var group []*decode.Message
	size := 0
	err := b.Stream(events.IngestStream).Read(ctx, c.Range, false, func(m jetstream.Msg, meta *jetstream.MsgMetadata) error {
		if m.Headers().Get(parcel.Header) != "" && len(m.Data()) == 0 {
			return nil
		}
		group = append(group, &decode.Message{
			Stream: events.IngestStream, Subject: m.Subject(), Sequence: meta.Sequence.Stream, Time: meta.Timestamp,
			Header: m.Headers(), Body: m.Data(),
		})
		size += len(m.Data())
		if len(group) < messagesAtOnce && size < bytesAtOnce {
			return nil
		}
		full := group
		group = nil
		size = 0
		return each(full)
	})
	if err != nil {
		return err
	}
	return each(group)
}

// gatherKeys notes the keys of the events that match the condition.
func (c *committed) gatherKeys(ctx context.Context, b *bus.Bus, r *reader) error {
	return c.eachGroup(ctx, b, func(group []*decode.Message) error {
		_, err := r.read(group, r.target.gather)
		return err
	})
}

// search fills in matching, unclear and needed.
func (c *committed) search(ctx context.Context, b *bus.Bus, r *reader) error {
	return c.eachGroup(ctx, b, func(group []*decode.Message) error {
		all, err := r.tally(group...)
		if err != nil || !all.hasTrace() && !all.unclear && !slices.ContainsFunc(group, c.isWithheld) {
			return err
		}
		for _, m := range group {
			one, err := r.tally(m)
			switch {
			case err != nil:
				return err
			case c.isWithheld(m) && !one.allErased():
				c.needed = append(c.needed, m.Sequence)
			case one.hasTrace():
				c.matching = append(c.matching, m.Sequence)
			case one.unclear:
				c.unclear = append(c.unclear, m.Sequence)
			}
		}
		return nil
	})
}

// mostOverwritten bounds the messages that are overwritten, since the server writes a block of megabytes for each.
const mostOverwritten = 10_000

// remove overwrites and purges the messages as far as the stream's settings allow, and notes in the report what is left.
func (c *committed) remove(ctx context.Context, b *bus.Bus, report *report) error {
	stream := b.Stream(events.IngestStream)
	// The sequences mean nothing on a stream that was made again meanwhile, or has lost its tail and grown back.
	identity := checkpoint.StreamIdentity{Created: c.info.Created, Point: checkpoint.End(c.info)}
	holds, err := identity.Holds(ctx, stream)
	if err != nil {
		return err
	}
	if !holds {
		report.unreached("the messages of %s, since the ingest stream changed meanwhile: erase again", c.table)
		return nil
	}

	suspects := append(c.matching, c.unclear...)
	overwritten := suspects[:min(len(suspects), mostOverwritten)]
	if !bus.AllowsErase(c.info) {
		overwritten = nil
	}
	for _, sequence := range overwritten {
		if err := stream.Erase(ctx, sequence); err != nil {
			return err
		}
	}
	left := len(suspects) - len(overwritten)
	if c.info.Config.DenyPurge {
		report.unreached("the messages of %s (%d may match), since the ingest stream has deny_purge", c.table, left)
		return nil
	}
	switch {
	case left > 0 && len(c.needed) > 0:
		report.unreached("messages of %s that could not be overwritten (%d): they go after lakemill.ingest.keep", c.table, left)
	case left > 0:
		report.unreached("the bytes of purged messages of %s (%d), until NATS frees their blocks", c.table, left)
	}
	below := c.Through + 1
	if len(c.needed) > 0 {
		below = c.needed[0]
	}
	for _, filter := range c.Filters {
		if err := stream.Purge(ctx, filter, below); err != nil {
			return err
		}
	}
	return nil
}

// countLater counts the table's messages that came after the committed ones.
func (c *committed) countLater(ctx context.Context, b *bus.Bus) (uint64, error) {
	return b.Stream(events.IngestStream).Count(ctx, c.Through, c.Filters)
}
