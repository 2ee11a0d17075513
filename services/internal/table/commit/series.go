package commit

import (
	"context"
	"slices"
)

// Series lets the writes of one owner share a marker, which saves each of them two requests.
//
// The writes of a series have consecutive ids, and one begins only after the one before it has committed. The first
// that does not commit ends the series. So after a crash there is one write at most whose files must go: the one after
// the last that is in the table.
//
// The zero value is ready. Only one goroutine may use a Series, and must call End when it has no more writes.
type Series struct {
	// last is the write that committed last. It is nil while a write is under way, and if there is no marker.
	last *Write
	// recorded is the id that stands for this series in State.SeriesEnds, and that its next commit may replace. It is 0
	// if there is none, or if it must stay because its marker was left behind.
	recorded int64
}

// keptSeriesEnds bounds State.SeriesEnds. A marker that is left behind is cleaned long before so many more come.
const keptSeriesEnds = 32

// endsAfter returns what State.SeriesEnds becomes when a write of the series commits.
func (s *Series) endsAfter(ends []int64, w *Write) []int64 {
	ends = slices.DeleteFunc(slices.Clone(ends), func(id int64) bool { return id == s.recorded })
	ends = append(ends, w.ID)
	return ends[max(len(ends)-keptSeriesEnds, 0):]
}

// afterWrite keeps the marker of a write that committed, and settles any other.
func (s *Series) afterWrite(ctx context.Context, w *Write) {
	if w.outcome == committed {
		s.last = w
		s.recorded = w.ID
		return
	}
	if settled := w.settle(ctx); !settled {
		s.recorded = 0
	}
}

// Active reports whether the series has a marker, which its next write can use.
func (s *Series) Active() bool { return s.last != nil }

func (s *Series) hasMarker(key string) bool { return s.last != nil && s.last.marker.key == key }

// add makes a write that has not begun the next of the series, or else the first under a new marker.
func (s *Series) add(ctx context.Context, w *Write) {
	if last := s.last; last != nil {
		sameOwner := w.Owner == last.Owner && w.Epoch == last.Epoch && w.uuid == last.uuid
		if sameOwner && inSeries(last.marker.firstID, last.ID+1) {
			w.ID = last.ID + 1
			w.marker = last.marker
			s.last = nil
		}
	}
	s.End(ctx)
	// Where nothing is ever cleaned, a marker that a crash leaves would stay for good, so it covers only one write.
	if w.policy.Cleaning != Never {
		w.series = s
	}
}

// End deletes the marker. A further write gets a new one. It reports false if the marker is left to CleanFailed.
func (s *Series) End(ctx context.Context) (settled bool) {
	last := s.last
	if last == nil {
		return true
	}
	s.last = nil
	settled = last.settle(ctx)
	if !settled {
		s.recorded = 0
	}
	return settled
}
