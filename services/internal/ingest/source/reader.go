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
		last := start.Info.State.LastSeq
		r.gather(c, last-min(start.Unread(), last))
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

// gather lets a new consumer wait for the other tables that start at about the same time. unread is how many of the
// stream's sequences lie before its first table.
func (r *Reader) gather(c *consumer, unread uint64) {
	const checkEvery = 15 * time.Millisecond
	began := time.Now()
	lastJoin := began
	for notify.Sleep(r.ctx, checkEvery) {
		if c.joined.Lower() {
			lastJoin = time.Now()
		}
		silence, total := gatherLimits(unread, r.expected.Load())
		if time.Since(lastJoin) > silence || time.Since(began) > total {
			break
		}
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	delete(r.gathering, c.stream.Name)
}

// gatherLimits says how long a new consumer may wait for so many expected tables: with none joining, and in all.
//
// Tables that miss the consumer read the backlog again. So the wait grows with the time that this would take, as long as
// there are enough tables to explain it.
func gatherLimits(unread uint64, expected int64) (silence, total time.Duration) {
	const (
		readPerMessage = 10 * time.Microsecond
		openPerTable   = 20 * time.Millisecond
		usualSilence   = 250 * time.Millisecond
		usualTotal     = 10 * time.Second
		longestTotal   = 30 * time.Second
	)
	if expected == 0 {
		return 10 * time.Millisecond, usualTotal
	}
	secondReading := time.Duration(min(unread, uint64(longestTotal/readPerMessage))) * readPerMessage
	opening := time.Duration(expected) * openPerTable
	return max(usualSilence, min(secondReading, opening)), max(usualTotal, secondReading)
}
