package session

import (
	"context"
	"fmt"

	"github.com/jackc/pglogrepl"

	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/delivery"
	"github.com/lakemill/lakemill/services/postgres-source/layout"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

// mostUncutBytes bounds the changes of all tables together that are in no segment yet. It is reached by a transaction that
// writes much to many tables.
const mostUncutBytes = 8 * segment.MostBytes

// reader is where a session stands in the log.
type reader struct {
	// reached is the point below which all transactions have been read.
	reached pgmirror.LSN
	// commit and transaction are those of the transaction that is being read, and touched are the mirrors that it changes.
	commit      pgmirror.LSN
	transaction uint32
	touched     []*mirror
	// relations has, by OID, what this stream has said of each table.
	relations map[uint32]*relation

	// followers has the mirrors with a feed, by their tables' OIDs. altering has those with a coming layout.
	followers map[uint32]*mirror
	altering  map[*mirror]bool
	// outgoing are the segments that are cut and not sent.
	outgoing []delivery.Outgoing
	// awaitsRoom is set while the log is not read because a table's window is full.
	awaitsRoom bool
}

// relation is a table as the log shows it.
type relation struct {
	logged *layout.Logged
	// isChecked is set while the layout of the table's feed is known to fit it.
	isChecked bool
	// lastCommit is that of the last transaction that changed the table.
	lastCommit pgmirror.LSN
}

// rewindReader prepares for a stream that starts where the log was last released.
func (s *Session) rewindReader() {
	s.reader.reached = s.record.Released
	s.reader.touched = nil
	s.reader.relations = map[uint32]*relation{}
	for _, m := range s.reader.followers {
		m.feed.Rewind()
	}
}

// handler is the session as a replication.Handler, for one batch.
type handler struct {
	*Session
	ctx context.Context
}

func (h *handler) Begin(commit pgmirror.LSN, transaction uint32) {
	h.reader.commit = commit
	h.reader.transaction = transaction
}

func (h *handler) Commit() {
	for _, m := range h.reader.touched {
		if m.feed != nil && m.parkedAt == 0 {
			m.feed.Commit()
		}
	}
	h.reader.touched = h.reader.touched[:0]
}

func (h *handler) Reach(point pgmirror.LSN) {
	h.reader.reached = max(h.reader.reached, point)
	h.alterReached()
}

func (h *handler) Relation(logged *layout.Logged) {
	known := h.reader.relations[logged.RelationID]
	if known == nil {
		known = &relation{}
		h.reader.relations[logged.RelationID] = known
	}
	known.logged = logged
	known.isChecked = false
}

func (h *handler) Change(change *replication.Change) error {
	table := h.reader.relations[change.Table]
	if table == nil || !hasColumns(change, len(table.logged.Columns)) {
		return fmt.Errorf("PostgreSQL sent a change that does not fit what it said of the table with the OID %d", change.Table)
	}
	table.lastCommit = h.reader.commit
	m := h.reader.followers[change.Table]
	if m == nil || m.parkedAt != 0 {
		return nil
	}
	needsKey := change.Kind == pglogrepl.MessageTypeUpdate || change.Kind == pglogrepl.MessageTypeDelete
	if needsKey && !m.feed.HasKey() {
		return nil
	}

	if !m.feed.IsInTransaction() {
		h.reader.touched = append(h.reader.touched, m)
	}
	if !m.feed.Count(h.reader.commit) {
		return nil
	}
	if !table.isChecked {
		err := withTimeout(h.ctx, func(ctx context.Context) error { return h.fit(ctx, m, table.logged) })
		if err != nil || m.feed == nil {
			return err
		}
		table.isChecked = true
	}
	m.feed.Add(change)
	m.changes.Inc()
	return nil
}

func hasColumns(change *replication.Change, count int) bool {
	switch change.Kind {
	case pglogrepl.MessageTypeTruncate:
		return true
	case pglogrepl.MessageTypeDelete:
		return len(change.Old) == count
	}
	return len(change.New) == count && (len(change.Old) == 0 || len(change.Old) == count)
}

// fit gives a mirror the layout that the log shows for its next change, or else makes it wait for a load.
func (s *Session) fit(ctx context.Context, m *mirror, logged *layout.Logged) error {
	old := m.feed.Layout()
	if old.Fits(logged) && old.HasKeyOf(logged) {
		return nil
	}
	if err := s.conn.AwaitVisible(ctx, s.reader.transaction); err != nil {
		return err
	}
	tables, err := s.conn.Describe(ctx, s.source, old.OID)
	if err != nil {
		return err
	}
	// What the last look found is older than this.
	s.needsLook = true
	m.coming = nil
	delete(s.reader.altering, m)
	if len(tables) == 0 {
		s.reload(m, "it was dropped")
		return nil
	}

	reason, err := s.whyReload(ctx, old, tables[0].Layout)
	if err != nil {
		return err
	}
	if reason != "" {
		s.reload(m, reason)
		return nil
	}
	between, isKnown := layout.Between(old, tables[0].Layout, logged)
	if !isKnown || !between.HasKeyOf(logged) {
		s.reload(m, "it was altered several times, in ways that the log does not tell apart")
		return nil
	}
	m.feed.AlterBeforeChange(between)
	return nil
}

// alterReached gives each mirror its coming layout, if the log has reached that.
func (s *Session) alterReached() {
	for m := range s.reader.altering {
		if m.parkedAt != 0 || s.reader.reached < m.coming.at || !m.feed.AlterAt(m.coming.layout, s.reader.reached) {
			continue
		}
		if table := s.reader.relations[m.coming.layout.OID]; table != nil {
			table.isChecked = false
		}
		m.coming = nil
		delete(s.reader.altering, m)
	}
}
