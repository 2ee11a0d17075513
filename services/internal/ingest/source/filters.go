package source

import (
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
)

const (
	// sampleSize is how many sequences of the stream are watched to see whether the subscriptions have most of it.
	sampleSize = 20_000
	// manySubscriptions start on the whole stream, since the server reads a backlog through to count for their filters.
	manySubscriptions = 16
	// A consumer goes back to filters once it has dropped more than minWastedBytes, and wasteRatio times what it kept.
	minWastedBytes = 4 << 20
	wasteRatio     = 3
	// minTimeFiltered is how long it then keeps them.
	minTimeFiltered = time.Minute
)

// filterStrategy decides whether a consumer has the server filter the stream, or reads all of it and drops the rest.
//
// The server takes longer over a message for a consumer with filters than for one with none, and far longer with
// many. So a consumer whose subscriptions have most of the ingest stream reads the whole stream.
type filterStrategy struct {
	// wholeStream is set while the consumer has no filter.
	wholeStream   bool
	filteredUntil time.Time

	// sampleStart is the sequence after which the current sample began.
	sampleStart uint64
	// taken counts the sample's messages that were for a subscription.
	taken uint64
	// usefulBytes were for a subscription, and wastedBytes for none. Both are halved after each sample.
	usefulBytes, wastedBytes int
}

// begin decides for a new consumer that starts after a sequence.
func (s *filterStrategy) begin(stream *jetstream.StreamInfo, subscriptions int, after uint64) (wholeStream bool) {
	if stream.Config.Name == events.IngestStream {
		wholeStream = s.wholeStream || (subscriptions >= manySubscriptions && s.mayDropFilters())
	} else {
		wholeStream = dropsMessagesSoon(stream)
	}
	*s = filterStrategy{wholeStream: wholeStream, filteredUntil: s.filteredUntil, sampleStart: after}
	return wholeStream
}

func (s *filterStrategy) mayDropFilters() bool { return time.Now().After(s.filteredUntil) }

// reconsider decides again for a consumer that has come to a sequence. After a change it must be made again.
func (s *filterStrategy) reconsider(stream string, at uint64) (changed bool) {
	if stream != events.IngestStream {
		return false
	}
	if s.wholeStream && s.wastedBytes > max(minWastedBytes, wasteRatio*s.usefulBytes) {
		s.wholeStream = false
		s.filteredUntil = time.Now().Add(minTimeFiltered)
		return true
	}
	if at < s.sampleStart+sampleSize {
		return false
	}
	tookMost := s.taken > (at-s.sampleStart)/2
	s.sampleStart = at
	s.taken = 0
	s.usefulBytes /= 2
	s.wastedBytes /= 2
	if !s.wholeStream && tookMost && s.mayDropFilters() {
		s.wholeStream = true
		return true
	}
	return false
}

// dropsMessagesSoon reports whether a user's stream may drop a message within moments of storing it. Such a stream is
// read with no filter, so that the messages of other subjects leave no holes that could be taken for a gap.
func dropsMessagesSoon(info *jetstream.StreamInfo) bool {
	const (
		fewMessages = 100_000
		fewBytes    = 64 << 20
	)
	config := info.Config
	return config.MaxMsgs > 0 && config.MaxMsgs <= fewMessages ||
		config.MaxMsgsPerSubject > 0 && info.State.Msgs <= fewMessages ||
		config.MaxBytes > 0 && config.MaxBytes <= fewBytes ||
		config.MaxAge > 0 && config.MaxAge <= time.Minute
}
