package session

import (
	"context"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// releaseInterval is the least time between two releases of the log. Each costs a write to the warehouse.
const releaseInterval = 5 * time.Second

// record is what a source keeps in the warehouse. It is stored before PostgreSQL is told to release any log, so a slot
// that is ahead of it was moved or made again by someone else.
type record struct {
	Timeline int32 `json:"timeline"`
	// Released is the point below which every change is in its mirror, if that is not stale.
	Released pgmirror.LSN `json:"released"`
	// LastLoad is the number of the last round of loads.
	LastLoad int64                      `json:"lastLoad"`
	Tables   map[events.Table]*coverage `json:"tables"`

	series   store.Series[record]
	revision int64
	saved    time.Time
}

// coverage is the record of one mirror that the source has loaded or begun to.
type coverage struct {
	// Point has its last load, and a position that the mirror is known to have reached since.
	pgmirror.Point
	// IsStale is set once a change may have been passed over. Only a load mends that.
	IsStale bool `json:"stale,omitempty"`
	// IsClaimed is set from a resync until its load begins. That load takes the mirror over from any other source.
	IsClaimed bool `json:"claimed,omitempty"`
}

func loadRecord(ctx context.Context, files store.Store, origin string) (*record, error) {
	series := store.Series[record]{Folder: "_lakemill/postgres/" + origin + "/", Keep: 4}
	r, revision, err := series.Load(ctx, files, -1)
	if err != nil {
		return nil, fmt.Errorf("cannot read the source's record: %w", err)
	}
	r.series = series
	r.revision = revision
	if r.Tables == nil {
		r.Tables = map[events.Table]*coverage{}
	}
	return r, nil
}

// save stores the record with a point as released. It returns store.ErrExists if another replica has stored one meanwhile.
func (r *record) save(ctx context.Context, files store.Store, released pgmirror.LSN) error {
	next := *r
	next.Released = released
	if err := r.series.Save(ctx, files, r.revision, &next); err != nil {
		return fmt.Errorf("cannot store the source's record: %w", err)
	}
	r.Released = released
	r.revision++
	r.saved = time.Now()
	return nil
}

// releaseIfDue lets PostgreSQL forget the log that no mirror needs any more.
func (s *Session) releaseIfDue(ctx context.Context) error {
	if time.Since(s.record.saved) < releaseInterval {
		return nil
	}
	point := s.reader.reached
	for _, m := range s.mirrors {
		if needs := m.needs(); needs != 0 {
			point = min(point, needs)
		}
	}
	// A look may have cut a segment that is not on its track yet.
	if point <= s.record.Released || len(s.reader.outgoing) > 0 {
		return nil
	}

	for name, covered := range s.record.Tables {
		if landed := s.mirrors[name].track.Status().Landed; landed.Load == covered.Load {
			covered.Position = landed.Position
		}
	}
	if err := s.record.save(ctx, s.Store, point); err != nil {
		return err
	}
	s.stream.Release(point)
	return nil
}
