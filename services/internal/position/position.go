// Package position says which messages a table takes, and how far its stored positions hold on the
// streams as they are now.
package position

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/fault"
	"github.com/lakemill/lakemill/services/internal/subject"
)

// Mark is a message by its sequence and the time at which it was stored. Together they tell it from
// another that got the same sequence after the stream lost its tail.
type Mark struct {
	Sequence uint64
	Time     time.Time
}

// Holds reports whether the stream still is the one on which the mark was seen. A message that was
// trimmed since raises no alarm.
func (m Mark) Holds(ctx context.Context, stream bus.Stream, state jetstream.StreamState) (bool, error) {
	if m.Sequence > state.LastSeq || m.Sequence < state.FirstSeq || m.Sequence == 0 {
		return m.Sequence <= state.LastSeq, nil
	}
	stored, err := stream.At(ctx, m.Sequence)
	return stored.Sequence == 0 || stored.Time.Equal(m.Time), err
}

// Anchor is a mark on one life of a stream.
type Anchor struct {
	Created time.Time
	Mark    Mark
}

// Holds reports whether the stream was neither made again nor lost the marked message with its tail.
func (a Anchor) Holds(ctx context.Context, stream bus.Stream) (bool, error) {
	info, err := stream.Info(ctx)
	if err != nil || !info.Created.Equal(a.Created) {
		return false, err
	}
	return a.Mark.Holds(ctx, stream, info.State)
}

// Start is where a table stands on one input.
type Start struct {
	Input
	Info *jetstream.StreamInfo
	// After is the sequence up to which the table has every message of the input.
	After uint64
	// Anchor is a message that the table has, or zero.
	Anchor Mark
	// Warning says that the stream is not as the table left it, or is "".
	Warning string

	// taken is how far each stored filter holds. It can be past After when the filters have changed.
	taken map[string]uint64
}

// Find compares a table's positions with the stream.
func Find(ctx context.Context, b *bus.Bus, input Input, state commit.State) (*Start, error) {
	stream := b.Stream(input.Stream)
	info, err := stream.Info(ctx)
	if errors.Is(err, jetstream.ErrStreamNotFound) && input.Stream != events.IngestStream {
		return nil, fault.New(fault.Passing, fmt.Errorf("the stream %s does not exist", input.Stream), "create it, or correct lakemill.source.stream")
	} else if err != nil {
		return nil, err
	}
	if info.Config.Retention != jetstream.LimitsPolicy {
		return nil, fault.Lastingf(fmt.Sprintf("make a copy with limits retention (nats stream add %[1]s_COPY --source %[1]s), and read that", input.Stream),
			"the stream %s has %s retention, so reading it would remove messages before they are committed", input.Stream, info.Config.Retention)
	}
	start := &Start{Input: input, Info: info, taken: map[string]uint64{}}
	// Positions on other lives of the stream count only for a filter that has none on this one.
	for _, stored := range state.Positions {
		own := state.Position(input.Stream, info.Created, stored.Filter)
		relevant := slices.ContainsFunc(input.Filters, func(filter string) bool { return subject.Overlap(filter, stored.Filter) })
		if stored.Stream != input.Stream || !relevant || own.Sequence != 0 && !stored.Created.Equal(info.Created) {
			continue
		}
		through, err := start.resolve(ctx, stream, stored)
		if err != nil {
			return nil, err
		}
		start.taken[stored.Filter] = max(start.taken[stored.Filter], through)
	}
	start.After = math.MaxUint64
	for _, filter := range input.Filters {
		start.After = min(start.After, start.Through(filter))
	}
	return start, nil
}

// Through is the sequence up to which the table has every message that matches the filter.
func (s *Start) Through(filter string) (through uint64) {
	for stored, sequence := range s.taken {
		if subject.Covers(stored, filter) {
			through = max(through, sequence)
		}
	}
	return through
}

// resolve returns the sequence on today's stream up to which a position holds.
func (s *Start) resolve(ctx context.Context, stream bus.Stream, stored commit.Position) (uint64, error) {
	mark := Mark{stored.Sequence, stored.Time}
	if stored.Created.Equal(s.Info.Created) {
		if holds, err := mark.Holds(ctx, stream, s.Info.State); holds || err != nil {
			if mark.Sequence > s.Anchor.Sequence {
				s.Anchor = mark
			}
			return stored.Sequence, err
		}
		s.Warning = fmt.Sprintf("the stream %s lost messages that it had acknowledged, %d among them; reading goes on with what was stored after that one", s.Stream, stored.Sequence)
		return stream.Before(ctx, s.Info.State, stored.Time)
	}
	// A stream that was restored or copied has a new creation time, but its messages keep theirs.
	if same, err := stream.At(ctx, stored.Sequence); err != nil || same.Time.Equal(stored.Time) {
		return stored.Sequence, err
	}
	if s.Info.State.Msgs > 0 && s.Info.State.FirstTime.Before(s.Info.Created.Add(-clockSkew)) {
		return stream.Before(ctx, s.Info.State, stored.Time)
	}
	s.Warning = fmt.Sprintf("the table was written from another stream %s: it was made again, or a second job shares the warehouse; reading starts at its first message", s.Stream)
	return 0, nil
}

// clockSkew is how far a cluster's node that stores a message may lag the one that created the stream.
const clockSkew = 10 * time.Second

// Taken reports whether the table already has a message that lies past After.
func (s *Start) Taken(sequence uint64, messageSubject string) bool {
	for filter, through := range s.taken {
		if sequence <= through && subject.Matches(filter, messageSubject) {
			return true
		}
	}
	return false
}

// Furthest is the sequence past which Taken is never true.
func (s *Start) Furthest() (furthest uint64) {
	for _, through := range s.taken {
		furthest = max(furthest, through)
	}
	return furthest
}

// Moves takes the input's positions in state up to a message.
func (s *Start) Moves(state commit.State, to Mark) []commit.Move {
	var moves []commit.Move
	for _, filter := range s.Filters {
		if s.Through(filter) < to.Sequence {
			moves = append(moves, commit.Move{
				From: state.Position(s.Stream, s.Info.Created, filter),
				To:   commit.Position{Stream: s.Stream, Created: s.Info.Created.UTC(), Filter: filter, Sequence: to.Sequence, Time: to.Time.UTC()},
			})
		}
	}
	return moves
}
