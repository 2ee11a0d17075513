package source

import (
	"cmp"
	"slices"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// skipDistance is how far a subscription must be behind the others before it is worth asking the server whether it can skip.
const skipDistance = 4096

func byCursor(a, b *Subscription) int { return cmp.Compare(a.cursor, b.cursor) }

func (c *consumer) lowestCursor() uint64 { return slices.MinFunc(c.subs, byCursor).cursor }

// skipAhead moves the cursors of quiet tables past the messages that are not theirs. Otherwise the next consumer
// would start at such a cursor, and read a busy table's messages again only to drop them.
func (c *consumer) skipAhead() error {
	if c.onUsersStream() {
		// On a user's stream, a range with none of a table's messages may also be one that the stream has dropped.
		c.skipScanned()
		return nil
	}
	furthest := slices.MaxFunc(c.subs, byCursor)
	var behind []*Subscription
	for _, sub := range c.subs {
		if sub.cursor+skipDistance < furthest.cursor {
			behind = append(behind, sub)
		}
	}
	if len(behind) == 0 {
		return nil
	}
	// Skipping replaces anchors, so each must first be seen to hold.
	if err := c.verifyStream(); err != nil {
		return err
	}
	for _, sub := range behind {
		next, err := c.stream.Next(c.reader.ctx, sub.cursor, sub.start.Filters...)
		if err != nil {
			return err
		}
		sub.cursor = furthest.cursor
		if next.Sequence != 0 {
			sub.cursor = min(sub.cursor, next.Sequence-1)
		}
		if sub.anchor.Sequence < sub.cursor {
			sub.anchor = furthest.anchor
		}
	}
	return nil
}

// skipScanned moves each cursor over the range that was seen to hold nothing for its subscription.
func (c *consumer) skipScanned() {
	for _, sub := range c.subs {
		scanned := sub.scannedPoint()
		if scanned.Sequence <= sub.cursor {
			continue
		}
		sub.cursor = scanned.Sequence
		sub.lastHole = scanned.Sequence
		sub.moveAnchor(scanned)
	}
}

// verifyStream fails every subscription if, for any of them, the stream is no longer the one that it was reading.
// Cursors are moved by what other subscriptions have seen, so none of them can be trusted then.
func (c *consumer) verifyStream() error {
	info, err := c.stream.Info(c.reader.ctx)
	if err != nil {
		return err
	}
	changed := false
	// Most subscriptions have the same anchor, and each check is a request.
	checked := map[checkpoint.Point]bool{}
	for _, sub := range c.subs {
		if !info.Created.Equal(sub.start.Info.Created) || sub.cursor > info.State.LastSeq {
			changed = true
		}
		if checked[sub.anchor] {
			continue
		}
		checked[sub.anchor] = true
		holds, err := sub.anchor.Holds(c.reader.ctx, c.stream, info.State)
		if err != nil {
			return err
		}
		if !holds {
			changed = true
		}
	}
	if !changed {
		return nil
	}
	c.failAll(ErrStreamChanged)
	return errRestart
}

// advanceCursors records in the subscriptions how far the consumer has delivered.
func (c *consumer) advanceCursors() {
	for _, sub := range c.subs {
		c.advanceCursor(sub)
	}
}

func (c *consumer) advanceCursor(sub *Subscription) {
	if c.delivered.Sequence <= sub.cursor {
		return
	}
	sub.lastHole = c.lastHoleOf(sub)
	sub.cursor = c.delivered.Sequence
	sub.moveAnchor(c.delivered)
}

// lastHoleOf is the last hole for one subscription. The consumer's holes at or before the subscription's cursor do
// not count, since an earlier consumer read that range for it.
func (c *consumer) lastHoleOf(sub *Subscription) uint64 {
	if c.lastHole > sub.cursor {
		return c.lastHole
	}
	return sub.lastHole
}
