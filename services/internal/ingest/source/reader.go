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

// Reader runs the consumers of one writer. Each has a goroutine, which ends with its last subscription or with Close.
type Reader struct {
	bus       *bus.Bus
	budget    *Budget
	ctx       context.Context
	cancel    context.CancelFunc
	consumers sync.WaitGroup
	// expected counts the tables that are about to subscribe.
	expected atomic.Int64

	// mu guards the two maps, and each consumer's joining.
	mu sync.Mutex
	// shared has, by stream, the consumer of the subscriptions that keep up.
	shared map[string]*consumer
	// gathering has, by stream, a consumer that has not started yet and still takes in new subscriptions.
	gathering map[string]*consumer
}

// NewReader returns a reader that works until Close.
func NewReader(ctx context.Context, b *bus.Bus, budget *Budget) *Reader {
	r := &Reader{bus: b, budget: budget, shared: map[string]*consumer{}, gathering: map[string]*consumer{}}
	r.ctx, r.cancel = context.WithCancel(ctx)
	return r
}

// Close ends every consumer.
func (r *Reader) Close() {
	r.cancel()
	r.consumers.Wait()
}

// Expect says that a table is being opened and will subscribe soon, until done is called. A new consumer waits a
// little for expected tables, so that tables which start together read the stream together.
func (r *Reader) Expect() (done func()) {
	r.expected.Add(1)
	return func() { r.expected.Add(-1) }
}

// Subscribe begins to deliver a table's messages after the start.
func (r *Reader) Subscribe(table events.Table, start *checkpoint.Start) *Subscription {
	sub := newSubscription(table, start, r.budget)
	r.mu.Lock()
	defer r.mu.Unlock()
	if c := r.gathering[start.Stream]; c != nil {
		c.join(sub)
		return sub
	}
	c := r.newConsumer(sub)
	r.gathering[start.Stream] = c
	r.consumers.Go(func() {
		r.gather(c)
		c.run()
	})
	return sub
}

func (r *Reader) newConsumer(first *Subscription) *consumer {
	return &consumer{
		reader:  r,
		stream:  r.bus.Stream(first.start.Stream),
		joining: []*Subscription{first},
		joined:  notify.NewSignal(),
	}
}

// gather lets a new consumer wait for the other tables that start at about the same time.
func (r *Reader) gather(c *consumer) {
	const (
		checkEvery = 15 * time.Millisecond
		// maxSilence ends the wait when tables are still expected, but none has joined for so long.
		maxSilence = 250 * time.Millisecond
		maxWait    = 10 * time.Second
	)
	began := time.Now()
	lastJoin := began
	for time.Since(began) < maxWait {
		if !notify.Sleep(r.ctx, checkEvery) {
			break
		}
		if c.joined.Lower() {
			lastJoin = time.Now()
			continue
		}
		if r.expected.Load() == 0 || time.Since(lastJoin) > maxSilence {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.gathering, c.stream.Name)
}
