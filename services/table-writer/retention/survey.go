package retention

import (
	"context"
	"math"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// stuckAfter is how long past its time a message must have waited for its table to count as stuck.
const stuckAfter = 5 * time.Second

// tableState is what a table says about one of its subjects.
type tableState struct {
	// committed returns the sequence up to which the table has the subject's messages. It asks the store.
	committed      func() uint64
	keep           time.Duration
	commitInterval time.Duration
}

// tableLookup reports false if the subject names no table, or the table has no settings.
type tableLookup func(ctx context.Context, subject string, streamCreated time.Time) (tableState, bool)

// survey finds out, for one round, which messages of each subject must stay.
type survey struct {
	stream bus.Stream
	// info is the stream as it was when the round listed its subjects.
	info    *jetstream.StreamInfo
	tableOf tableLookup
	// cutoffs caches cutoff, since most tables keep their messages equally long.
	cutoffs map[time.Duration]uint64
}

func newSurvey(stream bus.Stream, info *jetstream.StreamInfo, tableOf tableLookup) *survey {
	return &survey{stream: stream, info: info, tableOf: tableOf, cutoffs: map[time.Duration]uint64{}}
}

// inspect fills in a backlog. Messages that are not committed must stay. So must young ones, unless early is set.
func (s *survey) inspect(ctx context.Context, b backlog, early bool) (backlog, error) {
	oldest, err := s.stream.Next(ctx, 0, b.subject)
	if err != nil {
		return b, err
	}
	b.first = oldest.Sequence
	b.keepFrom = s.info.State.LastSeq + 1
	if oldest.Sequence == 0 {
		return b, nil
	}

	table, known := s.tableOf(ctx, b.subject, s.info.Created)
	oldEnough := uint64(math.MaxUint64)
	if known && !early {
		oldEnough, err = s.cutoff(ctx, table.keep)
		if err != nil {
			return b, err
		}
	}
	if oldest.Sequence > oldEnough {
		// All of the subject's messages stay, committed or not.
		b.keepFrom = oldest.Sequence
		return b, nil
	}
	var committed uint64
	if known {
		committed = table.committed()
	}
	b.removable = min(committed, oldEnough)

	oldestKept := oldest
	if oldest.Sequence > b.removable {
		b.keepFrom = oldest.Sequence
	} else {
		oldestKept, err = s.stream.Next(ctx, b.removable, b.subject)
		if err != nil {
			return b, err
		}
		if oldestKept.Sequence == 0 {
			return b, nil
		}
		b.keepFrom = min(b.keepFrom, oldestKept.Sequence)
	}

	uncommitted := b.keepFrom == oldestKept.Sequence && b.keepFrom > committed
	overdue := s.info.TimeStamp.Sub(oldestKept.Time) > table.keep+table.commitInterval+stuckAfter
	b.stuck = uncommitted && (early || overdue)
	return b, nil
}

// cutoff is the last sequence that is older than keep, by the server's own clock.
func (s *survey) cutoff(ctx context.Context, keep time.Duration) (uint64, error) {
	if cutoff, ok := s.cutoffs[keep]; ok {
		return cutoff, nil
	}
	cutoff, err := s.stream.Before(ctx, s.info.State, s.info.TimeStamp.Add(-keep))
	if err != nil {
		return 0, err
	}
	s.cutoffs[keep] = cutoff
	return cutoff, nil
}
