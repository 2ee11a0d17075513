package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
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
	// A mirror's origin may be replicated, and its messages take time to arrive.
	if info.Config.Replicas > 1 || info.Mirror != nil {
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

// mirrorLull is how long a mirror must have got no message before its report of no lag is believed.
const mirrorLull = 250 * time.Millisecond

// confirmSettled is Settled, with a second look at a mirror that has just heard from its origin. The server learns a
// mirror's lag from its messages, so between connecting and the first of them it reports none, whatever the backlog.
func confirmSettled(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo) (time.Time, error) {
	settled := Settled(info)
	beforeLast := JustBefore(info.State.LastTime)
	if info.Mirror == nil || info.Mirror.Active >= mirrorLull || settled.Equal(beforeLast) {
		return settled, nil
	}
	select {
	case <-time.After(mirrorLull - info.Mirror.Active):
	case <-ctx.Done():
	}
	later, err := stream.Info(ctx)
	if err != nil {
		return time.Time{}, err
	}
	if later.State.LastSeq != info.State.LastSeq {
		return beforeLast, nil
	}
	return Earlier(settled, Settled(later)), nil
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

// ErrTrimmed means that a stream of the user's has dropped messages beyond what is stored of a table's reading. That is a gap,
// unless the table's writer has passed over them and has yet to store its scan.
var ErrTrimmed = errors.New("has dropped messages since the table last stored how far it has read; see `lakemill status`")

// Reach is how far a running writer has taken one input. It spares reading the stored beginnings and scans again.
type Reach struct {
	Start *Start
	// Sequence is the last message that the table has, if Identity still holds.
	Sequence uint64
	Identity StreamIdentity
}

// Extent is how far a table has all messages of some inputs.
type Extent struct {
	// Through is zero if it is not known.
	Through time.Time
	// Waiting is set if a message waits for its commit. Otherwise Through is only as late as the streams have settled.
	Waiting bool
}

// and returns the extent of the inputs of both.
func (e Extent) and(other Extent) Extent {
	return Extent{Through: Earlier(e.Through, other.Through), Waiting: e.Waiting || other.Waiting}
}

// CompleteThrough returns the time through which a table in some state has all of its messages, on every shard and input.
func (l Locator) CompleteThrough(ctx context.Context, state commit.State, known ...Reach) (Extent, error) {
	inputs, listed, err := l.AllInputs(ctx)
	if err != nil {
		return Extent{}, err
	}
	recent := l.Shards.of(l.Table, l.Source.Shards, state, inputs)
	whole := Extent{Through: listed}
	for _, input := range inputs {
		findStored := func() (Extent, error) {
			stored, err := l.storedThrough(ctx, input, state)
			return stored.and(Extent{Through: listed}), err
		}
		var its Extent
		if isRead(input, known) {
			// The state has the writer's own batch, which may yet fail, so this time is not for others to use.
			its, err = l.knownThrough(ctx, input, known, findStored)
		} else {
			its, err = recent.through(input, findStored)
		}
		if err != nil {
			return Extent{}, err
		}
		whole = whole.and(its)
	}
	return whole, nil
}

// isRead reports whether the writer reads any of an input.
func isRead(input Input, known []Reach) bool {
	return slices.ContainsFunc(known, func(reach Reach) bool {
		return reach.Start.Stream == input.Stream && slices.ContainsFunc(reach.Start.Filters, input.overlaps)
	})
}

// knownThrough goes by a writer's own position. Where that proves nothing, what is stored may.
func (l Locator) knownThrough(ctx context.Context, input Input, known []Reach, findStored func() (Extent, error)) (Extent, error) {
	for _, reach := range known {
		if !Within([]Input{input}, []Input{reach.Start.Input}) {
			continue
		}
		if extent, err := l.reachThrough(ctx, reach); err == nil {
			return extent, nil
		}
	}
	return findStored()
}

// storedThrough goes by the table's checkpoints, beginnings and scans.
func (l Locator) storedThrough(ctx context.Context, input Input, state commit.State) (Extent, error) {
	start, err := l.Resume(ctx, input, state)
	if err != nil {
		return Extent{}, err
	}
	oldest, err := start.Oldest(ctx, l.Bus)
	if err != nil {
		return Extent{}, err
	}
	return l.startThrough(ctx, start, oldest)
}

func (l Locator) reachThrough(ctx context.Context, reach Reach) (Extent, error) {
	stream := l.Bus.Stream(reach.Start.Stream)
	info, err := stream.Info(ctx)
	if err != nil {
		return Extent{}, err
	}
	holds, err := reach.Identity.Point.Holds(ctx, stream, info.State)
	if err != nil {
		return Extent{}, err
	}
	if !holds || !info.Created.Equal(reach.Identity.Created) {
		return Extent{}, fmt.Errorf("the stream %s is not the one that was read", stream.Name)
	}

	start := *reach.Start
	start.Info = info
	start.After = reach.Sequence
	oldest, err := start.Oldest(ctx, l.Bus)
	if err != nil {
		return Extent{}, err
	}
	return l.startThrough(ctx, &start, oldest)
}

// startThrough takes the result of Start.Oldest. It returns ErrTrimmed if there may be a gap.
func (l Locator) startThrough(ctx context.Context, start *Start, oldest bus.Stored) (Extent, error) {
	stream := l.Bus.Stream(start.Stream)
	oldest, err := start.skipPassed(ctx, stream, oldest)
	if err != nil {
		return Extent{}, err
	}
	isUsers := start.Stream != events.IngestStream && !start.Mirrored
	if isUsers && oldest.Sequence != start.After+1 {
		// The stream may have dropped messages just before it was asked for the oldest.
		info, err := stream.Info(ctx)
		if err != nil {
			return Extent{}, err
		}
		if start.Gap(l.Table, info, start.After, start.Since) != nil {
			return Extent{}, fmt.Errorf("the stream %s %w", start.Stream, ErrTrimmed)
		}
	}

	// A message that came after the start's Info need not be the oldest: the filters were asked one after the other.
	if oldest.Sequence != 0 && oldest.Sequence <= start.Info.State.LastSeq {
		return Extent{Through: JustBefore(oldest.Time), Waiting: true}, nil
	}
	settled, err := confirmSettled(ctx, stream, start.Info)
	return Extent{Through: settled, Waiting: oldest.Sequence != 0}, err
}

// AllInputs returns the inputs of shard 0, and of each other shard that has messages. They come from listings of subjects, so
// they are sure to have only the messages up to the time listed. That is zero if a message waits which no input has.
func (l Locator) AllInputs(ctx context.Context) (inputs []Input, listed time.Time, err error) {
	inputs, listed, err = l.ingestInputs(ctx)
	if err != nil {
		return nil, time.Time{}, err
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

// ingestInputs is AllInputs for the ingest stream.
func (l Locator) ingestInputs(ctx context.Context) (inputs []Input, listed time.Time, err error) {
	shards := l.Source.Shards
	if shards <= 1 {
		return []Input{Ingest(l.Table)}, Unbounded, nil
	}
	bare := events.KindIngest.Subject(l.Table)
	info, err := l.Bus.Stream(events.IngestStream).Subjects(ctx, bare+".*")
	if err != nil {
		return nil, time.Time{}, err
	}
	counts := info.State.Subjects
	inputs = []Input{firstShard(l.Table, shards, counts)}
	for shard := 1; shard < shards; shard++ {
		own := bare + "." + strconv.Itoa(shard)
		if counts[own] > 0 || len(counts) >= subjectsInOnePage {
			inputs = append(inputs, Input{events.IngestStream, []string{own}})
		}
	}
	// No shard reads a subject that ends in a wildcard.
	if counts[bare+".*"]+counts[bare+".>"] > 0 {
		return inputs, time.Time{}, nil
	}
	return inputs, Settled(info), nil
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
