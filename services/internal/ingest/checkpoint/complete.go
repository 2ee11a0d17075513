package checkpoint

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// An input is complete through a time if the table has every message that the stream stamped by then. A stream stamps its
// messages in order. So that time lies just before the oldest message that waits, or if none waits, it is the server's
// clock from before it was asked for one.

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
