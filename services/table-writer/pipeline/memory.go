package pipeline

import (
	"cmp"
	"context"
	"maps"
	"runtime"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// DefaultMemory is that of --memory.
const DefaultMemory = 512 << 20

const (
	largestBatch   = 256 << 20
	reliefInterval = 500 * time.Millisecond
	// longCommit is how long a commit may take before the batches behind it must make room for other tables.
	longCommit = 2 * time.Second
)

// Memory shares a replica's budget among its pipelines. Open batches get three quarters of it, so that there is always
// room to fetch while the sealed ones commit. It is safe for concurrent use.
type Memory struct {
	Budget source.Budget

	// heavyRoom is the most that one message may take. heavy has the one place of a batch with a heavy message, and
	// large the places of the tables that are decoding a message which may be large.
	heavyRoom    int64
	heavy, large chan struct{}
	// largestPacked is the size up to which a batch may be packed. Each core may unpack one, to encode it.
	largestPacked int64

	mu sync.Mutex
	// open has the size of each open batch, by the signal that has it give memory back. openBytes is their sum.
	open      map[notify.Signal]int64
	openBytes int64
}

// NewMemory gives messages and rows a third of the process's limit. The rest is for encoders, maintenance, table
// metadata and the garbage collector's slack.
func NewMemory(limit int64) *Memory {
	m := &Memory{
		Budget:    source.Budget{Limit: limit / 3},
		heavyRoom: max(limit, leastHeavyRoom),
		heavy:     make(chan struct{}, 1),
		large:     make(chan struct{}, runtime.GOMAXPROCS(0)),
		open:      map[notify.Signal]int64{},
	}
	m.largestPacked = m.fullBatch() / int64(runtime.GOMAXPROCS(0))
	return m
}

// fullBatch is the size at which a batch is sealed.
func (m *Memory) fullBatch() int64 { return min(m.Budget.Limit/4, largestBatch) }

// spares reports whether a table whose sealed batches hold so much may take another, and fill one more. If its
// commits then hang, the other tables must still have room.
func (m *Memory) spares(held int64) bool { return held+2*m.fullBatch() <= m.Budget.Limit*7/8 }

// resizeOpen records the size of a signal's open batch, or with 0 that there is none. If the open batches together
// are too large, the signals of the largest are raised.
func (m *Memory) resizeOpen(pressure notify.Signal, size int64) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.setOpen(pressure, size)
	if m.openBytes <= m.Budget.Limit*3/4 {
		return
	}

	largestFirst := func(a, b notify.Signal) int { return cmp.Compare(m.open[b], m.open[a]) }
	for _, largest := range slices.SortedFunc(maps.Keys(m.open), largestFirst) {
		// Going somewhat below the limit keeps the next message from passing it again.
		if m.openBytes <= m.Budget.Limit*11/16 {
			return
		}
		largest.Raise()
		m.setOpen(largest, 0)
	}
}

// openBatches counts those of all the replica's tables.
func (m *Memory) openBatches() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return len(m.open)
}

// setOpen needs the mutex.
func (m *Memory) setOpen(pressure notify.Signal, size int64) {
	m.openBytes += size - m.open[pressure]
	if size == 0 {
		delete(m.open, pressure)
		return
	}
	m.open[pressure] = size
}

// Relieve keeps pipelines whose commits hang from holding the budget against the others, until the context ends. What
// they drop is still on the stream, and is read again after their commit.
func (m *Memory) Relieve(ctx context.Context, pipelines func() []*Pipeline) {
	returned := m.Budget.Returned()
	movedAt := time.Now()
	for notify.Sleep(ctx, reliefInterval) {
		latest := m.Budget.Returned()
		if latest != returned || !m.Budget.Spent() {
			returned = latest
			movedAt = time.Now()
		}
		if m.Budget.Spent() {
			m.shedHanging(pipelines(), time.Since(movedAt) >= longCommit)
		}
	}
}

// shedHanging sheds the runs that are in a long commit. standstill says that no memory has come back for a long time.
func (m *Memory) shedHanging(pipelines []*Pipeline, standstill bool) {
	if len(pipelines) == 1 {
		return // it holds up no other
	}
	for _, p := range pipelines {
		r := p.running.Load()
		if r == nil || p.Activity.Read().Busy < longCommit {
			continue
		}
		// Among many small tables that all commit slowly, dropping batches would only add work.
		if standstill || r.inFlight.bytes.Load() >= m.Budget.Limit/4 {
			r.shed()
		}
	}
}
