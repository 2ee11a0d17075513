package source

import (
	"slices"
	"time"
)

// The functions here move subscriptions between consumers: one that holds up the others is evicted to a consumer
// of its own, and a consumer that has caught up hands its subscriptions to the shared one.

const (
	// evictAfter is how long one subscription may hold up the others before it must leave their consumer.
	evictAfter = 250 * time.Millisecond
	// minTimeAlone is how long an evicted subscription stays on its own consumer at least.
	minTimeAlone = 5 * time.Second
	// releaseAfter is how long a consumer's only subscription may take nothing before the server's consumer is given up.
	releaseAfter = 5 * time.Second
)

// waitForRoom waits until the budget and every subscription have room for another pull. It reports false if the
// consumer must regroup first.
func (c *consumer) waitForRoom() (ready bool) {
	c.reader.budget.wait(c.reader.ctx)
	for _, sub := range c.subs {
		if ready := c.waitForSubscription(sub); !ready {
			return false
		}
	}
	return c.reader.ctx.Err() == nil
}

func (c *consumer) waitForSubscription(sub *Subscription) (ready bool) {
	ctx := c.reader.ctx
	alone := len(c.subs) == 1
	ended, full := sub.state()
	if !full && c.caughtUp.Load() {
		sub.heldUp = 0
	}
	for full && !ended && ctx.Err() == nil {
		if sub.heldUp >= evictAfter && !alone {
			c.evict(sub)
			return false
		}
		if sub.heldUp >= releaseAfter {
			sub.heldUp = 0
			return false
		}
		began := time.Now()
		select {
		case <-sub.room:
		case <-time.After(evictAfter):
		case <-c.joined:
			return false
		}
		sub.heldUp += time.Since(began)
		ended, full = sub.state()
		if !full && alone {
			sub.heldUp = 0
		}
	}
	return !ended
}

// evict gives a subscription a consumer of its own.
func (c *consumer) evict(sub *Subscription) {
	c.advanceCursor(sub)
	c.subs = slices.DeleteFunc(c.subs, func(other *Subscription) bool { return other == sub })
	sub.heldUp = 0
	own := c.reader.newConsumer(sub)
	own.aloneUntil = time.Now().Add(minTimeAlone)
	c.reader.consumers.Go(own.run)
}

// shareIfCaughtUp makes a consumer that has caught up the stream's shared one. If there is one already, and that
// has caught up too, it moves the subscriptions there.
func (c *consumer) shareIfCaughtUp() (moved bool) {
	if !c.caughtUp.Load() || time.Now().Before(c.aloneUntil) {
		return false
	}
	r := c.reader
	r.mu.Lock()
	if r.shared[c.stream.Name] == nil {
		r.shared[c.stream.Name] = c
	}
	sharedCaughtUp := r.shared[c.stream.Name].caughtUp.Load()
	r.mu.Unlock()
	if !sharedCaughtUp {
		return false
	}
	c.advanceCursors()
	return c.moveToShared()
}

// moveToShared hands the subscriptions to the stream's shared consumer, if there is one and it is not this one.
func (c *consumer) moveToShared() (moved bool) {
	r := c.reader
	r.mu.Lock()
	defer r.mu.Unlock()
	shared := r.shared[c.stream.Name]
	if shared == nil || shared == c {
		return false
	}
	shared.join(c.subs...)
	c.subs = nil
	return true
}
