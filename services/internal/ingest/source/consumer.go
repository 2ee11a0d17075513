package source

import (
	"errors"
	"slices"
	"sync/atomic"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	// maxLosses is how many of the server's consumers in a row may be lost before any has given a message or ended a pull.
	maxLosses      = 10
	pauseAfterLoss = 20 * time.Millisecond
	// maxFailures is how many other errors in a row are tried again before the subscriptions are told.
	maxFailures       = 2
	pauseAfterFailure = 100 * time.Millisecond
)

// errRestart means that the server's consumer must be made again, because the subscriptions have changed.
var errRestart = errors.New("the consumer must start again")

// errLost is in the chain of the error for a server's consumer that is gone, or whose deliveries skipped.
var errLost = errors.New("the consumer was lost")

// consumer reads one stream for a group of subscriptions.
//
// It does so through one JetStream consumer at a time. That has the filters of all the subscriptions, and starts
// after the lowest of their cursors. It is replaced whenever the group changes, or its deliveries cannot be trusted.
// Each subscription's cursor keeps it from getting a message twice.
//
// A message is first staged for the subscriptions that match it. Staged messages are delivered together, and only
// then do the cursors pass them.
//
// All fields belong to the goroutine that calls run, except where noted.
type consumer struct {
	reader *Reader
	stream bus.Stream

	// joining are the subscriptions to take in, guarded by the reader's mutex. joined is raised for each.
	joining []*Subscription
	joined  notify.Signal
	// caughtUp says that the server has little more to give. Other consumers' goroutines read it.
	caughtUp atomic.Bool

	subs []*Subscription
	// bySubject caches which subscriptions take a subject.
	bySubject map[string][]*Subscription
	// withStaged are the subscriptions that have staged messages.
	withStaged []*Subscription

	// delivered is the last message that was handed to the subscriptions.
	delivered checkpoint.Point
	// received is the last sequence that the server gave, or else the one that it started after.
	received uint64
	// lastHole is the last sequence that the server passed over, or 0.
	lastHole uint64

	// losses counts toward maxLosses.
	losses int
	// aloneUntil keeps an evicted subscription from going back to the shared consumer at once.
	aloneUntil time.Time
	gaps       gapDetector
	filters    filterStrategy
}

// join needs the reader's mutex.
func (c *consumer) join(subs ...*Subscription) {
	c.joining = append(c.joining, subs...)
	c.joined.Raise()
}

// run reads until no subscription is left. It has no retry.Policy, because the group can change between two tries.
func (c *consumer) run() {
	failures := 0
	for {
		c.regroup()
		if len(c.subs) == 0 {
			return
		}
		if c.onlySubscriptionIsFull() {
			c.waitWithoutConsumer()
			continue
		}
		err := c.consume()
		if errors.Is(err, bus.ErrConsumerLimit) {
			// The server allows no further consumer, so the subscriptions must share the one that it has.
			if moved := c.moveToShared(); moved {
				continue
			}
		}
		switch {
		case err == nil || errors.Is(err, errRestart):
			failures = 0
		case errors.Is(err, errLost) && c.losses < maxLosses:
			c.losses++
			notify.Sleep(c.reader.ctx, pauseAfterLoss)
		case failures < maxFailures && !errors.Is(err, jetstream.ErrStreamNotFound):
			failures++
			notify.Sleep(c.reader.ctx, pauseAfterFailure)
		default:
			c.failAll(err)
		}
	}
}

func (c *consumer) failAll(err error) {
	for _, sub := range c.subs {
		sub.fail(err)
	}
}

// regroup takes in the joining subscriptions, and lets go of those that have ended, or of all once the reader is
// closed. A consumer that is left with none gives up being the shared one under the same lock, so that none can join it.
func (c *consumer) regroup() {
	r := c.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	c.joined.Lower()
	for _, sub := range c.joining {
		sub.consumer.Store(c)
	}
	c.subs = append(c.subs, c.joining...)
	c.joining = nil
	c.subs = slices.DeleteFunc(c.subs, (*Subscription).ended)
	c.bySubject = map[string][]*Subscription{}
	if r.ctx.Err() != nil {
		c.subs = nil
	}
	if len(c.subs) == 0 && r.shared[c.stream.Name] == c {
		delete(r.shared, c.stream.Name)
	}
}

func (c *consumer) onlySubscriptionIsFull() bool { return len(c.subs) == 1 && c.subs[0].full() }

// waitWithoutConsumer waits until the only subscription has room or another joins. A server may allow few
// consumers, so a table that takes nothing must not hold one.
func (c *consumer) waitWithoutConsumer() {
	select {
	case <-c.subs[0].room:
	case <-c.joined:
	case <-c.reader.ctx.Done():
	}
}

// consume makes a consumer on the server, and reads through it until it must be replaced.
func (c *consumer) consume() error {
	if err := c.skipAhead(); err != nil {
		return err
	}
	after := c.lowestCursor()
	info, err := c.stream.Consume(c.reader.ctx, after, c.chooseFilters(after))
	if err != nil {
		return err
	}
	defer c.stream.Forget(info.Name)
	// The stream is verified after the consumer is made, so that the result covers the stream that the consumer is on.
	if err := c.verifyStream(); err != nil {
		return err
	}
	factor := 1
	if c.filters.wholeStream {
		factor = wholeStreamFactor(len(c.subs), c.reader.budget.Limit)
	}
	puller, err := newPuller(c.reader.bus, info, factor)
	if err != nil {
		return err
	}
	defer puller.close()

	c.delivered = checkpoint.Point{}
	c.received = after
	c.lastHole = 0
	c.gaps = gapDetector{}
	c.caughtUp.Store(info.NumPending == 0)
	defer c.advanceCursors()
	return c.pullUntilChange(puller)
}

func (c *consumer) chooseFilters(after uint64) []string {
	if wholeStream := c.filters.begin(c.subs[0].start.Info, len(c.subs), after); wholeStream {
		return []string{">"}
	}
	var filters []string
	for _, sub := range c.subs {
		filters = append(filters, sub.start.Filters...)
	}
	return filters
}

// pullUntilChange returns nil when the subscriptions or their filters must change.
func (c *consumer) pullUntilChange(puller *puller) error {
	for {
		if ready := c.waitForRoom(); !ready {
			return nil
		}
		if moved := c.shareIfCaughtUp(); moved {
			return nil
		}
		if changed := c.filters.reconsider(c.stream.Name, c.delivered.Sequence); changed {
			return nil
		}
		if err := puller.pull(c.reader.ctx, c); err != nil {
			return err
		}
		c.losses = 0
		if err := c.scanToEnd(); err != nil {
			return err
		}
	}
}
