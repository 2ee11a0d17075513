package tablewriter

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// memory shares the writer's budget among its tables. Batches that are still being filled get three
// quarters of it, so that there is always room to fetch while the sealed ones commit.
type memory struct {
	budget source.Budget

	mu sync.Mutex
	// open has the size of each batch that is being filled, by the signal that seals it.
	open  map[notify.Signal]int64
	total int64
}

// newMemory gives messages and rows a third of the limit. The rest is for encoders, upkeep, table
// metadata and the garbage collector's slack.
func newMemory(limit int64) *memory {
	return &memory{budget: source.Budget{Limit: limit / 3}, open: map[notify.Signal]int64{}}
}

// fullBatch is the size at which a batch is sealed.
func (m *memory) fullBatch() int64 { return min(m.budget.Limit/4, 256<<20) }

// spares reports whether a table whose sealed batches hold so much may take another, and fill one more.
// If its commits then hang, the other tables must still have room.
func (m *memory) spares(held int64) bool { return held+2*m.fullBatch() <= m.budget.Limit*7/8 }

// resize records the size of an open batch. If together they are too large, the largest are told to
// seal.
func (m *memory) resize(seal notify.Signal, size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.total += size - m.open[seal]
	if m.open[seal] = size; size == 0 {
		delete(m.open, seal)
	}
	if m.total <= m.budget.Limit*3/4 {
		return
	}
	for _, largest := range slices.SortedFunc(maps.Keys(m.open), func(a, b notify.Signal) int { return cmp.Compare(m.open[b], m.open[a]) }) {
		if m.total <= m.budget.Limit*11/16 {
			return
		}
		largest.Raise()
		m.total -= m.open[largest]
		delete(m.open, largest)
	}
}

const (
	reliefInterval = 500 * time.Millisecond
	// longCommit is how long a commit may take before the batches behind it must make room for other tables.
	longCommit = 2 * time.Second
)

// relieve keeps tables whose commits hang from holding the budget against the others. What they drop is still on
// the stream, and is read again after their commit.
func (w *writer) relieve(ctx context.Context) {
	budget := &w.memory.budget
	returned, returnedAt := budget.Returned(), time.Now()
	for notify.Sleep(ctx, reliefInterval) {
		if now := budget.Returned(); now != returned || !budget.Spent() {
			returned, returnedAt = now, time.Now()
		}
		if !budget.Spent() {
			continue
		}
		tables := w.tables.All()
		standstill := time.Since(returnedAt) >= longCommit
		for _, t := range tables {
			a := t.running.Load()
			_, busy, _ := t.progress.read()
			if a == nil || busy < longCommit || len(tables) == 1 {
				continue
			}
			// Among many small tables that all commit slowly, dropping batches would only add work.
			if standstill || a.holding.Load() >= budget.Limit/4 {
				a.shed()
			}
		}
	}
}
