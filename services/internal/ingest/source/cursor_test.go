package source

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// A subscription that has read only the start of a stream still relies on the stream's end as it found it: its
// table passes over the committed messages up to there. So it must notice when that end is lost.
func TestALostTailIsNoticedAlsoByASubscriptionThatHadNotReadSoFar(t *testing.T) {
	moves := map[string]func(*feed, checkpoint.Point){
		"by a delivery": func(f *feed, to checkpoint.Point) {
			f.last = to
			f.advance()
		},
		"by a scan": func(f *feed, to checkpoint.Point) {
			f.taps[0].setScanned(to)
			f.skipScanned()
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
			tap := newTap("shop.table", start, s.budget)
			f := s.reader.newFeed(tap)
			require.True(t, f.regroup())

			moveCursor(f, first)
			require.EqualValues(t, 1, tap.cursor)
			require.ErrorIs(t, f.verify(), errRestart)
			_, _, err := tap.Take(nil)
			require.ErrorIs(t, err, ErrStreamChanged)
		})
	}
}
