package store

import (
	"context"
	"sync/atomic"
)

type deleteCountKey struct{}

// CountDeletes returns a context under which every store adds each delete that it is asked for to the count.
func CountDeletes(ctx context.Context) (context.Context, *atomic.Int64) {
	count := &atomic.Int64{}
	return context.WithValue(ctx, deleteCountKey{}, count), count
}

func countDelete(ctx context.Context) {
	if count, ok := ctx.Value(deleteCountKey{}).(*atomic.Int64); ok {
		count.Add(1)
	}
}
