// Package source reads streams for a writer's tables, in order and in large batches.
//
// A feed is one consumer for the subjects of several tables. It starts after their positions and
// acknowledges nothing, so all progress lives in the tables' commits. If its deliveries skip, it is
// made again. The tables that keep up with a stream share its main feed, since a consumer for each
// would make the server read the stream once for each. New tables, and those that fall behind, catch
// up in feeds of their own and then join it.
package source

import (
	"context"
	"errors"
	"sync"
	"sync/atomic"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// ErrStreamChanged means that the stream was made again or lost its tail while it was being read.
var ErrStreamChanged = errors.New("the stream is not the one that was being read")

// Reader runs a writer's feeds.
type Reader struct {
	bus    *bus.Bus
	budget *Budget
	ctx    context.Context
	cancel context.CancelFunc
	feeds  sync.WaitGroup
	// expected counts the tables that are about to ask for a tap.
	expected atomic.Int64

	// mu guards the rest, and each feed's joining.
	mu sync.Mutex
	// main has each stream's feed for tables that keep up, and gathering its feed for new tables that
	// has not started yet. A stream may have neither.
	main, gathering map[string]*feed
}

// NewReader returns a reader that works until Close.
func NewReader(ctx context.Context, b *bus.Bus, budget *Budget) *Reader {
	r := &Reader{bus: b, budget: budget, main: map[string]*feed{}, gathering: map[string]*feed{}}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

// Close ends every feed.
func (r *Reader) Close() {
	r.cancel()
	r.feeds.Wait()
}

// Expect says that a table is being opened, until the result is called. Others wait a little for it.
func (r *Reader) Expect() (done func()) {
	r.expected.Add(1)
	return func() { r.expected.Add(-1) }
}

// Subscribe starts to deliver a table's messages after the start.
func (r *Reader) Subscribe(table events.Table, start *checkpoint.Start) *Subscription {
	tap := newTap(table, start, r.budget)
	r.mu.Lock()
	defer r.mu.Unlock()
	if f := r.gathering[start.Stream]; f != nil {
		f.join(tap)
		return tap
	}
	f := r.newFeed(tap)
	r.gathering[start.Stream] = f
	r.feeds.Go(func() {
		f.gather()
		f.run()
	})
	return tap
}

func (r *Reader) newFeed(tap *Subscription) *feed {
	return &feed{reader: r, stream: r.bus.Stream(tap.start.Stream), joining: []*Subscription{tap}, joined: notify.NewSignal()}
}

// gather waits for the other tables that start at about the same time.
func (f *feed) gather() {
	const quiet, slow, longest = 15 * time.Millisecond, 250 * time.Millisecond, 2 * time.Second
	began := time.Now()
	for joined := began; time.Since(began) < longest && notify.Sleep(f.reader.ctx, quiet); {
		if len(f.joined) > 0 {
			<-f.joined
			joined = time.Now()
		} else if f.reader.expected.Load() == 0 || time.Since(joined) > slow {
			break
		}
	}
	f.reader.mu.Lock()
	defer f.reader.mu.Unlock()
	delete(f.reader.gathering, f.stream.Name)
}
