package bus

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/wake"
)

// LeaseBucket is the key-value bucket that names the holder of each lease.
const LeaseBucket = "lakemill_leases"

// Lease is one member's turn at some work. It has no time to live and needs no renewal: it lasts
// while its holder answers. Leases only save wasted work, and nothing's safety rests on them.
type Lease struct {
	// Lost ends when another member has taken the lease, because this one seemed dead.
	Lost context.Context

	group    *Group
	key      string
	revision uint64
	lose     context.CancelFunc
}

func (b *Bus) leaseBucket(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket, err := b.JS.KeyValue(ctx, LeaseBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		// Leases must outlive a node if the events do, whichever replica happens to make the bucket.
		var ingest *jetstream.StreamInfo
		if ingest, err = b.Stream(events.IngestStream).Info(ctx); err == nil {
			bucket, err = b.JS.CreateKeyValue(ctx, jetstream.KeyValueConfig{Bucket: LeaseBucket, Storage: jetstream.MemoryStorage, Replicas: ingest.Config.Replicas})
		}
	}
	if err != nil {
		return nil, fmt.Errorf("cannot set up the bucket %s: %w", LeaseBucket, err)
	}
	return bucket, nil
}

// Acquire waits for a lease. It fails only when the context ends.
func (g *Group) Acquire(ctx context.Context, name string) (*Lease, error) {
	key := g.name + "." + name
	var holder string
	var answered time.Time
	for pause := 5 * time.Millisecond; ; pause = min(2*pause, beatInterval/2) {
		freed := g.freed.Next()
		lease, current := g.try(ctx, key, func(id string) bool {
			if id != holder {
				holder, answered = id, time.Now()
			}
			g.mu.Lock()
			if heard := g.seen[id]; heard.After(answered) {
				answered = heard
			} else if last, ok := g.dropped[id]; ok {
				answered = last
			}
			g.mu.Unlock()
			return g.dead(ctx, id, answered)
		})
		if lease != nil {
			return lease, nil
		}
		if !current {
			freed = nil
		}
		select {
		case <-freed:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// try takes the lease if it is free or its holder is dead. It also reports whether the bus answered.
func (g *Group) try(ctx context.Context, key string, dead func(id string) bool) (*Lease, bool) {
	lease := &Lease{group: g, key: key}
	lease.Lost, lease.lose = context.WithCancel(context.WithoutCancel(ctx))
	g.mu.Lock()
	if g.held[key] != nil {
		g.mu.Unlock()
		return nil, true
	}
	g.held[key] = lease
	g.mu.Unlock()

	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var revision uint64
	bucket, err := g.bus.leaseBucket(ctx)
	if err == nil {
		revision, err = bucket.Create(ctx, key, []byte(g.id))
	}
	if errors.Is(err, jetstream.ErrKeyExists) {
		// An entry in this member's own name is from a request whose reply was lost.
		if entry, getErr := bucket.Get(ctx, key); getErr == nil && (string(entry.Value()) == g.id || dead(string(entry.Value()))) {
			revision, err = bucket.Update(ctx, key, []byte(g.id), entry.Revision())
		}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if lease.revision = revision; err != nil {
		delete(g.held, key)
		return nil, errors.Is(err, jetstream.ErrKeyExists)
	}
	return lease, true
}

// Release lets the next member go at once.
func (l *Lease) Release() {
	g := l.group
	ctx, cancel := context.WithTimeout(context.WithoutCancel(l.Lost), time.Second)
	defer cancel()
	if g.bus.Conn.IsConnected() {
		if bucket, err := g.bus.leaseBucket(ctx); err == nil {
			_ = bucket.Delete(ctx, l.key, jetstream.LastRevision(l.revision))
		}
	}
	g.mu.Lock()
	delete(g.held, l.key)
	g.mu.Unlock()
	l.lose()
	g.freed.Raise()
}

// watchLeases notices leases that are freed, and own ones that were taken. It starts again now and
// then, since a watch does not survive the loss of its bucket.
func (g *Group) watchLeases(ctx context.Context) {
	for ok := true; ok; ok = wake.Sleep(ctx, beatInterval/10) {
		round, cancel := context.WithTimeout(ctx, 30*time.Second)
		if bucket, err := g.bus.leaseBucket(round); err == nil {
			if watcher, err := bucket.Watch(round, g.name+".>"); err == nil {
				for entry := range watcher.Updates() {
					if entry != nil {
						g.notice(round, bucket, entry)
					}
				}
			}
		}
		cancel()
	}
}

func (g *Group) notice(ctx context.Context, bucket jetstream.KeyValue, entry jetstream.KeyValueEntry) {
	mine := string(entry.Value()) == g.id
	g.mu.Lock()
	lease := g.held[entry.Key()]
	taken := lease != nil && lease.revision != 0 && entry.Revision() > lease.revision && !mine
	g.mu.Unlock()
	switch {
	case taken:
		lease.lose()
	case mine && lease == nil:
		// The release did not get through, and the others would wait for as long as this member lives.
		_ = bucket.Delete(ctx, entry.Key(), jetstream.LastRevision(entry.Revision()))
	}
	if entry.Operation() != jetstream.KeyValuePut {
		g.freed.Raise()
	}
}
