package session

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/replication"
)

func (s *Session) start(ctx context.Context) error {
	if err := withTimeout(ctx, s.connect); err != nil {
		return err
	}
	slot, err := s.ensureSlot(ctx)
	if err != nil {
		return err
	}
	if err := withTimeout(ctx, func(ctx context.Context) error { return s.resume(ctx, slot) }); err != nil {
		return err
	}
	s.Log.Info("reading PostgreSQL's log", "database", s.Address.String(), "slot", s.Slot, "from", s.record.Released.String())
	s.publishProgress()
	return nil
}

// connect checks the server, makes the publications if there are none, and reads the record.
func (s *Session) connect(ctx context.Context) (err error) {
	s.conn, err = s.Address.Connect(ctx)
	if err != nil {
		return err
	}
	s.server, err = s.conn.Identify(ctx)
	if err != nil {
		return err
	}
	s.source.Origin = s.server.ID + "-" + s.Slot
	s.record, err = loadRecord(ctx, s.Store, s.source.Origin)
	if err != nil {
		return err
	}

	s.source.Publications, err = s.conn.Publications(ctx, s.Publication, s.Slot)
	if err != nil || len(s.source.Publications) > 0 {
		return err
	}
	slot, err := s.conn.Slot(ctx, s.Slot)
	if err != nil {
		return err
	}
	if slot != nil {
		if err := s.conn.CheckOwn(slot); err != nil {
			return err
		}
		return fault.Permanentf("give --postgres-publication its name, or "+database.DropSlotStatement(s.Slot),
			"the slot %s has no publication %s, and cannot be read with one that is younger than itself", s.Slot, s.Publication)
	}
	if err := s.conn.CreatePublications(ctx, s.server, s.Publication, s.Slot); err != nil {
		return err
	}
	s.source.Publications, err = s.conn.Publications(ctx, s.Publication, s.Slot)
	return err
}

// ensureSlot makes the slot for a source that has never had one. One that is gone may have been removed to save the
// server's disk, so making that again is the user's decision.
func (s *Session) ensureSlot(ctx context.Context) (*database.Slot, error) {
	const consequence = " Every table is then loaded again"
	for {
		slot, err := s.conn.Slot(ctx, s.Slot)
		switch {
		case err != nil:
			return nil, err
		case slot == nil && len(s.record.Tables) > 0:
			return nil, fault.Permanentf(database.CreateSlotStatement(s.Slot)+consequence, "the replication slot %s is gone", s.Slot)
		case slot == nil:
			if err := s.createSlot(ctx); err != nil {
				return nil, err
			}
			continue
		}

		if err := s.conn.CheckOwn(slot); err != nil {
			return nil, err
		}
		if slot.IsLost {
			hint := database.DropSlotStatement(s.Slot) + " " + database.CreateSlotStatement(s.Slot) + consequence
			return nil, fault.Permanentf(hint, "the replication slot %s is lost, since PostgreSQL has removed log that it needs", s.Slot)
		}
		if slot.Confirmed == 0 {
			return nil, awaitsTransactions(s.Slot)
		}
		return slot, nil
	}
}

func awaitsTransactions(slot string) error {
	hint := "end those of SELECT pid, xact_start, query FROM pg_stat_activity WHERE backend_xid IS NOT NULL; and of TABLE pg_prepared_xacts;"
	return fault.New(fault.Retryable, fmt.Errorf("PostgreSQL makes the slot %s once its open transactions have ended", slot), hint)
}

func (s *Session) createSlot(ctx context.Context) error {
	slow := time.AfterFunc(5*time.Second, func() { s.progress.Store(&Progress{Problem: awaitsTransactions(s.Slot)}) })
	defer slow.Stop()
	return s.Address.CreateSlot(ctx, s.Slot)
}

// resume starts the stream, and finds each mirror's place in it.
func (s *Session) resume(ctx context.Context, slot *database.Slot) error {
	end, err := s.conn.LogEnd(ctx)
	if err != nil {
		return err
	}
	var breach string
	switch {
	case slot.Confirmed > s.record.Released:
		breach = "the slot was made again, or read by another program"
	case s.record.Timeline != s.server.Timeline || s.record.Released > end:
		breach = "PostgreSQL was restored, or has failed over"
	}
	if breach != "" {
		s.record.Timeline = s.server.Timeline
		s.record.Released = slot.Confirmed
	}
	// Only one connection can read a slot, so this comes before anything is changed.
	if err := s.restartStream(ctx); err != nil {
		return err
	}

	for name := range s.record.Tables {
		s.addMirror(name)
	}
	if err := s.readNewMirrors(ctx); err != nil {
		return err
	}
	for _, m := range s.mirrors {
		switch {
		case breach != "":
			s.reload(m, breach)
		case m.track.Status().Landed.Position.LSN > end:
			s.reload(m, "its mirror is ahead of PostgreSQL's log")
		}
	}
	return s.look(ctx)
}

// restartStream reads the log from where it was last released.
func (s *Session) restartStream(ctx context.Context) error {
	if s.stream != nil {
		s.stream.Close()
		s.stream = nil
	}
	s.rewindReader()

	// The server takes a moment to notice that the last reader has gone.
	isInUse := func(err error) bool { return database.HasCode(err, database.ObjectInUse) }
	policy := retry.Policy{Pause: 10 * time.Millisecond, MaxPause: time.Second, MaxTime: 10 * time.Second, When: isInUse}
	err := policy.Do(ctx, func() error {
		conn, err := s.Address.ConnectForReplication(ctx)
		if err != nil {
			return err
		}
		s.stream, err = replication.Start(ctx, conn, s.Slot, s.source.PublicationNames(), s.record.Released)
		if err != nil {
			return database.ExplainReading(err, s.Slot)
		}
		return nil
	})
	if err != nil {
		return err
	}

	// PostgreSQL starts at the slot's own point if that is later, and does not say so.
	slot, err := s.conn.Slot(ctx, s.Slot)
	if err != nil {
		return err
	}
	if slot == nil || slot.Confirmed > s.record.Released {
		return errors.New("someone else has moved the slot")
	}
	// A crash of the server can take the slot back.
	s.stream.Release(s.record.Released)
	return nil
}
