package bus

import (
	"context"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/nats-io/nats.go/jetstream"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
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
	var holder leaseHolder
	isDead := func(id string) bool {
		holder.update(g, id)
		return g.isDead(ctx, id, holder.lastHeard)
	}
	pauses := retry.Policy{Pause: 5 * time.Millisecond, MaxPause: heartbeatInterval / 2}.Backoff()
	for {
		freed := g.freed.Next()
		lease, busAnswered := g.tryAcquire(ctx, key, isDead)
		if lease != nil {
			return lease, nil
		}
		if !busAnswered {
			// Another lease's release is no reason to ask a failing bus sooner.
			freed = nil
		}
		select {
		case <-freed:
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
}

// leaseHolder is the member that holds a lease which this one waits for.
type leaseHolder struct {
	id string
	// lastHeard is its last heartbeat or, if the group knows of none, when it was first found to hold the lease.
	lastHeard time.Time
}

func (h *leaseHolder) update(g *Group, id string) {
	if id != h.id {
		*h = leaseHolder{id: id, lastHeard: time.Now()}
	}
	g.mu.Lock()
	defer g.mu.Unlock()
	if heard := g.seen[id]; heard.After(h.lastHeard) {
		h.lastHeard = heard
	} else if last, ok := g.dropped[id]; ok {
		h.lastHeard = last
	}
}

// tryAcquire takes the lease if it is free or its holder is dead.
func (g *Group) tryAcquire(ctx context.Context, key string, isDead func(id string) bool) (lease *Lease, busAnswered bool) {
	lease = &Lease{group: g, key: key}
	lease.Lost, lease.lose = context.WithCancel(context.WithoutCancel(ctx))
	g.mu.Lock()
	if g.held[key] != nil {
		g.mu.Unlock()
		return nil, true
	}
	g.held[key] = lease
	g.mu.Unlock()

	revision, err := g.storeLease(ctx, key, isDead)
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

// storeLease names this member in the lease's entry. It returns jetstream.ErrKeyExists if a live member holds it.
func (g *Group) storeLease(ctx context.Context, key string, isDead func(id string) bool) (revision uint64, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	bucket, err := g.bus.leaseBucket(ctx)
	if err != nil {
		return 0, err
	}
	revision, err = bucket.Create(ctx, key, []byte(g.id))
	if !errors.Is(err, jetstream.ErrKeyExists) {
		return revision, err
	}
	entry, getErr := bucket.Get(ctx, key)
	if getErr != nil {
		return 0, err
	}
	// An entry in this member's own name is from a request whose reply was lost.
	holder := string(entry.Value())
	if holder != g.id && !isDead(holder) {
		return 0, err
	}
	return bucket.Update(ctx, key, []byte(g.id), entry.Revision())
}

// Release gives the lease up, so that the next member gets it at once.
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
	notify.Every(ctx, heartbeatInterval/10, func() { b.watchLeasesFor(ctx, 30*time.Second) })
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
		notify.Sleep(ctx, heartbeatInterval)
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

// notice acts on a change to one of the group's leases.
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
