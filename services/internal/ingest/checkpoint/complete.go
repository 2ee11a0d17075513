package checkpoint

import (
	"context"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// An input is complete through a time if the table has every message that the stream stamped by then. A stream stamps its
// messages in order. So that time lies just before the oldest message that waits, or if none waits, it is the server's
// clock from before it was asked for one.

// ReplicationMargin is how long after its stamp a message of a replicated stream may show. The leader stamps it before
// the replicas agree, and a leader that is cut off answers for up to 20 s, while its successor takes messages.
const ReplicationMargin = 30 * time.Second

// Settled is a time by which the stream has stamped no message that a later request would miss.
func Settled(info *jetstream.StreamInfo) time.Time {
	settled := info.TimeStamp
	if info.Config.Replicas > 1 {
		settled = settled.Add(-ReplicationMargin)
	}
	// A mirror keeps the stamps of its origin, so its own clock counts only from when it last heard that it lacks nothing.
	if mirror := info.Mirror; mirror != nil {
		settled = settled.Add(-mirror.Active)
		if mirror.Lag > 0 || mirror.Active < 0 {
			settled = time.Time{}
		}
	}
	if info.State.LastTime.After(settled) {
		settled = info.State.LastTime
	}
	return JustBefore(settled)
}

// JustBefore is the last time that surely precedes a stamp. Two messages can have the same one.
func JustBefore(stamp time.Time) time.Time {
	if stamp.IsZero() {
		return stamp
	}
	return stamp.Add(-time.Nanosecond).UTC()
}

// Earlier returns the earlier of two times. The zero time, which stands for one that is not known, is before all others.
func Earlier(a, b time.Time) time.Time {
	if b.Before(a) {
		return b
	}
	return a
}

// Unbounded is later than any time that a table is complete through.
var Unbounded = time.Date(9999, time.January, 1, 0, 0, 0, 0, time.UTC)

// Reach is how far a running writer has taken one input. It spares reading the stored beginnings and scans again.
type Reach struct {
	Start *Start
	// Sequence is the last message that the table has, if Identity still holds.
	Sequence uint64
	Identity StreamIdentity
}

// CompleteThrough returns the time through which a table in some state has all of its messages, on every shard and input.
func (l Locator) CompleteThrough(ctx context.Context, state commit.State, known ...Reach) (time.Time, error) {
	inputs, through, err := l.AllInputs(ctx)
	if err != nil {
		return time.Time{}, err
	}
	for _, input := range inputs {
		its, err := l.inputThrough(ctx, input, state, known)
		if err != nil {
			return time.Time{}, err
		}
		through = Earlier(through, its)
	}
	return through, nil
}

func (l Locator) inputThrough(ctx context.Context, input Input, state commit.State, known []Reach) (time.Time, error) {
	for _, reach := range known {
		if !Within([]Input{input}, []Input{reach.Start.Input}) {
			continue
		}
		// Where the writer's own knowledge proves nothing, a stored scan may.
		if through, err := l.reachThrough(ctx, reach); err == nil {
			return through, nil
		}
	}
	start, err := l.Resume(ctx, input, state)
	if err != nil {
		return time.Time{}, err
	}
	oldest, err := start.Oldest(ctx, l.Bus)
	if err != nil {
		return time.Time{}, err
	}
	return l.startThrough(ctx, start, oldest)
}

func (l Locator) reachThrough(ctx context.Context, reach Reach) (time.Time, error) {
	stream := l.Bus.Stream(reach.Start.Stream)
	info, err := stream.Info(ctx)
	if err != nil {
		return time.Time{}, err
	}
	holds, err := reach.Identity.Point.Holds(ctx, stream, info.State)
	if err != nil {
		return time.Time{}, err
	}
	if !holds || !info.Created.Equal(reach.Identity.Created) {
		return time.Time{}, fmt.Errorf("the stream %s is not the one that was read", stream.Name)
	}

	start := *reach.Start
	start.Info = info
	start.After = reach.Sequence
	oldest, err := start.Oldest(ctx, l.Bus)
	if err != nil {
		return time.Time{}, err
	}
	return l.startThrough(ctx, &start, oldest)
}

// startThrough takes the result of Start.Oldest. It returns an error if there is a gap.
func (l Locator) startThrough(ctx context.Context, start *Start, oldest bus.Stored) (time.Time, error) {
	isUsers := start.Stream != events.IngestStream && !start.Mirrored
	if isUsers && oldest.Sequence != start.After+1 {
		// The stream may have dropped messages just before it was asked for the oldest.
		info, err := l.Bus.Stream(start.Stream).Info(ctx)
		if err != nil {
			return time.Time{}, err
		}
		if err := start.Gap(l.Table, info, start.After, start.Since); err != nil {
			return time.Time{}, err
		}
	}
	if oldest.Sequence != 0 {
		return JustBefore(oldest.Time), nil
	}
	return Settled(start.Info), nil
}

// AllInputs returns the inputs of all shards. Some filters come from a listing of subjects, so the inputs are sure to have
// only the messages up to the time listed. That is zero if a message waits which no input has.
func (l Locator) AllInputs(ctx context.Context) (inputs []Input, listed time.Time, err error) {
	listed, err = l.ingestListed(ctx)
	if err != nil {
		return nil, time.Time{}, err
	}
	for shard := range max(l.Source.Shards, 1) {
		its, err := Inputs(ctx, l.Bus, l.Table, Source{Shards: l.Source.Shards}, shard)
		if err != nil {
			return nil, time.Time{}, err
		}
		inputs = append(inputs, its...)
	}
	for _, one := range l.Source.PerStream() {
		if !one.Feeds(l.Table) {
			continue
		}
		filters, at, err := l.listFilters(ctx, one)
		if err != nil {
			return nil, time.Time{}, err
		}
		inputs = append(inputs, Input{one.Stream, filters})
		listed = Earlier(listed, at)
	}
	return inputs, listed, nil
}

// ingestListed comes before the listing of the last tokens that shard 0 takes.
func (l Locator) ingestListed(ctx context.Context) (time.Time, error) {
	if l.Source.Shards <= 1 {
		return Unbounded, nil
	}
	bare := events.KindIngest.Subject(l.Table)
	info, err := l.Bus.Stream(events.IngestStream).Subjects(ctx, bare+".*")
	if err != nil {
		return time.Time{}, err
	}
	// No shard reads a subject that ends in a wildcard.
	if info.State.Subjects[bare+".*"]+info.State.Subjects[bare+".>"] > 0 {
		return time.Time{}, nil
	}
	return Settled(info), nil
}

// listFilters is filtersOf with the time up to which no subject is missing among them.
func (l Locator) listFilters(ctx context.Context, s Source) (filters []string, listed time.Time, err error) {
	if len(s.Routes) == 0 {
		return namedFilters(s), Unbounded, nil
	}
	if l.Routes != nil {
		if spellings, listed := l.Routes.Of(s.Stream).Spellings(l.Table, s); !listed.IsZero() {
			return withRoutes(spellings, s, l.Table), listed, nil
		}
	}
	info, err := l.Bus.Stream(s.Stream).Info(ctx)
	if err != nil {
		return nil, time.Time{}, fault.New(fault.Retryable, err, "check lakemill.source.stream, and the keys of the routes")
	}
	filters, err = filtersOf(ctx, l.Bus, l.Table, s)
	return filters, Settled(info), err
}
