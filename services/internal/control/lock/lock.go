// Package lock has the providers that queue a table's commits. They save lost races; no promise
// rests on them.
package lock

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Providers are the locks of one process, which its services share.
type Providers struct {
	group *bus.Group
	// turns has each table's in-process lock, which is a channel with room for one.
	turns sync.Map
}

// Open prepares the providers, until Close.
func Open(ctx context.Context, b *bus.Bus) (*Providers, error) {
	group, err := b.Join(ctx, "lock")
	return &Providers{group: group}, err
}

// Close must come after the last release.
func (p *Providers) Close() { p.group.Leave() }

// InProcess is a mutex for each table.
func (p *Providers) InProcess(ctx context.Context, table events.Table) (func(), error) {
	stored, _ := p.turns.LoadOrStore(table, make(chan struct{}, 1))
	turn := stored.(chan struct{})
	select {
	case turn <- struct{}{}:
		return func() { <-turn }, nil
	case <-ctx.Done():
		return nil, ctx.Err()
	}
}

// OnBus is a lease for each table. It gives up after a while, so that the wait shows as a failure.
func (p *Providers) OnBus(ctx context.Context, table events.Table) (func(), error) {
	ctx, cancel := context.WithTimeout(ctx, time.Minute)
	defer cancel()
	lease, err := p.group.Acquire(ctx, string(table))
	if err != nil {
		return nil, err
	}
	return lease.Release, nil
}

// Policy is how a table with these settings is committed to, but for its hooks, which hooks.Policy adds.
func (p *Providers) Policy(s *settings.Table) commit.Policy {
	policy := commit.Policy{
		Optimistic: s.Optimistic,
		GC:         s.Maintenance.GC,
		Cleaning:   commit.Cleaning(s.FailedWrites),
		Heartbeat:  s.Heartbeat,
		Misses:     s.HeartbeatMisses,
	}
	if !s.Maintenance.GC {
		policy.Cleaning = commit.Never
	}
	switch s.Lock {
	case settings.ProcessLock:
		policy.Lock = p.InProcess
	case settings.BusLock:
		policy.Lock = p.OnBus
	}
	return policy
}
