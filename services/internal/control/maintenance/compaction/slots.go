package compaction

import (
	"context"
	"time"
)

// Slots bound how many rewrites a service runs at once, and so their memory. The channel's capacity is their number.
//
// All tables share the slots. So a compactor holds one only while it reads and writes files: not while its commit waits
// for hooks or for a lock. And it never keeps its table's writer waiting while it queues behind other tables for a slot.
type Slots chan struct{}

// writerPatience is how long a compactor holds a slot idle while the table's writer finishes a commit.
const writerPatience = 2 * time.Second

// takeSlot waits for a slot, unless the compactor has one.
func (c *Compactor) takeSlot(ctx context.Context) error {
	if c.hasSlot {
		return nil
	}
	select {
	case c.Slots <- struct{}{}:
		c.hasSlot = true
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}

// releaseSlot gives back the compactor's slot, if it has one.
func (c *Compactor) releaseSlot() {
	if c.hasSlot {
		c.hasSlot = false
		<-c.Slots
	}
}

// pauseWriter returns with a slot, and with the table's writer waiting until resumeWriter.
func (c *Compactor) pauseWriter(ctx context.Context) error {
	turn := &c.Committer.Rewriting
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
func (c *Compactor) resumeWriter() {
	if c.writerPaused {
		c.writerPaused = false
		c.Committer.Rewriting.Unlock()
	}
}
