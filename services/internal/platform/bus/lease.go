package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// LeaseBucket is the key-value bucket that names the holder of each lease.
const LeaseBucket = "lakemill_leases"

// Lease is one member's turn at some work. It has no time to live and needs no renewal: it lasts
// while its holder answers. Leases only save wasted work, and nothing's safety rests on them.
type Lease struct {
	// Lost ends when another member has taken the lease, because this one seemed dead.
	Lost context.Context

	group *Group
	key   string
	// revision is that of the stored entry. It is 0 for a lease that the bus had no room for.
	revision uint64
	lose     context.CancelFunc
}

func (b *Bus) leaseBucket(ctx context.Context) (jetstream.KeyValue, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket, err := b.JS.KeyValue(ctx, LeaseBucket)
	if errors.Is(err, jetstream.ErrBucketNotFound) {
		if err := b.createLeaseBucket(ctx); err != nil {
			return nil, err
		}
		bucket, err = b.JS.KeyValue(ctx, LeaseBucket)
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
	lease.revision = revision
	// The work that waits for a lease is what empties a full bus, so it goes on without one.
	if err != nil && !isOutOfRoom(err) {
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
	if l.revision != 0 && g.bus.Conn.IsConnected() {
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

// watchLeases tells the process's groups of every change to a lease. It starts again now and then,
// since a watch does not survive the loss of its bucket.
func (b *Bus) watchLeases(ctx context.Context) {
	for ok := true; ok; ok = notify.Sleep(ctx, beatInterval/10) {
		b.watchLeasesFor(ctx, 30*time.Second)
	}
}

func (b *Bus) watchLeasesFor(ctx context.Context, duration time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, duration)
	defer cancel()
	bucket, err := b.leaseBucket(ctx)
	if err != nil {
		return
	}
	watcher, err := bucket.WatchAll(ctx)
	if err != nil {
		// Without a watch, those who wait for a lease still ask for it twice a second.
		notify.Sleep(ctx, beatInterval)
		return
	}
	for entry := range watcher.Updates() {
		if entry == nil {
			continue
		}
		for _, g := range b.leaseWatchers.list() {
			if strings.HasPrefix(entry.Key(), g.name+".") {
				g.notice(ctx, bucket, entry)
			}
		}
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
