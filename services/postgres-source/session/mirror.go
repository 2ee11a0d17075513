package session

import (
	"errors"
	"fmt"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/delivery"
	"github.com/lakemill/lakemill/services/postgres-source/feed"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
)

// failurePause is the time from a mirror's failure to the next try.
const failurePause = 5 * time.Second

// These are in the chain of the obstacle of a table whose name is taken.
var (
	ErrAnothersMirror = errors.New("the mirror of another database, server or slot")
	errNoMirror       = errors.New("exists, and is no mirror")
)

// mirror is one table of lakemill's that the source fills, or would. It follows its table if it has a feed, is being loaded
// if it has a load, and is left out if it has an obstacle. With none of them it waits for a load.
type mirror struct {
	name  events.Table
	track *delivery.Track
	// isRead is set once the track has seen the table's state.
	isRead bool
	// table is what the last look found in PostgreSQL, or nil if that was nothing.
	table   *database.Table
	changes prometheus.Counter

	feed *feed.Feed
	// coming is a layout that a look has found and the log has not reached, or nil.
	coming *comingLayout
	// parkedAt is 0, or the point from which changes are passed over because the table takes none.
	parkedAt pgmirror.LSN
	// completeThrough is as in its report.
	completeThrough time.Time

	load     *load
	obstacle error

	// reason is why it needs a load.
	reason string
	// failure is why its last load failed or its settings were refused, which was at failed, or nil.
	failure error
	failed  time.Time
	// copied is the number of rows of its last load.
	copied int64

	// settings are those that the session has stored for it.
	settings settingValues
}

// comingLayout is a table's layout at a point of the log.
type comingLayout struct {
	layout layout.Table
	at     pgmirror.LSN
}

func (s *Session) addMirror(name events.Table) *mirror {
	m := &mirror{name: name, track: s.sender.Track(name), changes: s.Metrics.changes.WithLabelValues(string(name))}
	s.mirrors[name] = m
	return m
}

func (m *mirror) isWaiting() bool { return m.feed == nil && m.load == nil && m.obstacle == nil }

// mayTry is false for a while after a failure.
func (m *mirror) mayTry() bool { return m.failure == nil || time.Since(m.failed) > failurePause }

// needs is the point from which the mirror needs the log, if that is not just what is still to be read. Otherwise it is 0.
func (m *mirror) needs() pgmirror.LSN {
	if m.load != nil {
		return m.load.needs
	}
	if m.feed == nil {
		return 0
	}
	var earliest pgmirror.LSN
	for _, point := range []pgmirror.LSN{m.track.Status().Needs, m.feed.Needs(), m.parkedAt} {
		if point != 0 && (earliest == 0 || point < earliest) {
			earliest = point
		}
	}
	return earliest
}

// follow passes a mirror its table's changes after a point.
func (s *Session) follow(m *mirror, point pgmirror.Point, table layout.Table) {
	m.feed = feed.New(point, table, func(cut *feed.Cut) {
		s.reader.outgoing = append(s.reader.outgoing, delivery.Outgoing{Track: m.track, Cut: cut})
	})
	s.reader.followers[table.OID] = m
}

// stopFollowing drops a mirror's feed, with the changes that are in no segment yet.
func (s *Session) stopFollowing(m *mirror) {
	if m.feed != nil && s.reader.followers[m.feed.Layout().OID] == m {
		delete(s.reader.followers, m.feed.Layout().OID)
	}
	delete(s.reader.altering, m)
	m.feed = nil
	m.coming = nil
	m.parkedAt = 0
	m.completeThrough = time.Time{}
}

// abandon ends a mirror's feed or load, so that only a new load brings it up to date.
func (s *Session) abandon(m *mirror) {
	s.stopFollowing(m)
	if m.load != nil {
		m.load.cancel()
		m.load = nil
	}
	if covered := s.record.Tables[m.name]; covered != nil {
		covered.IsStale = true
	}
}

// reload makes a mirror wait for a load.
func (s *Session) reload(m *mirror, reason string) {
	s.abandon(m)
	m.reason = reason
}

func (s *Session) leaveOut(m *mirror, obstacle error) {
	s.abandon(m)
	m.obstacle = obstacle
	m.reason = ""
}

// adopt decides from what is stored how a mirror with no feed and no load goes on.
func (s *Session) adopt(m *mirror) {
	status := m.track.Status()
	landed := status.Landed
	covered := s.record.Tables[m.name]
	// Marks that cannot be read have no origin, and are so another's.
	marks, _ := layout.FromMarks(landed.Marks)
	isOwn := marks.Origin == s.source.Origin && landed.Staged == nil
	m.obstacle = nil

	switch {
	case landed.IsMirror() && !isOwn && !covered.allows(landed):
		hint := fmt.Sprintf("give this one another --postgres-namespace, or replace its rows: lakemill resync %s", m.name)
		s.leaveOut(m, fault.Permanentf(hint, "%s is %w", m.name, ErrAnothersMirror))
	case !landed.IsMirror() && status.HasSnapshot && (covered == nil || covered.Load == 0):
		hint := fmt.Sprintf("give --postgres-namespace another name, or remove that table: lakemill drop %s", m.name)
		s.leaveOut(m, fault.Permanentf(hint, "the table %s %w", m.name, errNoMirror))
	case isOwn && covered != nil && !covered.IsStale && landed.Load == covered.Load && landed.Reaches(covered.Point):
		s.follow(m, pgmirror.Point{Load: landed.Load, Position: landed.Position}, marks)
	case m.reason != "":
		s.abandon(m)
	case landed.Load == 0:
		s.reload(m, "it is new")
	default:
		s.reload(m, "its mirror has missed changes, or its last load did not end")
	}
}

// allows reports whether a load may replace what a mirror has, though its marks do not show that to be this source's.
func (c *coverage) allows(landed pgmirror.State) bool {
	return c != nil && (c.IsClaimed || c.Load >= landed.LastLoad())
}
