package bus

import (
	"context"
	"crypto/rand"
	"errors"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

const (
	heartbeatInterval = time.Second
	// A member publishes one of these on its heartbeat subject.
	heartbeatAlive   = "here"
	heartbeatLeaving = "bye"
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

func (g *Group) heartbeatSubject() string { return "lakemill.member." + g.name }

func aliveSubject(id string) string { return "lakemill.alive." + id }

// Join makes the caller a member until Leave.
func (b *Bus) Join(ctx context.Context, name string) (*Group, error) {
	g := &Group{
		bus:     b,
		name:    name,
		id:      rand.Text(),
		seen:    map[string]time.Time{},
		dropped: map[string]time.Time{},
		held:    map[string]*Lease{},
	}
	alive, err := b.Conn.Subscribe(aliveSubject(g.id), func(m *nats.Msg) { _ = m.Respond(nil) })
	if err != nil {
		return nil, Explain(err)
	}
	beats, err := b.Conn.Subscribe(g.heartbeatSubject()+".*", g.hear)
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
		g.say(heartbeatLeaving)
		_ = alive.Unsubscribe()
	}
	work.Go(func() {
		notify.Every(running, heartbeatInterval, func() {
			g.say(heartbeatAlive)
			g.dropSilent(running)
		})
	})
	// The others answer a newcomer at once. Waiting for that spares work that would be handed back.
	notify.Sleep(ctx, 20*time.Millisecond)
	return g, nil
}

// Leave tells the others to take over now.
func (g *Group) Leave() { g.stop() }

func (g *Group) say(what string) { _ = g.bus.Conn.Publish(g.heartbeatSubject()+"."+g.id, []byte(what)) }

// hear takes another member's heartbeat. It answers a newcomer, which then need not wait for the next one.
func (g *Group) hear(m *nats.Msg) {
	id := strings.TrimPrefix(m.Subject, g.heartbeatSubject()+".")
	if id == g.id {
		return
	}
	isLeaving := string(m.Data) == heartbeatLeaving

	g.mu.Lock()
	_, wasKnown := g.seen[id]
	delete(g.dropped, id)
	if isLeaving {
		delete(g.seen, id)
	} else {
		g.seen[id] = time.Now()
	}
	g.mu.Unlock()

	switch {
	case !wasKnown && !isLeaving:
		g.say(heartbeatAlive)
		g.Changed.Raise()
	case wasKnown && isLeaving:
		g.Changed.Raise()
	}
}

// dropSilent removes the members that have missed a heartbeat and turn out to be dead.
func (g *Group) dropSilent(ctx context.Context) {
	g.mu.Lock()
	seen := maps.Clone(g.seen)
	maps.DeleteFunc(g.dropped, func(_ string, last time.Time) bool { return time.Since(last) > time.Minute })
	g.mu.Unlock()
	for id, last := range seen {
		missedHeartbeat := time.Since(last) >= 3*heartbeatInterval/2
		if !missedHeartbeat || !g.isDead(ctx, id, last) {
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

// isDead pings a member that was last heard at the given time.
func (g *Group) isDead(ctx context.Context, id string, lastHeard time.Time) bool {
	ctx, cancel := context.WithTimeout(ctx, heartbeatInterval/2)
	defer cancel()
	_, err := g.bus.Conn.RequestWithContext(ctx, aliveSubject(id), nil)
	if errors.Is(err, nats.ErrNoResponders) {
		return true
	}
	// Silence says nothing about the other member while this one is itself cut off.
	return err != nil && time.Since(lastHeard) > frozenAfter && g.bus.Conn.IsConnected()
}

// ID tells this member from the others. It is one token of a subject.
func (g *Group) ID() string { return g.id }

// Members returns the ids of all members, with this one's.
func (g *Group) Members() []string {
	g.mu.Lock()
	defer g.mu.Unlock()
	return slices.Concat([]string{g.id}, slices.Collect(maps.Keys(g.seen)))
}
