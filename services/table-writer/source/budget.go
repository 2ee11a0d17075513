package source

import (
	"context"
	"sync/atomic"

	"github.com/lakemill/lakemill/services/internal/wake"
)

// Budget counts the memory that messages and rows hold, from when they are fetched until they are
// committed. Fetching waits while it is spent.
type Budget struct {
	Limit int64

	used  atomic.Int64
	freed wake.Broadcast
}

// Add takes memory, or gives it back. It never waits: what exists must be counted.
func (b *Budget) Add(bytes int64) {
	if used := b.used.Add(bytes); bytes < 0 && used < b.Limit && used-bytes >= b.Limit {
		b.freed.Raise()
	}
}

// Used is what is held now.
func (b *Budget) Used() int64 { return b.used.Load() }

func (b *Budget) wait(ctx context.Context) {
	for b.Used() >= b.Limit && ctx.Err() == nil {
		if freed := b.freed.Next(); b.Used() >= b.Limit {
			select {
			case <-freed:
			case <-ctx.Done():
			}
		}
	}
}
