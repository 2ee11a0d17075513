package session

import (
	"context"
	"errors"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/database"
)

// call is work for the session's goroutine.
type call struct {
	work func(context.Context) error
	// outcome has room for the work's error.
	outcome chan error
}

// do has the session's goroutine run work. If it returns an error, the work may still be running.
func (s *Session) do(ctx context.Context, work func(context.Context) error) error {
	c := call{work: work, outcome: make(chan error, 1)}
	select {
	case s.calls <- c:
	case <-ctx.Done():
		return ctx.Err()
	}
	select {
	case err := <-c.outcome:
		return err
	case <-ctx.Done():
		return ctx.Err()
	}
}

// answer runs a call. The segments that it cuts are on the bus before the caller goes on.
func (s *Session) answer(ctx context.Context, c call) error {
	err := withTimeout(ctx, c.work)
	if s.isFatal(err) {
		c.outcome <- err
		return err
	}
	if err := s.ship(ctx); err != nil {
		return err
	}
	c.outcome <- err
	return nil
}

// Mark returns a point of the log that follows all that PostgreSQL has committed to a table. It returns bus.ErrNotMine
// for a table that is not this source's.
func (s *Session) Mark(ctx context.Context, table events.Table) (pgmirror.LSN, error) {
	var point pgmirror.LSN
	err := s.do(ctx, func(ctx context.Context) (err error) {
		if _, err := s.find(ctx, table); err != nil {
			return err
		}
		point, err = s.conn.Now(ctx)
		return err
	})
	if err != nil {
		return 0, err
	}
	return point, nil
}

// find returns a table's mirror after a fresh look.
func (s *Session) find(ctx context.Context, table events.Table) (*mirror, error) {
	if m := s.mirrors[table]; m != nil && m.isRead {
		if err := m.track.Refresh(ctx); err != nil {
			return nil, err
		}
	}
	if err := s.look(ctx); err != nil {
		return nil, err
	}
	s.publishProgress()
	if s.mirrors[table] == nil {
		return nil, bus.ErrNotMine
	}
	return s.mirrors[table], nil
}

// Sync puts on the bus what it can of a table's changes below a point, and says whether that was all.
func (s *Session) Sync(ctx context.Context, table events.Table, through pgmirror.LSN) (pgsource.SyncReply, error) {
	reply := pgsource.SyncReply{Through: through}
	err := s.do(ctx, func(context.Context) error {
		m := s.mirrors[table]
		switch {
		case m == nil:
			return bus.ErrNotMine
		case errors.Is(m.obstacle, ErrAnothersMirror):
			return m.obstacle
		case errors.Is(m.obstacle, errNoMirror):
			return bus.ErrNotMine
		case m.obstacle != nil:
			reply.Problem = ProblemOf(m.obstacle)
		case m.parkedAt != 0:
			reply.Problem = ProblemOf(m.track.Stalled())
		case m.isWaiting() && m.failure != nil && !errors.Is(m.failure, database.ErrGaveWay):
			reply.Problem = ProblemOf(m.failure)
		case m.feed != nil && m.coming == nil && !s.needsLook && s.reader.reached >= through && !m.track.Status().IsLost:
			m.feed.CutWhole()
			sent := m.feed.Sent()
			reply.Sent = &sent
			m.track.Wake()
		}
		return nil
	})
	if err != nil {
		return pgsource.SyncReply{}, err
	}
	return reply, nil
}

// Resync has a table loaded again, and returns once that is stored. It returns bus.ErrNotMine for a table that is not
// this source's.
func (s *Session) Resync(ctx context.Context, table events.Table) error {
	return s.do(ctx, func(ctx context.Context) error {
		m, err := s.find(ctx, table)
		if err != nil {
			return err
		}
		if m.obstacle != nil && !errors.Is(m.obstacle, ErrAnothersMirror) {
			return m.obstacle
		}
		if m.table.Unreadable != nil {
			return m.table.Unreadable
		}

		if s.record.Tables[table] == nil {
			s.record.Tables[table] = &coverage{}
		}
		s.record.Tables[table].IsClaimed = true
		s.reload(m, "`lakemill resync` asked for it")
		m.obstacle = nil
		m.failure = nil
		m.settings = settingValues{}
		s.publishProgress()
		return s.record.save(ctx, s.Store, s.record.Released)
	})
}
