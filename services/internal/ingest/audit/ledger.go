package audit

import (
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// holding counts messages that a stream holds.
type holding struct {
	messages    uint64
	first, last uint64
	// events is counted only for a commit that has no count of messages, and mostEvents is the most in one message.
	events, mostEvents uint64
	// early counts the messages that lie before the first that their commit took, and earlyEvents their events.
	early, earlyEvents uint64
}

func (h *holding) add(sequence uint64) {
	if h.messages == 0 {
		h.first = sequence
	}
	h.messages++
	h.last = sequence
}

// ledger gives each message of one stream to the first commit that moved past it.
type ledger struct {
	stream string
	claims []*claim
	// unclaimed are the messages that a checkpoint has moved past, and no commit in the log.
	unclaimed holding
	// next is, by subject, the first claim that could still take a message. floor is that for any subject.
	next  map[string]int
	floor int
	// begins has the claims by their first sequence, and intact those whose first message the stream still holds.
	begins map[uint64][]*claim
	intact map[*claim]bool
}

func newLedger(stream string, claims []*claim) *ledger {
	l := &ledger{stream: stream, claims: claims, next: map[string]int{}, begins: map[uint64][]*claim{}, intact: map[*claim]bool{}}
	for _, c := range claims {
		l.begins[c.first] = append(l.begins[c.first], c)
	}
	return l
}

// enter must be called in the stream's order.
func (l *ledger) enter(messageSubject string, point checkpoint.Point, countEvents func() uint64) {
	for _, c := range l.begins[point.Sequence] {
		l.intact[c] = !point.Time.After(c.storedBy)
	}
	c := l.claimOf(messageSubject, point)
	if c == nil {
		l.unclaimed.add(point.Sequence)
		return
	}
	var count uint64
	if !c.counted {
		count = countEvents()
	}
	c.held.add(point.Sequence)
	c.held.events += count
	c.held.mostEvents = max(c.held.mostEvents, count)
	if point.Sequence < c.first {
		c.held.early++
		c.held.earlyEvents += count
	}
}

func (l *ledger) claimOf(messageSubject string, point checkpoint.Point) *claim {
	for l.floor < len(l.claims) && l.claims[l.floor].last < point.Sequence {
		l.floor++
	}
	if len(l.next) > 100_000 {
		clear(l.next)
	}
	at := max(l.floor, l.next[messageSubject])
	for at < len(l.claims) && !l.claims[at].takes(messageSubject, point) {
		at++
	}
	l.next[messageSubject] = at
	if at == len(l.claims) {
		return nil
	}
	return l.claims[at]
}

// doubts are the reasons, other than a loss, for which a stream may hold more than the commits in the log took.
type doubts struct {
	// logIsPartial says that earlier commits have expired, or were a dropped table's.
	logIsPartial bool
	// startedLate says that the table may have been set to leave out the stream's first messages, and addedLate the
	// same of a subject that it got later. Only commits with no count leave that open.
	startedLate, addedLate bool
}

// judge adds the ledger's outcome to the report.
func (l *ledger) judge(d doubts, report *Report) {
	report.Messages += l.unclaimed.messages
	l.judgeUnclaimed(d, report)
	var surplus uint64
	for _, c := range l.claims {
		report.Messages += c.held.messages
		// A commit that took more than its guessed filters match took the rest from what is held for another commit.
		if c.guessed && l.intact[c] && c.took > c.found() {
			surplus += c.took - c.found()
		}
	}
	takenLater := l.takenLater()
	for i, c := range l.claims {
		l.setEarlyAside(c, i == 0, d, report)
		if c.held.messages == 0 {
			continue
		}
		span := l.rangeOf(c.held)
		span.SnapshotID = strconv.FormatInt(c.snapshotID, 10)
		short := max(c.found(), c.took) - c.took
		explained := min(short, surplus)
		surplus -= explained
		if c.guessed {
			later := min(short-explained, takenLater)
			takenLater -= later
			explained += later
		}
		switch {
		case short == 0 && !l.intact[c] && c.found() < c.took:
			span.Reason = "the stream no longer holds all that the commit took"
			report.Unjudged = append(report.Unjudged, span)
		case short == 0:
		case short == explained:
			span.Reason = "the commit took fewer than are held, and others took more: it did not record its subjects"
			report.Unjudged = append(report.Unjudged, span)
		case !c.counted && d.addedLate:
			span.Reason = "the commit took fewer than are held, but a subject may have been added later with lakemill.source.start"
			report.Unjudged = append(report.Unjudged, span)
		default:
			span.Missing, span.Reason = c.describeLoss(short - explained)
			report.Missing += span.Missing
			report.Differences = append(report.Differences, span)
		}
	}
}

// takenLater is the most that commits which went back, as for a further subject, can have taken of what is held for
// earlier commits with guessed filters. It leaves out what judge has counted as surplus.
func (l *ledger) takenLater() (most uint64) {
	// The messages that are held for such earlier commits lie from first to last, and none has more than mostEvents.
	var first uint64 = math.MaxUint64
	var last uint64
	var mostEvents uint64 = 1
	for _, c := range l.claims {
		wentBack := c.first <= last && c.last >= first
		switch {
		case !wentBack || c.took <= c.found() || c.guessed && l.intact[c]:
		case c.counted:
			most += (c.took - c.found()) * mostEvents
		case l.stream != events.IngestStream: // there shards overlap all the time, and purging leaves each with less than it took
			most += c.took - c.found()
		}
		if c.guessed && c.held.messages > 0 {
			first = min(first, c.held.first)
			last = max(last, c.held.last)
			mostEvents = max(mostEvents, c.held.mostEvents)
		}
	}
	return most
}

func (l *ledger) judgeUnclaimed(d doubts, report *Report) {
	if l.unclaimed.messages == 0 {
		return
	}
	span := l.rangeOf(l.unclaimed)
	guessed := false
	for _, c := range l.claims {
		guessed = guessed || c.guessed
	}
	if d.logIsPartial || guessed {
		span.Reason = "the table's log has no commit that is known to have read them"
		report.Unjudged = append(report.Unjudged, span)
		return
	}
	span.Missing = l.unclaimed.messages
	span.Reason = "the table's checkpoint is past them, and no commit read them"
	report.Missing += span.Missing
	report.Differences = append(report.Differences, span)
}

// setEarlyAside reports as unjudged the messages before a commit's own that may never have been its to take.
func (l *ledger) setEarlyAside(c *claim, first bool, d doubts, report *Report) {
	var reason string
	switch {
	case c.held.early == 0:
		return
	case d.logIsPartial && !l.followsAnother(c):
		reason = "the commits before them are no longer in the table's log"
	case d.startedLate && first && !c.counted:
		reason = "they lie before the table's first commit, and lakemill.source.start may have left them out"
	default:
		return
	}
	early := l.rangeOf(holding{messages: c.held.early, first: c.held.first, last: c.first - 1})
	early.Reason = reason
	report.Unjudged = append(report.Unjudged, early)
	c.held.messages -= c.held.early
	c.held.events -= c.held.earlyEvents
	c.held.first = c.first
}

// followsAnother reports whether the log has an earlier commit of the same subjects.
func (l *ledger) followsAnother(c *claim) bool {
	for _, earlier := range l.claims {
		if earlier == c {
			break
		}
		if earlier.shard == c.shard && slices.Equal(earlier.filters, c.filters) {
			return true
		}
	}
	return false
}

func (l *ledger) rangeOf(h holding) Range {
	return Range{Stream: l.stream, FirstSequence: h.first, LastSequence: h.last, Messages: h.messages}
}

// found is what the stream holds for the commit, in the unit of took.
func (c *claim) found() uint64 {
	if c.counted {
		return c.held.messages
	}
	return c.held.events
}

// describeLoss turns a shortfall in the unit of took into messages. For events that is the fewest that could hold them.
func (c *claim) describeLoss(short uint64) (messages uint64, reason string) {
	if c.counted {
		return short, fmt.Sprintf("the commit took %d messages", c.took)
	}
	messages = (short + c.held.mostEvents - 1) / c.held.mostEvents
	return messages, fmt.Sprintf("they hold %d events, and the commit took %d", c.held.events, c.took)
}
