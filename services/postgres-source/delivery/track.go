package delivery

import (
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/segment"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
	"github.com/lakemill/lakemill/services/postgres-source/feed"
)

const (
	// A table's window is how much may be on its way to it: so much text, in so many segments. It keeps a table that
	// takes nothing from filling the bus. The rest waits in PostgreSQL.
	windowBytes    = 256 << 20
	windowSegments = 10_000

	// A table that has segments on their way is looked at after each commit event, and also after one of these times:
	// the first if its window is half full, since a copy's commits need not be announced.
	busyInterval    = 200 * time.Millisecond
	pendingInterval = 10 * time.Second
)

// Track follows the segments of one table.
type Track struct {
	table  events.Table
	sender *Sender

	// refreshing is held for a look, and guards head.
	refreshing sync.Mutex
	head       *catalog.Table

	mu      sync.Mutex
	status  Status
	pending []pending
	// stored counts the segments that the bus has stored, and bytes the text of the pending ones.
	stored, bytes int
	barrier       *barrier
	looked        time.Time
	isWoken       bool
}

// Status is what is known of a table and its segments.
type Status struct {
	// Landed is the table's state. HasSnapshot is set if anything was ever committed to it.
	Landed      pgmirror.State
	HasSnapshot bool
	// Trouble is why the last look failed, or nil.
	Trouble error
	// IsLost is set if a segment will never land, or if the table has lost what had landed.
	IsLost bool
	// IsFull is set while no more should be sent. Moved is when a segment last landed, or the first was sent.
	IsFull bool
	Moved  time.Time
	// Needs is the point from which the log is needed to make the pending segments again, or 0.
	Needs pgmirror.LSN
}

// pending is a segment that is stored and has not landed.
type pending struct {
	head   segment.Head
	needs  pgmirror.LSN
	number int
	bytes  int
}

// barrier is a message of the table's, and the count of the segments that were stored when it was the last.
type barrier struct {
	message bus.Stored
	stored  int
}

func (b barrier) isPassed(state commit.State) bool {
	isPast := func(c commit.Checkpoint) bool {
		return c.Stream == events.IngestStream && c.Sequence >= b.message.Sequence && !c.Time.Before(b.message.Time)
	}
	return b.message.Sequence == 0 || slices.ContainsFunc(state.Checkpoints, isPast)
}

// Status returns what the last look found, with all that was sent since.
func (t *Track) Status() Status {
	t.mu.Lock()
	defer t.mu.Unlock()
	status := t.status
	status.IsFull = t.bytes >= windowBytes || len(t.pending) >= windowSegments
	if at := slices.IndexFunc(t.pending, func(p pending) bool { return p.needs != 0 }); at >= 0 {
		status.Needs = t.pending[at].needs
	}
	return status
}

func (t *Track) add(cut *feed.Cut) {
	t.mu.Lock()
	defer t.mu.Unlock()
	if len(t.pending) == 0 {
		t.status.Moved = time.Now()
		t.looked = time.Now()
	}
	t.stored++
	t.bytes += len(cut.Lines)
	t.pending = append(t.pending, pending{head: cut.Head, needs: cut.Needs, number: t.stored, bytes: len(cut.Lines)})
}

// Reset gives up the pending segments, for a caller that starts again from the table's state.
func (t *Track) Reset() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.pending = nil
	t.bytes = 0
	t.barrier = nil
	t.status.IsLost = false
}

// Wake asks for a look soon.
func (t *Track) Wake() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.isWoken = true
	t.sender.wake.Raise()
}

func (t *Track) lastLook() time.Time {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.looked
}

func (t *Track) isDue() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	age := time.Since(t.looked)
	switch {
	case t.isWoken:
		return true
	case t.bytes >= windowBytes/2 && time.Since(t.status.Moved) < pendingInterval:
		return age >= busyInterval
	}
	return age >= pendingInterval && (len(t.pending) > 0 || t.status.Trouble != nil)
}

// Refresh looks at the table now.
func (t *Track) Refresh(ctx context.Context) error {
	t.refreshing.Lock()
	defer t.refreshing.Unlock()
	t.mu.Lock()
	t.isWoken = false
	newest := barrier{stored: t.stored}
	hasPending := len(t.pending) > 0
	t.mu.Unlock()

	// The stream comes first. A message is trimmed only after its commit, which the state then has.
	var err error
	if hasPending {
		newest.message, err = t.sender.bus.Stream(events.IngestStream).Last(ctx, segment.Subject(t.table))
	}
	var state commit.State
	if err == nil {
		state, err = t.load(ctx)
	}

	t.mu.Lock()
	defer t.mu.Unlock()
	t.looked = time.Now()
	t.status.Trouble = err
	if err != nil {
		return err
	}
	t.land(state.Postgres)
	if hasPending {
		t.findLost(state, newest)
	}
	return nil
}

func (t *Track) load(ctx context.Context) (commit.State, error) {
	head, err := t.sender.catalog.Load(ctx, t.table, t.head)
	if err != nil {
		return commit.State{}, fmt.Errorf("cannot read the table %s: %w", t.table, err)
	}
	t.head = head
	return commit.StateOf(head)
}

func (t *Track) land(state pgmirror.State) {
	before := t.status.Landed
	if !state.Reaches(pgmirror.Point{Load: before.Load, Position: before.Position}) || state.LastLoad() < before.LastLoad() {
		t.status.IsLost = true
	}
	t.status.Landed = state
	t.status.HasSnapshot = t.head.Exists() && len(t.head.Snapshots) > 0

	for len(t.pending) > 0 && t.pending[0].head.HasLanded(state) {
		t.bytes -= t.pending[0].bytes
		t.pending = t.pending[1:]
		t.status.Moved = time.Now()
	}
}

// findLost also keeps an older barrier than the newest, since the checkpoint of a busy table never reaches that one.
func (t *Track) findLost(state commit.State, newest barrier) {
	if t.barrier == nil {
		t.barrier = &newest
	}
	for _, b := range []barrier{*t.barrier, newest} {
		if !b.isPassed(state) {
			continue
		}
		t.barrier = nil
		if len(t.pending) > 0 && t.pending[0].number <= b.stored {
			t.status.IsLost = true
		}
	}
}

// AwaitRoom returns once the window is not full. It gives up on a table that takes nothing for so long.
func (t *Track) AwaitRoom(ctx context.Context, patience time.Duration) error {
	for status := t.Status(); status.IsFull; status = t.Status() {
		if time.Since(status.Moved) > patience {
			return t.Stalled()
		}
		select {
		case <-ctx.Done():
			return ctx.Err()
		case <-time.After(busyInterval / 4):
		}
	}
	return nil
}

// Stalled is the error for a table whose window stays full.
func (t *Track) Stalled() error {
	return fault.Permanentf("see why with `lakemill status`", "table-writer takes nothing for %s, so the rest waits in PostgreSQL", t.table)
}
