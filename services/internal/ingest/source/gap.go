package source

import (
	"slices"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// A stream of the user's drops messages by its own limits, and a consumer then passes over their sequences just as
// it does over those of other subjects. Such a hole is harmless only if the stream still has it afterwards. So no
// message that follows a hole reaches its table before the feed has looked at the stream's first sequence.

// lookout is what a feed knows between two looks at its stream.
type lookout struct {
	// holes are the ranges that the consumer has passed over since the last look, in order.
	holes []hole
	// end is the stream's end at the last look between two pulls.
	end checkpoint.Point
	// drained is set if the pull after that look left the consumer with nothing more to give.
	drained bool
}

// hole is a range of sequences, with both ends included.
type hole struct{ first, last uint64 }

func (f *feed) onUsersStream() bool { return f.stream.Name != events.IngestStream }

// mustLook reports whether the staged messages may be delivered only after a look at the stream.
func (f *feed) mustLook() bool { return len(f.lookout.holes) > 0 }

// keepsLittle reports whether a stream may drop a message within moments of storing it. It is then read with
// no filter, so that the messages of other subjects leave no holes that could be taken for a gap.
func keepsLittle(info *jetstream.StreamInfo) bool {
	const fewMessages = 100_000
	config := info.Config
	return config.MaxMsgs > 0 && config.MaxMsgs <= fewMessages ||
		config.MaxMsgsPerSubject > 0 && info.State.Msgs <= fewMessages ||
		config.MaxBytes > 0 && config.MaxBytes <= 64<<20 ||
		config.MaxAge > 0 && config.MaxAge <= time.Minute
}

// findGaps looks at the stream if there are holes to judge.
func (f *feed) findGaps() (map[*Subscription]error, error) {
	if !f.mustLook() {
		return nil, nil
	}
	info, err := f.stream.Info(f.reader.ctx)
	if err != nil {
		return nil, err
	}
	return f.judgeHoles(info), nil
}

// judgeHoles returns an error for each tap that may have lost a message in a hole, and takes away the tap's
// staged messages that follow that hole.
func (f *feed) judgeHoles(info *jetstream.StreamInfo) map[*Subscription]error {
	holes := f.lookout.holes
	f.lookout.holes = holes[:0]
	if len(holes) == 0 || holes[0].first >= info.State.FirstSeq {
		return nil
	}
	gaps := map[*Subscription]error{}
	for _, tap := range f.taps {
		if !info.Created.Equal(tap.start.Info.Created) {
			gaps[tap] = ErrStreamChanged
			tap.staged = nil
			continue
		}
		scanned := tap.scannedMark()
		excused := max(scanned.Sequence, tap.start.Grace.Dropped(info))
		at := slices.IndexFunc(holes, func(h hole) bool { return h.last > excused })
		if at < 0 {
			continue
		}
		after := max(holes[at].first-1, excused)
		if gap := tap.start.Gap(tap.table, info, after, scanned.Time); gap != nil {
			gaps[tap] = gap
			tap.staged = slices.DeleteFunc(tap.staged, func(m Message) bool { return m.Sequence > after })
		}
	}
	return gaps
}

// settleGaps fails the taps that have a gap, and tells the others that all is well up to a mark.
func (f *feed) settleGaps(gaps map[*Subscription]error, through checkpoint.Point) error {
	if !f.onUsersStream() {
		return nil
	}
	for _, tap := range f.taps {
		if gap := gaps[tap]; gap != nil {
			tap.fail(gap)
		} else {
			tap.setScanned(through)
		}
	}
	if len(gaps) > 0 {
		return errRestart
	}
	return nil
}

// lookBetweenPulls lets quiet tables move on. A consumer that ran dry has passed over all that the stream had before its pull.
func (f *feed) lookBetweenPulls() error {
	if !f.onUsersStream() || !f.lookout.drained {
		return nil
	}
	info, err := f.stream.Info(f.reader.ctx)
	if err != nil {
		return err
	}
	end := f.lookout.end
	f.lookout.end, f.lookout.drained = checkpoint.End(info), false
	if end.Time.IsZero() || end.Sequence < f.seen {
		return nil
	}
	if end.Sequence > f.seen {
		f.lookout.holes = append(f.lookout.holes, hole{f.seen + 1, end.Sequence})
	}
	return f.settleGaps(f.judgeHoles(info), end)
}

// skipScanned moves each tap's cursor to where it is known to have nothing before.
func (f *feed) skipScanned() {
	for _, tap := range f.taps {
		if scanned := tap.scannedMark(); scanned.Sequence > tap.cursor {
			tap.cursor, tap.lastHole = scanned.Sequence, scanned.Sequence
			tap.moveAnchor(scanned)
		}
	}
}
