package source

import (
	"context"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// Budget counts the memory that messages and rows hold, from when they are fetched until they are
// stored. Fetching waits while it is spent.
type Budget struct {
	Limit int64

	used, returned atomic.Int64
	freed          notify.Broadcast
}

// Add takes memory, or gives it back. It never waits: what exists must be counted.
func (b *Budget) Add(bytes int64) {
	used := b.used.Add(bytes)
	if bytes >= 0 {
		return
	}
	b.returned.Add(-bytes)
	if used < b.Limit && used-bytes >= b.Limit {
		b.freed.Raise()
	}
}

// Used is what is held now.
func (b *Budget) Used() int64 { return b.used.Load() }

// Spent reports whether fetching has to wait.
func (b *Budget) Spent() bool { return b.Used() >= b.Limit }

// Returned is the sum of all that was ever given back.
func (b *Budget) Returned() int64 { return b.returned.Load() }

// wait returns once the budget is not spent, or the context has ended.
func (b *Budget) wait(ctx context.Context) {
	for b.Spent() && ctx.Err() == nil {
		freed := b.freed.Next()
		// Memory that came back before Next was called raises nothing.
		if !b.Spent() {
			return
		}
		select {
		case <-freed:
		case <-ctx.Done():
		}
	}
}
