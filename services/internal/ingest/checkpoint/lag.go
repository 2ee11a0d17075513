package checkpoint

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Oldest returns the oldest message that the table lacks, which is empty if there is none.
func (s *Start) Oldest(ctx context.Context, b *bus.Bus) (bus.Stored, error) {
	return b.Stream(s.Stream).Next(ctx, s.After, s.Filters...)
}

// Lag is what waits for a commit on some inputs.
type Lag struct {
	Messages uint64
	// Waited is how long the oldest has been on its stream, by the server's clock.
	Waited time.Duration
	// CompleteThrough is the time up to which nothing waits. It is zero if there is a gap.
	CompleteThrough time.Time
}

// Lag measures that of some inputs. Beside an error it returns only Waited, as far as it had found that.
func (l Locator) Lag(ctx context.Context, inputs []Input, state commit.State) (Lag, error) {
	lag := Lag{CompleteThrough: Unbounded}
	for _, input := range inputs {
		start, err := l.Resume(ctx, input, state)
		if err != nil {
			return Lag{Waited: lag.Waited}, err
		}
		oldest, err := start.Oldest(ctx, l.Bus)
		if err != nil {
			return Lag{Waited: lag.Waited}, err
		}
		through, _ := l.startThrough(ctx, start, oldest) // the table's writer reports a gap
		lag.CompleteThrough = Earlier(lag.CompleteThrough, through)

		// Counting takes a consumer, which most tables can be spared.
		if oldest.Sequence == 0 {
			continue
		}
		lag.Waited = max(lag.Waited, start.Info.TimeStamp.Sub(oldest.Time))
		count, err := l.Bus.Stream(input.Stream).Count(ctx, start.After, start.Filters)
		if err != nil {
			return Lag{Waited: lag.Waited}, err
		}
		lag.Messages += count
	}
	return lag, nil
}

// StallAfter is how long messages may wait with no commit before their table counts as stalled.
func StallAfter(commitInterval time.Duration) time.Duration { return 2*commitInterval + 15*time.Second }
