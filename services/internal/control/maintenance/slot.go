package maintenance

import (
	"context"
	"time"
)

// A rewrite needs one of the service's slots, which bound the memory and which all tables share. So a
// compactor holds a slot only while it reads and writes files: not while its commit waits for hooks or for
// a lock. And it never keeps its table's writer waiting while it queues behind other tables for a slot.

// writerPatience is how long a compactor holds a slot idle while the table's writer finishes a commit.
const writerPatience = 2 * time.Second

// takeSlot waits for a slot, unless the compactor has one.
func (c *compactor) takeSlot(ctx context.Context) error {
	if c.hasSlot {
		return nil
	}
	select {
	case c.rewrites <- struct{}{}:
		c.hasSlot = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// releaseSlot gives back the compactor's slot, if it has one.
func (c *compactor) releaseSlot() {
	if c.hasSlot {
		c.hasSlot = false
		<-c.rewrites
	}
}

// pauseWriter returns with a slot, and with the table's writer waiting until resumeWriter.
func (c *compactor) pauseWriter(ctx context.Context) error {
	turn := &c.committer.Rewriting
	for {
		if err := c.takeSlot(ctx); err != nil {
			return err
		}
		briefly, cancel := context.WithTimeout(ctx, writerPatience)
		c.writerPaused = turn.LockUnlessDone(briefly)
		cancel()
		if c.writerPaused {
			return nil
		}
		// The writer's commit is slow or stuck. Other tables get the slot until it has ended.
		c.releaseSlot()
		if !turn.LockUnlessDone(ctx) {
			return ctx.Err()
		}
		turn.Unlock()
	}
}

// resumeWriter lets the table's writer go on, if the compactor has paused it.
func (c *compactor) resumeWriter() {
	if c.writerPaused {
		c.writerPaused = false
		c.committer.Rewriting.Unlock()
	}
}
