package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"
	"github.com/zeebo/xxh3"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	beatInterval = time.Second
	// frozenAfter is how long a member that is still connected may stay silent. One whose connection
	// is gone is known to be dead at once, since nothing subscribes to its subject any more.
	frozenAfter = 8 * time.Second
)

// Group is one member's view of the replicas that share some work. Each piece of work belongs to the
// member that ranks highest for its name, so a member that comes or goes moves only its own share.
type Group struct {
	bus  *Bus
	name string
	id   string
	// Changed is raised when the members change.
	Changed notify.Broadcast

	mu sync.Mutex
	// seen is when each other member was last heard. dropped is the same for those that fell silent in
	// the last minute, so that taking their leases does not wait out the silence a second time.
	seen, dropped map[string]time.Time
	// held are the leases that this member has, by key.
	held map[string]*Lease
	// freed is raised when any lease of the group is given up.
	freed notify.Broadcast
	stop  func()
}

func (g *Group) beatSubject() string { return "lakemill.member." + g.name }

func aliveSubject(id string) string { return "lakemill.alive." + id }

// Join makes the caller a member until Leave.
func (b *Bus) Join(ctx context.Context, name string) (*Group, error) {
	g := &Group{bus: b, name: name, id: rand.Text(), seen: map[string]time.Time{}, dropped: map[string]time.Time{}, held: map[string]*Lease{}}
	alive, err := b.Conn.Subscribe(aliveSubject(g.id), func(m *nats.Msg) { _ = m.Respond(nil) })
	if err != nil {
		return nil, Explain(err)
	}
	beats, err := b.Conn.Subscribe(g.beatSubject()+".*", g.hear)
	if err != nil {
		return nil, Explain(errors.Join(err, alive.Unsubscribe()))
	}
	running, cancel := context.WithCancel(context.WithoutCancel(ctx))
	var work sync.WaitGroup
	stopWatching := b.leaseWatchers.join(running, g, b.watchLeases)
	g.stop = func() {
		cancel()
		stopWatching()
		work.Wait()
		_ = beats.Unsubscribe()
		g.say("bye")
		_ = alive.Unsubscribe()
	}
	work.Go(func() {
		for ok := true; ok; ok = notify.Sleep(running, beatInterval) {
			g.say("here")
			g.dropSilent(running)
		}
	})
	// The others answer a newcomer at once. Waiting for that spares work that would be handed back.
	notify.Sleep(ctx, 20*time.Millisecond)
	return g, nil
}

// Leave tells the others to take over now.
func (g *Group) Leave() { g.stop() }

func (g *Group) say(what string) { _ = g.bus.Conn.Publish(g.beatSubject()+"."+g.id, []byte(what)) }

func (g *Group) hear(m *nats.Msg) {
	id := m.Subject[len(g.beatSubject())+1:]
	if id == g.id {
		return
	}
	g.mu.Lock()
	_, known := g.seen[id]
	delete(g.dropped, id)
	leaves := string(m.Data) == "bye"
	if g.seen[id] = time.Now(); leaves {
		delete(g.seen, id)
	}
	g.mu.Unlock()
	if !known && !leaves {
		g.say("here")
	}
	if known == leaves {
		g.Changed.Raise()
	}
}

func (g *Group) dropSilent(ctx context.Context) {
	g.mu.Lock()
	seen := maps.Clone(g.seen)
	maps.DeleteFunc(g.dropped, func(_ string, last time.Time) bool { return time.Since(last) > time.Minute })
	g.mu.Unlock()
	for id, last := range seen {
		if silent := time.Since(last); silent < 3*beatInterval/2 || !g.dead(ctx, id, last) {
			continue
		}
		g.mu.Lock()
		if g.seen[id].Equal(last) {
			delete(g.seen, id)
			g.dropped[id] = last
		}
		g.mu.Unlock()
		g.Changed.Raise()
	}
}

// dead asks a member that has been silent since the given time.
func (g *Group) dead(ctx context.Context, id string, since time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, beatInterval/2)
	defer cancel()
	_, err := g.bus.Conn.RequestWithContext(ctx, aliveSubject(id), nil)
	return errors.Is(err, nats.ErrNoResponders) || err != nil && time.Since(since) > frozenAfter && g.bus.Conn.IsConnected()
}

// Part names one of several pieces of the same work. Part 0 is the work itself.
func Part(work string, part int) string {
	if part == 0 {
		return work
	}
	return work + "=" + strconv.Itoa(part)
}

// SplitPart undoes Part.
func SplitPart(name string) (work string, part int) {
	work, number, _ := strings.Cut(name, "=")
	part, _ = strconv.Atoi(number)
	return work, part
}

// Mine reports whether the work belongs to this member. Its parts go to the members by rank, in turn.
func (g *Group) Mine(name string) bool {
	work, part := SplitPart(name)
	mine, rank := xxh3.HashString(g.id+work), 0
	g.mu.Lock()
	defer g.mu.Unlock()
	for id := range g.seen {
		if xxh3.HashString(id+work) > mine {
			rank++
		}
	}
	return rank == part%(len(g.seen)+1)
}

// Own runs work whenever it belongs to this member and the member has its lease, until the context
// ends. The context of work ends when either no longer holds, and the lease is kept until it returns.
func (g *Group) Own(ctx context.Context, name string, work func(context.Context)) {
	for ctx.Err() == nil {
		changed := g.Changed.Next()
		if !g.Mine(name) {
			select {
			case <-changed:
			case <-ctx.Done():
			}
			continue
		}
		turn, cancel := context.WithCancel(ctx)
		var watching sync.WaitGroup
		watching.Go(func() {
			defer cancel()
			for g.Mine(name) {
				select {
				case <-changed:
					changed = g.Changed.Next()
				case <-turn.Done():
					return
				}
			}
		})
		if lease, err := g.Acquire(turn, name); err == nil {
			stop := context.AfterFunc(lease.Lost, cancel)
			work(turn)
			stop()
			lease.Release()
		}
		cancel()
		watching.Wait()
	}
}
