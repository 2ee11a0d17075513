package postgressource

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/control/pgsource"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/postgres-source/database"
	"github.com/lakemill/lakemill/services/postgres-source/session"
)

// slotInterval is the time between two looks at the slot.
const slotInterval = 2 * time.Second

// board is what a replica knows, for its requests and its metrics.
type board struct {
	mu      sync.Mutex
	isSpare bool
	// current is the newest session, which may have ended, or nil.
	current *session.Session
	// failure is why the last session ended or none begins, and tables are those of the last that had started.
	failure error
	tables  []pgsource.TableReport
	// hasEnded is set if current has.
	hasEnded bool
	// slot is nil while it is not known.
	slot *database.Slot
}

func (b *board) setSpare(isSpare bool) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.isSpare = isSpare
	b.current = nil
	b.failure = nil
	b.tables = nil
	b.slot = nil
}

func (b *board) setFailure(failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = failure
}

func (b *board) begin(current *session.Session) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.current = current
	b.hasEnded = false
}

func (b *board) end(failure error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.failure = failure
	b.hasEnded = true
	if progress := b.current.Progress(); !progress.Looked.IsZero() {
		b.tables = progress.Tables
	}
}

// running returns the session if it has started and has not ended, or nil.
func (b *board) running() *session.Session {
	b.mu.Lock()
	defer b.mu.Unlock()
	if b.current == nil || b.hasEnded || b.current.Progress().Looked.IsZero() {
		return nil
	}
	return b.current
}

func (s *source) report() pgsource.Report {
	b := &s.board
	b.mu.Lock()
	defer b.mu.Unlock()
	report := pgsource.Report{Database: s.options.Address.String(), Slot: s.options.Slot, Spare: b.isSpare}
	if b.slot != nil {
		report.HeldBytes = &b.slot.HeldBytes
	}
	if b.current == nil {
		report.Problem = session.ProblemOf(b.failure)
		return report
	}

	progress := b.current.Progress()
	report.Looked = progress.Looked
	report.Problem = session.ProblemOf(progress.Problem)
	if b.hasEnded || progress.Looked.IsZero() {
		report.Tables = b.tables
		if b.hasEnded || report.Problem == nil {
			report.Problem = session.ProblemOf(b.failure)
		}
		return report
	}
	report.Tables = progress.Tables
	report.Warnings = session.Problems(progress.Warnings...)
	if b.slot != nil {
		unread := max(int64(b.slot.Flushed)-int64(progress.Reached), 0)
		report.UnreadBytes = &unread
	}
	return report
}

// watchSlot keeps the board's slot current, on a connection of its own: the log grows most while no session runs.
// A session meets the same errors, and reports them.
func (s *source) watchSlot(ctx context.Context) {
	var conn *database.Conn
	for {
		looking, cancel := context.WithTimeout(ctx, 10*time.Second)
		if conn == nil || conn.IsClosed() {
			conn, _ = s.options.Address.Connect(looking)
		}
		var slot *database.Slot
		if conn != nil {
			slot, _ = conn.Slot(looking, s.options.Slot)
		}
		cancel()
		if !notify.Sleep(ctx, s.board.setSlot(slot)) {
			break
		}
	}
	if conn != nil {
		conn.Close()
	}
}

// setSlot returns the time until the next look, which is short while a session may be making the slot.
func (b *board) setSlot(slot *database.Slot) time.Duration {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.slot = slot
	if slot == nil && b.failure == nil {
		return slotInterval / 20
	}
	return slotInterval
}
