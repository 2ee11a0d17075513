package supervisor

import (
	"context"
	"sync"

	"github.com/lakemill/lakemill/events"
)

// wakeShards has the table's other shards look at its newest version, by the first request of a flush. A shard that misses
// the request looks with its next batch, flush or patrol.
func (s *supervisor) wakeShards(ctx context.Context, shards int) {
	var asking sync.WaitGroup
	for shard := 1; shard < shards; shard++ {
		asking.Go(func() { askShard(ctx, s.env.Bus, s.name, shard, events.FlushRequest{}) })
	}
	asking.Wait()
}
