package checkpoint

import (
	"context"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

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
