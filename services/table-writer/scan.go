package tablewriter

import (
	"context"
	"errors"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
)

// A table goes on from what is stored. So what a quiet table has passed over on a stream of the user's is stored
// too: now and then, and whenever an attempt ends. Otherwise the stream's dropping those messages would look like a gap.

// lastScanTimeout bounds how long the end of an attempt waits for its scan to be stored.
const lastScanTimeout = 2 * time.Second

// stretch says that an input has nothing for the table between the message after and the mark through.
type stretch struct {
	in      *input
	after   uint64
	through checkpoint.Point
}

// emptyStretches returns, for each stream of the user's, what follows the last message of the sealed batches.
func (a *attempt) emptyStretches() (stretches []stretch) {
	for _, in := range a.sources {
		switch {
		case in.Stream == events.IngestStream:
		case a.open != nil && a.open.input == in:
			stretches = append(stretches, stretch{in, a.open.tally.after, a.open.before})
		case in.position == in.fetched:
			stretches = append(stretches, stretch{in, in.position, in.tap.Scanned()})
		}
	}
	return stretches
}

// unsaved keeps the stretches that follow a commit and say more than what is stored.
func (a *attempt) unsaved(stretches []stretch) (kept []stretch) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, s := range stretches {
		stored := max(s.in.scanned, s.after)
		younger := s.through.Sequence == stored && s.in.GapGoesByTime() && s.through.Time.After(s.in.Since)
		if s.after == a.committed[s.in.Stream] && (s.through.Sequence > stored || younger) {
			kept = append(kept, s)
		}
	}
	return kept
}

// saveScans stores the stretches of a running attempt.
func (a *attempt) saveScans(ctx context.Context) error {
	for _, s := range a.unsaved(a.emptyStretches()) {
		// After any other error the next tick tries again.
		if err := a.saveScan(ctx, s); errors.Is(err, errReread) {
			return err
		}
	}
	return nil
}

// saveLeftScans stores the stretches that the last attempt left. It keeps them if NATS or the store is away.
func (t *table) saveLeftScans(ctx context.Context) error {
	for _, s := range t.leftScans {
		err := t.saveScan(ctx, s)
		if err != nil && !errors.Is(err, errReread) && !errors.Is(err, jetstream.ErrStreamNotFound) {
			return err
		}
	}
	t.leftScans = nil
	return nil
}

// saveScan returns errReread if the stream has a message for the table in the stretch.
func (t *table) saveScan(ctx context.Context, s stretch) error {
	in := s.in
	// A scan moves the table past messages as a commit does, so the server is asked here too.
	next, err := t.Bus.Stream(in.Stream).Next(ctx, max(in.scanned, s.after), in.Filters...)
	if err != nil {
		return err
	}
	if next.Sequence != 0 && next.Sequence <= s.through.Sequence {
		return errReread
	}
	committed := s.after
	if committed == in.After {
		committed = 0 // nothing has been committed since the start
	}
	if err := in.SaveScan(ctx, t.Store, t.name, committed, s.through); err != nil {
		return err
	}
	in.scanned = s.through.Sequence
	return nil
}
