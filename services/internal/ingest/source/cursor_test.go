package source

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// A subscription that has read only the start of a stream still relies on the stream's end as it found it: its
// table passes over the committed messages up to there. So it must notice when that end is lost.
func TestALostTailIsNoticedAlsoByASubscriptionThatHadNotReadSoFar(t *testing.T) {
	moves := map[string]func(*consumer, checkpoint.Point){
		"by a delivery": func(c *consumer, to checkpoint.Point) {
			c.delivered = to
			c.advanceCursors()
		},
		"by a scan": func(c *consumer, to checkpoint.Point) {
			c.subs[0].setScanned(to)
			c.skipScanned()
		},
	}
	for name, moveCursor := range moves {
		t.Run(name, func(t *testing.T) {
			s := newShop(t)
			s.publish(1, "shop.a")
			start := s.start(0, "shop.a")
			first := checkpoint.End(start.Info)
			// The start was found while the stream had two more messages.
			start.Info.State.LastSeq = 3
			sub := newSubscription("shop.table", start, s.budget)
			c := s.reader.newConsumer(sub)
			c.regroup()

			moveCursor(c, first)
			require.EqualValues(t, 1, sub.cursor)
			require.ErrorIs(t, c.verifyStream(), errRestart)
			_, _, err := sub.Take(nil)
			require.ErrorIs(t, err, ErrStreamChanged)
		})
	}
}
