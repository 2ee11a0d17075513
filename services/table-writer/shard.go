package tablewriter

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

// A shard is written like a table of its own, but for its commits, which go to the one table. Shard 0
// is the table's worker whether or not it has others, and does its upkeep.

// shardKey names a shard's work. The group deals a table's shards out to its members in turn.
func shardKey(name events.Table, shard int) events.Table {
	return events.Table(bus.Part(string(name), shard))
}

// start sets a table and its shards going.
func (w *writer) start(ctx context.Context, name events.Table) error {
	if w.admit(name) != nil {
		w.census.refuse(name)
		return nil
	}
	w.tables.Get(name)
	job := w.config.Job()
	if job == nil {
		return nil
	}
	s := job.Common
	if _, own := slices.BinarySearch(job.Named, name); own {
		var err error
		if s, err = w.config.Table(ctx, name); err != nil {
			return err
		}
	}
	for shard := 1; shard < s.Shards; shard++ {
		w.tables.Get(shardKey(name, shard))
	}
	// Shard 0 may have a new subject to take.
	if t, ok := w.tables.Known(name); ok && (s.Shards > 1 || len(s.Routes) > 0) {
		t.recheck.Raise()
	}
	return nil
}

// shardSubject takes the flush of one shard.
func shardSubject(name events.Table, shard string) string {
	return events.FlushSubject(name) + "." + shard
}

// flushShards asks every shard at once. The sequences of shard k are kept under "k/<stream>".
func (w *writer) flushShards(ctx context.Context, name events.Table, shards int, asked map[string]uint64) events.FlushReply {
	replies := make([]events.FlushReply, shards)
	var asking sync.WaitGroup
	for shard := range shards {
		var request events.FlushRequest
		for key, sequence := range asked {
			if stream, ok := strings.CutPrefix(key, strconv.Itoa(shard)+"/"); ok {
				if request.Through == nil {
					request.Through = map[string]uint64{}
				}
				request.Through[stream] = sequence
			}
		}
		asking.Go(func() {
			limited, cancel := context.WithTimeout(ctx, flushWait+time.Second)
			defer cancel()
			reply, err := bus.Ask[events.FlushReply](limited, w.Bus, service.TableWriter, shardSubject(name, strconv.Itoa(shard)), request)
			if replies[shard] = reply; err != nil {
				replies[shard] = events.FlushReply{State: events.FlushPending, Through: request.Through, Error: fmt.Sprintf("shard %d: %v", shard, err)}
			}
		})
	}
	asking.Wait()
	// The state that comes last here wins.
	order := []events.FlushState{events.FlushUnknown, events.FlushDone, events.FlushPending, events.FlushFailed, events.FlushHalted}
	all := events.FlushReply{State: events.FlushUnknown, Through: map[string]uint64{}}
	for shard, reply := range replies {
		for stream, sequence := range reply.Through {
			all.Through[fmt.Sprintf("%d/%s", shard, stream)] = sequence
		}
		if slices.Index(order, reply.State) > slices.Index(order, all.State) {
			all.State, all.Error = reply.State, reply.Error
		}
	}
	return all
}
