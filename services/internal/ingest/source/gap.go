package source

import (
	"slices"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// gapDetector is what a consumer of a user's stream remembers between two checks of that stream.
//
// Such a stream drops messages by its own limits. The server then passes over their sequences just as it passes over
// those of other subjects: both leave a hole in what is received. A hole is harmless only if the stream still reaches
// back to it afterwards; otherwise it is a gap. So no message that follows a hole is delivered before the stream's
// first sequence has been checked.
type gapDetector struct {
	// holes are the ranges that the server has passed over since the last check, in order.
	holes []hole
	// end is where the stream ended when scanToEnd last asked.
	end checkpoint.Point
	// drained says that a pull since then left the server with nothing more to give.
	drained bool
}

// hole is a range of sequences, with both ends included.
type hole struct{ first, last uint64 }

// mustCheck reports whether the staged messages may be delivered only after a check of the stream.
func (d *gapDetector) mustCheck() bool { return len(d.holes) > 0 }

func (c *consumer) onUsersStream() bool { return c.stream.Name != events.IngestStream }

// findGaps checks the stream if there are holes to judge.
func (c *consumer) findGaps() (map[*Subscription]error, error) {
	if !c.gaps.mustCheck() {
		return nil, nil
	}
	info, err := c.stream.Info(c.reader.ctx)
	if err != nil {
		return nil, err
	}
	return c.judgeHoles(info), nil
}

// judgeHoles returns an error for each subscription that may have lost a message in a hole. It takes away that
// subscription's staged messages after the hole.
func (c *consumer) judgeHoles(info *jetstream.StreamInfo) map[*Subscription]error {
	holes := c.gaps.holes
	c.gaps.holes = holes[:0]
	if len(holes) == 0 || holes[0].first >= info.State.FirstSeq {
		return nil
	}
	gaps := map[*Subscription]error{}
	for _, sub := range c.subs {
		if !info.Created.Equal(sub.start.Info.Created) {
			gaps[sub] = ErrStreamChanged
			sub.staged = nil
			continue
		}
		scanned := sub.scannedPoint()
		harmlessThrough := max(scanned.Sequence, sub.start.Grace.Dropped(info))
		suspect := slices.IndexFunc(holes, func(h hole) bool { return h.last > harmlessThrough })
		if suspect < 0 {
			continue
		}
		lastGood := max(holes[suspect].first-1, harmlessThrough)
		if gap := sub.start.Gap(sub.table, info, lastGood, scanned.Time); gap != nil {
			gaps[sub] = gap
			sub.staged = slices.DeleteFunc(sub.staged, func(m Message) bool { return m.Sequence > lastGood })
		}
	}
	return gaps
}

// reportScan fails the subscriptions that have a gap, and tells the others that they lack nothing up to a point.
func (c *consumer) reportScan(gaps map[*Subscription]error, through checkpoint.Point) error {
	if !c.onUsersStream() {
		return nil
	}
	for _, sub := range c.subs {
		if gap := gaps[sub]; gap != nil {
			sub.fail(gap)
		} else {
			sub.setScanned(through)
		}
	}
	if len(gaps) > 0 {
		return errRestart
	}
	return nil
}

// scanToEnd lets quiet tables move on, between two pulls. A pull that drained the server's consumer has passed over
// all that the stream held before that pull. So the end that was noted the time before is now scanned.
func (c *consumer) scanToEnd() error {
	if !c.onUsersStream() || !c.gaps.drained {
		return nil
	}
	info, err := c.stream.Info(c.reader.ctx)
	if err != nil {
		return err
	}
	endBeforePull := c.gaps.end
	c.gaps.end = checkpoint.End(info)
	c.gaps.drained = false
	if endBeforePull.Time.IsZero() || endBeforePull.Sequence < c.received {
		return nil
	}
	if endBeforePull.Sequence > c.received {
		c.gaps.holes = append(c.gaps.holes, hole{first: c.received + 1, last: endBeforePull.Sequence})
	}
	gaps := c.judgeHoles(info)
	return c.reportScan(gaps, endBeforePull)
}
