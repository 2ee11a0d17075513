package checkpoint

import (
	"context"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// mostSubjects is how many subjects of one filter skipPassed asks about.
const mostSubjects = 1000

// Oldest returns the oldest message that the table has yet to read, which is empty if there is none.
func (s *Start) Oldest(ctx context.Context, b *bus.Bus) (bus.Stored, error) {
	stream := b.Stream(s.Stream)
	wildcard := s.tokenWildcard()
	if wildcard == "" || len(s.Filters) <= fewTokens {
		return stream.Next(ctx, s.After, s.Filters...)
	}
	// One request does for all last tokens, unless it finds another shard's message.
	bare := strings.TrimSuffix(wildcard, ".*")
	next, err := stream.Next(ctx, s.After, bare, bare+".>")
	if err != nil || next.Sequence == 0 || s.Matches(next.Subject) {
		return next, err
	}
	return stream.Next(ctx, s.After, s.Filters...)
}

// skipPassed takes the result of Oldest, and returns the oldest message that the table lacks. The two differ after a change of
// filters or shards, when the table reads again past messages that it has. With very many subjects the result may be too old.
func (s *Start) skipPassed(ctx context.Context, stream bus.Stream, oldest bus.Stored) (first bus.Stored, err error) {
	isPassed := oldest.Sequence != 0 && s.Passed(oldest.Sequence, oldest.Time.UnixNano(), oldest.Subject)
	if !isPassed || s.Info.State.NumSubjects >= subjectsInOnePage {
		return oldest, nil
	}
	for _, filter := range s.Filters {
		parts, err := s.split(ctx, stream, filter)
		if err != nil {
			return bus.Stored{}, err
		}
		for part, after := range parts {
			next, err := stream.Next(ctx, max(after, s.After), part)
			if err != nil {
				return bus.Stored{}, err
			}
			if next.Sequence != 0 && (first.Sequence == 0 || next.Sequence < first.Sequence) {
				first = next
			}
		}
	}
	return first, nil
}

// split returns a filter's subjects, or the filter itself if they are too many, each with the sequence that it reaches.
func (s *Start) split(ctx context.Context, stream bus.Stream, filter string) (map[string]uint64, error) {
	info, err := stream.Subjects(ctx, filter)
	if err != nil {
		return nil, err
	}
	if len(info.State.Subjects) > mostSubjects {
		return map[string]uint64{filter: s.reach(filter)}, nil
	}
	parts := map[string]uint64{}
	for listed := range info.State.Subjects {
		parts[listed] = s.reach(listed)
	}
	return parts, nil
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
		extent, _ := l.startThrough(ctx, start, oldest) // the table's writer reports a gap
		lag.CompleteThrough = Earlier(lag.CompleteThrough, extent.Through)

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
