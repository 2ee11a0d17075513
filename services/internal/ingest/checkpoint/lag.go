package checkpoint

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Waited says how long the oldest message that the table lacks has been on the stream, by the server's clock.
func (s *Start) Waited(ctx context.Context, b *bus.Bus) (waited time.Duration, waiting bool, err error) {
	next, err := b.Stream(s.Stream).Next(ctx, s.After, s.Filters...)
	if err != nil || next.Sequence == 0 {
		return 0, false, err
	}
	return max(s.Info.TimeStamp.Sub(next.Time), 0), true, nil
}

// Lag counts the messages of some inputs that wait for a commit, and says how long the oldest has. If only the
// counting fails, it returns that time with the error.
func (l Locator) Lag(ctx context.Context, inputs []Input, state commit.State) (lag uint64, longest time.Duration, err error) {
	for _, input := range inputs {
		start, err := l.Resume(ctx, input, state)
		if err != nil {
			return 0, longest, err
		}
		waited, waiting, err := start.Waited(ctx, l.Bus)
		if err != nil {
			return 0, longest, err
		}
		// Counting takes a consumer, which most tables can be spared.
		if !waiting {
			continue
		}
		longest = max(longest, waited)
		count, err := l.Bus.Stream(input.Stream).Count(ctx, start.After, start.Filters)
		if err != nil {
			return 0, longest, err
		}
		lag += count
	}
	return lag, longest, nil
}

// StallAfter is how long messages may wait with no commit before their table counts as stalled.
func StallAfter(commitInterval time.Duration) time.Duration { return 2*commitInterval + 15*time.Second }
