package pipeline

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// lastScanTimeout bounds how long the end of a run waits for its scans to be stored.
const lastScanTimeout = 2 * time.Second

// emptyRange says that an input has nothing for the table after one message and up to a later point. Once it is
// stored, package checkpoint calls it a scan.
//
// A table goes on from what is stored. So what a quiet table has passed over on a user's stream is stored too: now and
// then, and whenever a run ends. Otherwise the stream's dropping those messages would look like a gap.
type emptyRange struct {
	input   *input
	after   uint64
	through checkpoint.Point
}

// worthSaving keeps the scans that start at the committed position, and that say more than what is stored.
func worthSaving(scans []emptyRange, progress *Progress) (kept []emptyRange) {
	for _, s := range scans {
		start := s.input.start
		stored := max(s.input.scanned, s.after)
		further := s.through.Sequence > stored
		later := s.through.Sequence == stored && start.GapGoesByTime() && s.through.Time.After(start.Since)
		if s.after == progress.committedOn(start.Stream) && (further || later) {
			kept = append(kept, s)
		}
	}
	return kept
}

// scanStore stores one table's scans in the warehouse.
type scanStore struct {
	bus   *bus.Bus
	store store.Store
	table events.Table
	// left are the last run's scans that are not stored yet.
	left []emptyRange
}

// saveLeft stores the scans that the last run left. It keeps them if NATS or the store is away.
func (st *scanStore) saveLeft(ctx context.Context) error {
	for _, s := range st.left {
		err := st.save(ctx, s)
		if err != nil && !errors.Is(err, ErrReread) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	st.left = nil
	return nil
}

// save returns ErrReread, and stores nothing, if the stream has a message for the table in the scan's range.
func (st *scanStore) save(ctx context.Context, s emptyRange) error {
	start := s.input.start
	// A scan moves the table past messages as a commit does, so the consumer's word is not enough here either.
	next, err := st.bus.Stream(start.Stream).Next(ctx, max(s.input.scanned, s.after), start.Filters...)
	if err != nil {
		return err
	}
	if next.Sequence != 0 && next.Sequence <= s.through.Sequence {
		return ErrReread
	}

	committed := s.after
	if committed == start.After {
		committed = 0 // nothing has been committed since the start
	}
	if err := start.SaveScan(ctx, st.store, st.table, committed, s.through); err != nil {
		return err
	}
	s.input.scanned = s.through.Sequence
	return nil
}
