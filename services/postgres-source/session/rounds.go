package session

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/database"
)

// roundBytes bounds the tables that share a snapshot, unless it is just one. They follow their changes only once all are
// loaded, and until then PostgreSQL keeps its log and its dead rows.
const roundBytes = 1 << 30

// startRound begins to load the smallest of the tables that wait.
func (s *Session) startRound(ctx context.Context) error {
	if s.round != nil || s.needsLook {
		return nil
	}
	mirrors := s.nextToLoad()
	if len(mirrors) == 0 {
		return nil
	}

	// The clock keeps a number above those of a record that was lost, or of another source's.
	number := max(time.Now().UnixMicro(), s.record.LastLoad+1)
	for _, m := range mirrors {
		number = max(number, m.track.Status().Landed.LastLoad()+1)
	}
	s.record.LastLoad = number
	for _, m := range mirrors {
		s.record.Tables[m.name] = &coverage{Point: pgmirror.Point{Load: number}}
	}
	if err := s.record.save(ctx, s.Store, s.record.Released); err != nil {
		for _, m := range mirrors {
			s.abandon(m)
		}
		return err
	}

	r := &round{number: number, address: s.Address, source: s.source, sender: s.sender, ended: make(chan struct{})}
	for _, m := range mirrors {
		s.Log.Info("loading a table", "table", m.name, "reason", m.reason)
		s.Metrics.loads.WithLabelValues(string(m.name)).Inc()
		m.track.Reset()
		m.load = &load{oid: m.table.OID, track: m.track, needs: s.reader.reached, metric: s.Metrics.copiedRows.WithLabelValues(string(m.name))}
		m.load.ctx, m.load.cancel = context.WithCancel(s.running)
		r.loads = append(r.loads, m.load)
	}
	s.round = r
	s.helpers.Go(func() { r.run(s.running) })
	return nil
}

func (s *Session) nextToLoad() []*mirror {
	var waiting []*mirror
	for _, m := range s.mirrors {
		if m.isWaiting() && m.table != nil && m.mayTry() && m.settings == s.wantedSettings(m) && !m.track.Status().IsFull {
			waiting = append(waiting, m)
		}
	}
	slices.SortFunc(waiting, func(a, b *mirror) int {
		return cmp.Or(cmp.Compare(a.table.Bytes, b.table.Bytes), cmp.Compare(a.name, b.name))
	})

	var bytes int64
	for i, m := range waiting {
		bytes += m.table.Bytes
		if i > 0 && bytes > roundBytes {
			return waiting[:i]
		}
	}
	return waiting
}

// endRound lets the mirrors that were loaded follow their tables from the snapshot on.
func (s *Session) endRound(ctx context.Context) error {
	r := s.round
	s.round = nil
	s.needsLook = true
	needsRestart := false
	for _, m := range s.mirrors {
		l := m.load
		if l == nil {
			continue
		}
		if l.table == nil {
			s.noteFailure(m, l.err)
			s.abandon(m)
			continue
		}

		l.cancel()
		m.load = nil
		m.failure = nil
		m.copied = l.rows.Load()
		s.follow(m, pgmirror.Point{Load: r.number, Position: pgmirror.Position{LSN: r.at}}, l.table.Layout)
		if table := s.reader.relations[l.oid]; table != nil {
			table.isChecked = false
			needsRestart = needsRestart || table.lastCommit >= r.at
		}
	}
	if !needsRestart {
		return nil
	}
	// Changes since the snapshot were passed over during the load.
	return withTimeout(ctx, s.restartStream)
}

// noteFailure takes nil for a load whose turn did not come.
func (s *Session) noteFailure(m *mirror, err error) {
	if err == nil || errors.Is(err, database.ErrChanged) {
		return
	}
	s.Log.Warn("a load has failed, and starts again", "table", m.name, "error", err)
	m.failure = err
	m.failed = time.Now()
}
