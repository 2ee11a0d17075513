package checkpoint

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// Point is a place on a stream: a sequence, and a time by which the message with that sequence was stored.
//
// A stream that loses its tail gives the lost sequences to new messages. So a point stands for the messages
// that are at or before both its sequence and its time, and never for a sequence alone.
type Point struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
}

// End is the point of all that a stream has stored.
func End(info *jetstream.StreamInfo) Point {
	end := Point{Sequence: info.State.LastSeq, Time: info.TimeStamp}
	// In a cluster the last message can be stamped by another server's clock.
	if info.State.LastTime.After(end.Time) {
		end.Time = info.State.LastTime
	}
	return end
}

// locate returns the sequence up to which the point stands for the messages that match a filter. That is the
// point's own, unless tailLost: then the stream has lost messages that it had when the point was made.
func (p Point) locate(
	ctx context.Context, stream bus.Stream, state jetstream.StreamState, filter string,
) (through uint64, tailLost bool, err error) {
	if p.Sequence > state.LastSeq {
		through, err = stream.Before(ctx, state, p.Time)
		return through, true, err
	}
	if p.Sequence == 0 || p.Sequence < state.FirstSeq {
		return p.Sequence, false, nil
	}
	atPoint, err := stream.At(ctx, p.Sequence)
	if err != nil {
		return 0, false, err
	}
	if atPoint.Sequence != 0 && !atPoint.Time.After(p.Time) {
		return p.Sequence, false, nil
	}
	if atPoint.Sequence == 0 {
		// The message at the point is gone, which proves nothing. It matters only if an earlier one is left to be passed over.
		oldest, err := stream.Next(ctx, 0, filter)
		if err != nil || oldest.Sequence == 0 || oldest.Sequence > p.Sequence {
			return p.Sequence, false, err
		}
	}
	through, err = stream.Before(ctx, state, p.Time)
	if err != nil {
		return 0, false, err
	}
	younger, err := stream.Next(ctx, through, ">")
	if err != nil || younger.Sequence == 0 || younger.Sequence > p.Sequence {
		return p.Sequence, false, err
	}
	return through, true, nil
}

// Holds reports whether the stream has kept its tail up to the point.
func (p Point) Holds(ctx context.Context, stream bus.Stream, state jetstream.StreamState) (bool, error) {
	if p.Sequence > state.LastSeq {
		return false, nil
	}
	_, tailLost, err := p.locate(ctx, stream, state, ">")
	return err == nil && !tailLost, err
}

// StreamIdentity is a point on one life of a stream. A stream that is deleted and made again has a new life.
type StreamIdentity struct {
	Created time.Time `json:"created"`
	Point   Point     `json:"mark"`
}

// Holds reports whether the stream was neither made again nor lost its tail up to the point.
func (id StreamIdentity) Holds(ctx context.Context, stream bus.Stream) (bool, error) {
	info, err := stream.Info(ctx)
	if err != nil || !info.Created.Equal(id.Created) {
		return false, err
	}
	return id.Point.Holds(ctx, stream, info.State)
}

// OnCopy reports whether a stream with another creation time is a restored copy of the identified one.
func (id StreamIdentity) OnCopy(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo) (bool, error) {
	_, changed, err := id.locate(ctx, stream, info, ">")
	return changed != replaced, err
}

// A change is what has happened to a stream since an identity was taken of it.
type change int

const (
	unchanged change = iota
	lostTail
	replaced
)

// clockSkew is how far a cluster's node that stores a message may lag the one that created the stream.
const clockSkew = 10 * time.Second

// locate returns the sequence of today's stream up to which the identity stands for the messages that match a filter.
func (id StreamIdentity) locate(ctx context.Context, stream bus.Stream, info *jetstream.StreamInfo, filter string) (uint64, change, error) {
	if id.Point.Sequence == 0 {
		return 0, unchanged, nil
	}
	if id.Created.Equal(info.Created) {
		through, tailLost, err := id.Point.locate(ctx, stream, info.State, filter)
		if tailLost {
			return through, lostTail, err
		}
		return through, unchanged, err
	}
	// A stream that was restored or copied has a new creation time, but its messages keep theirs.
	same, err := stream.At(ctx, id.Point.Sequence)
	if err != nil || same.Time.Equal(id.Point.Time) {
		return id.Point.Sequence, unchanged, err
	}
	if info.State.Msgs > 0 && info.State.FirstTime.Before(info.Created.Add(-clockSkew)) {
		through, err := stream.Before(ctx, info.State, id.Point.Time)
		return through, unchanged, err
	}
	return 0, replaced, nil
}
