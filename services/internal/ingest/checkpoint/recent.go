package checkpoint

import (
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// restPerFilter is how long a shard's time serves, for each filter that its table has on the ingest stream.
const restPerFilter = 20 * time.Millisecond

// RecentShards remembers the time that each shard of a table was found complete through. Without it, every commit would ask
// about every shard, and a round of commits would cost the square of their number. It is safe for concurrent use.
type RecentShards struct {
	mu     sync.Mutex
	tables map[events.Table]*shardTimes
}

// shardTimes are those of one table. A time stays true until the table is rewound or its subjects are dealt anew.
type shardTimes struct {
	shards     int
	lastRewind int64

	// mu is held while a time is found, so that commits which come together ask once.
	mu sync.Mutex
	// byShard goes by the first filter of a shard's input.
	byShard map[string]shardTime
}

type shardTime struct {
	extent  Extent
	foundAt time.Time
}

// recentTimes gives the times of a table's shards that are no older than rest. The zero value remembers none.
type recentTimes struct {
	times *shardTimes
	rest  time.Duration
}

// of returns the times of a table with these inputs. It remembers none for a table with few filters, or if r is nil.
func (r *RecentShards) of(table events.Table, shards int, state commit.State, inputs []Input) recentTimes {
	filters := 0
	for _, input := range inputs {
		if input.Stream == events.IngestStream {
			filters += len(input.Filters)
		}
	}
	if r == nil || filters <= fewTokens {
		return recentTimes{}
	}

	r.mu.Lock()
	defer r.mu.Unlock()
	times := r.tables[table]
	if times == nil || times.shards != shards || times.lastRewind != state.LastRewind() {
		times = &shardTimes{shards: shards, lastRewind: state.LastRewind(), byShard: map[string]shardTime{}}
	}
	if r.tables == nil {
		r.tables = map[events.Table]*shardTimes{}
	}
	r.tables[table] = times
	return recentTimes{times: times, rest: time.Duration(filters) * restPerFilter}
}

// through returns the input's recent time, or else the one that find gives.
func (r recentTimes) through(input Input, find func() (Extent, error)) (Extent, error) {
	if r.times == nil || input.Stream != events.IngestStream {
		return find()
	}
	r.times.mu.Lock()
	defer r.times.mu.Unlock()
	if known := r.times.byShard[input.Filters[0]]; time.Since(known.foundAt) < r.rest {
		return known.extent, nil
	}
	extent, err := find()
	if err == nil {
		r.times.byShard[input.Filters[0]] = shardTime{extent: extent, foundAt: time.Now()}
	}
	return extent, err
}
