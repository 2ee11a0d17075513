package supervisor

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

// shardFlushSubject takes the flush of one shard.
func shardFlushSubject(name events.Table, shard string) string {
	return events.FlushSubject(name) + "." + shard
}

// shardPrefix comes before a stream's name in the sequences of a whole table's flush, which has those of every shard.
func shardPrefix(shard int) string { return strconv.Itoa(shard) + "/" }

// flushAllShards asks every shard at once, on whichever replica has it.
func flushAllShards(ctx context.Context, b *bus.Bus, name events.Table, shards int, asked map[string]uint64) events.FlushReply {
	replies := make([]events.FlushReply, shards)
	var asking sync.WaitGroup
	for shard := range shards {
		request := events.FlushRequest{Through: sequencesAfter(asked, shardPrefix(shard))}
		asking.Go(func() { replies[shard] = askShard(ctx, b, name, shard, request) })
	}
	asking.Wait()
	return combineReplies(replies)
}

func askShard(ctx context.Context, b *bus.Bus, name events.Table, shard int, request events.FlushRequest) events.FlushReply {
	ctx, cancel := context.WithTimeout(ctx, flushWait+time.Second)
	defer cancel()
	reply, err := bus.Ask[events.FlushReply](ctx, b, service.TableWriter, shardFlushSubject(name, strconv.Itoa(shard)), request)
	if err != nil {
		return events.FlushReply{State: events.FlushPending, Through: request.Through, Error: fmt.Sprintf("shard %d: %v", shard, err)}
	}
	return reply
}

// sequencesAfter returns those whose keys have a prefix, without it. If there are none it returns nil, which makes a
// request a first one.
func sequencesAfter(asked map[string]uint64, prefix string) (through map[string]uint64) {
	for key, sequence := range asked {
		stream, ours := strings.CutPrefix(key, prefix)
		if !ours {
			continue
		}
		if through == nil {
			through = map[string]uint64{}
		}
		through[stream] = sequence
	}
	return through
}

// flushPrecedence orders the shards' states. The one that comes last here is the table's.
var flushPrecedence = []events.FlushState{
	events.FlushUnknown, events.FlushDone, events.FlushPending, events.FlushFailed, events.FlushHalted,
}

// combineReplies makes the table's reply of those of its shards, in their order.
func combineReplies(replies []events.FlushReply) events.FlushReply {
	table := events.FlushReply{State: events.FlushUnknown, Through: map[string]uint64{}}
	for shard, reply := range replies {
		for stream, sequence := range reply.Through {
			table.Through[shardPrefix(shard)+stream] = sequence
		}
		if slices.Index(flushPrecedence, reply.State) > slices.Index(flushPrecedence, table.State) {
			table.State = reply.State
			table.Error = reply.Error
			table.Paused = reply.Paused
		}
	}
	return table
}
