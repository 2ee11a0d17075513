package source

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

// The server takes longer over a message for a consumer with filters, and far longer with many, than for
// one with none. So a feed whose tables have most of the ingest stream reads all of it, and drops the rest.

const (
	// window is how many sequences of the stream show who has most of it.
	window = 20_000
	// manyTaps start on the whole stream, since the server reads a backlog through to count for their filters.
	manyTaps = 16
	// wasteAllowed is how many bytes of other tables it takes at least to go back to filters, for narrowFor.
	wasteAllowed = 4 << 20
	narrowFor    = time.Minute
)

// breadth is what that is decided on.
type breadth struct {
	// whole is set while the consumer has no filter.
	whole       bool
	narrowUntil time.Time
	// The messages after the sequence from: how many were for a tap, their bytes, and those of the rest.
	from, taken    uint64
	useful, wasted int
}

// begin reports whether a new consumer is to have no filter.
func (b *breadth) begin(stream *jetstream.StreamInfo, taps int, after uint64) bool {
	whole := stream.Config.Name == events.IngestStream && (b.whole || taps >= manyTaps && time.Now().After(b.narrowUntil))
	if stream.Config.Name != events.IngestStream {
		whole = keepsLittle(stream)
	}
	*b = breadth{whole: whole, narrowUntil: b.narrowUntil, from: after}
	return whole
}

// reconsider reports whether the consumer, which has come to a sequence, must be made again the other way.
func (b *breadth) reconsider(stream string, at uint64) bool {
	if stream != events.IngestStream {
		return false
	}
	was := b.whole
	switch {
	case was && b.wasted > max(wasteAllowed, 3*b.useful):
		b.whole, b.narrowUntil = false, time.Now().Add(narrowFor)
	case at >= b.from+window:
		b.whole = was || b.taken > (at-b.from)/2 && time.Now().After(b.narrowUntil)
		b.from, b.taken, b.useful, b.wasted = at, 0, b.useful/2, b.wasted/2
	}
	return b.whole != was
}
