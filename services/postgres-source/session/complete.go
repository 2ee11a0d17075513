package session

import (
	"context"
	"time"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// A mirror is complete through a time if it has every transaction that PostgreSQL had committed by then. Each look notes
// the time and then the end of the log. Once all below that end has landed in a mirror, it is complete through that time.

const (
	// mostMoments covers an hour of looks. A mirror that is further behind keeps its time until it has caught up that far.
	mostMoments = 1200
	// flushedWithin is the longest that PostgreSQL takes to flush a commit: three times the highest wal_writer_delay.
	flushedWithin = 30 * time.Second
)

// moment is a point of the log that follows all transactions which had committed at a time.
type moment struct {
	at    time.Time
	point pgmirror.LSN
}

// moments are in the order of their times, and so of their points.
type moments []moment

// with adds a moment, at which the log was flushed up to a point.
func (all moments) with(now moment, flushed pgmirror.LSN) moments {
	// What is not flushed cannot be read. If it stays so for long, it has no commit in it.
	for i, earlier := range all {
		if now.at.Sub(earlier.at) > flushedWithin {
			all[i].point = min(earlier.point, flushed)
		}
	}
	all = append(all, now)
	return all[max(len(all)-mostMoments, 0):]
}

// lastBefore returns the time of the last moment that a point has reached, or the zero time.
func (all moments) lastBefore(point pgmirror.LSN) time.Time {
	for i := len(all) - 1; i >= 0; i-- {
		if all[i].point <= point {
			return all[i].at
		}
	}
	return time.Time{}
}

// readMoment comes before a look, whose findings then cover all that changed a table by that time with no row in the log.
func (s *Session) readMoment(ctx context.Context) (now moment, flushed pgmirror.LSN, err error) {
	now.at = time.Now().UTC()
	now.point, err = s.conn.LogEnd(ctx)
	if err != nil {
		return now, 0, err
	}
	flushed, err = s.conn.Flushed(ctx)
	return now, flushed, err
}

// reviewCompleteness moves each mirror's time on.
func (s *Session) reviewCompleteness() {
	if s.needsLook || len(s.reader.outgoing) > 0 {
		return
	}
	for _, m := range s.mirrors {
		status := m.track.Status()
		if m.feed == nil || m.coming != nil || status.IsLost || status.Landed.Load != m.feed.Sent().Load {
			continue
		}
		landed := s.reader.reached
		if needs := m.needs(); needs != 0 {
			landed = min(landed, needs)
		}
		if at := s.moments.lastBefore(landed); at.After(m.completeThrough) {
			m.completeThrough = at
		}
	}
}
