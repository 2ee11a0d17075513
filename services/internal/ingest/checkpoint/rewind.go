package checkpoint

import (
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Rewound returns a table's checkpoints after a rewind. then are those of the target, and now those of today. The streams
// must hold all that the undone commits took.
//
// A beginning stays as it is. So does a scan, which counts only once its checkpoint is reached again. But the scan that
// the target had is overwritten by now. So on a stream of the user's each checkpoint goes back only to just before the
// first undone message. Otherwise other subjects' messages that the stream has dropped before it would look like a gap.
func Rewound(ctx context.Context, b *bus.Bus, then, now []commit.Checkpoint, undone []*catalog.Snapshot) ([]commit.Checkpoint, error) {
	state := commit.State{Checkpoints: then}
	for _, current := range now {
		first := firstTaken(current, undone)
		if current.Stream == events.IngestStream || first == math.MaxUint64 {
			continue
		}
		back, err := justBefore(ctx, b.Stream(current.Stream), current, first)
		if err != nil {
			return nil, err
		}
		stored := state.Checkpoint(current.Stream, current.Created, current.Filter)
		if back.Sequence > 0 && back.Time.After(stored.Time) {
			state = state.Moved([]commit.Move{{From: stored, To: back}})
		}
	}
	return state.Checkpoints, nil
}

// firstTaken is the lowest sequence that any of the commits may have taken on a checkpoint's subjects, or math.MaxUint64.
func firstTaken(of commit.Checkpoint, commits []*catalog.Snapshot) uint64 {
	first := uint64(math.MaxUint64)
	for _, snapshot := range commits {
		summary := snapshot.Summary()
		source := commit.SourceOf(summary)
		if source == nil || source.Stream != of.Stream {
			continue
		}
		filters, _ := commit.SourceFilters(summary)
		if len(filters) == 0 || slices.ContainsFunc(filters, func(filter string) bool { return subject.Overlap(filter, of.Filter) }) {
			first = min(first, source.FirstSequence)
		}
	}
	return first
}

// justBefore returns a checkpoint that is moved back to just before a sequence. The result has no sequence if the
// checkpoint has not passed the message there, or is about another life of the stream.
func justBefore(ctx context.Context, stream bus.Stream, current commit.Checkpoint, first uint64) (none commit.Checkpoint, err error) {
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) {
		return none, nil
	}
	if err != nil || first <= 1 || !info.Created.Equal(current.Created) {
		return none, err
	}
	next, err := stream.Next(ctx, first-1, ">")
	if err != nil || next.Sequence == 0 || current.Sequence < first || current.Time.Before(next.Time) {
		return none, err
	}
	previous, err := stream.At(ctx, first-1)
	back := current
	back.Sequence = first - 1
	back.Time = next.Time.Add(-time.Nanosecond).UTC()
	if previous.Sequence != 0 {
		back.Time = previous.Time.UTC()
	}
	return back, err
}
