package complete

import (
	"context"
	"errors"
	"sync/atomic"
	"time"

	"golang.org/x/sync/singleflight"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
)

const (
	// A reading serves commits for shortestUse, or for restFactor times as long as it took.
	shortestUse = time.Second
	restFactor  = 10
	// A wait makes a reading of its own, unless the last took longer than slowReading.
	slowReading = 500 * time.Millisecond
	// readTimeout bounds a reading, which goes on when those who wait for it give up.
	readTimeout = 30 * time.Second
)

// RecentRouting shares readings of Routing among the commits and waits of one writer, since each costs requests to the store. A
// table that no routing concerns causes none until the settings change. It is safe for concurrent use.
type RecentRouting struct {
	Bus      *bus.Bus
	Catalog  catalog.Reader
	Settings *config.Follower

	reading singleflight.Group
	last    atomic.Pointer[reading]
}

// reading is a Routing, the settings that it was read under, and when the next one is due.
type reading struct {
	routing *Routing
	scopes  *config.Job
	due     time.Time
	took    time.Duration
}

// For returns a Routing that holds for a table. If a new one is due and is not read within patience, it returns an older one.
func (r *RecentRouting) For(ctx context.Context, table events.Table, patience time.Duration) *Routing {
	return r.get(ctx, patience, func(last *reading) bool { return last.serves(table) })
}

// Newest is For with a new reading each time, as long as readings are quick.
func (r *RecentRouting) Newest(ctx context.Context, table events.Table, patience time.Duration) *Routing {
	return r.get(ctx, patience, func(last *reading) bool { return last.took > slowReading && last.serves(table) })
}

func (r *reading) serves(table events.Table) bool {
	return time.Now().Before(r.due) || !r.routing.Concerns(table)
}

func (r *RecentRouting) get(ctx context.Context, patience time.Duration, serves func(*reading) bool) *Routing {
	scopes := r.Settings.Job()
	if scopes == nil {
		return &Routing{err: errors.New("the settings are not known")}
	}
	last := r.last.Load()
	if last != nil && last.scopes == scopes && serves(last) {
		return last.routing
	}

	select {
	case <-r.reading.DoChan("", func() (any, error) { return r.read(context.WithoutCancel(ctx), scopes), nil }):
	case <-time.After(patience):
	case <-ctx.Done():
	}
	if last := r.last.Load(); last != nil && last.scopes == scopes {
		return last.routing
	}
	return &Routing{err: errors.New("it has not been read under the newest settings")}
}

func (r *RecentRouting) read(ctx context.Context, scopes *config.Job) *reading {
	ctx, cancel := context.WithTimeout(ctx, readTimeout)
	defer cancel()
	job := Job{Bus: r.Bus, Catalog: r.Catalog, Scopes: scopes, Settings: r.Settings}
	if last := r.last.Load(); last != nil {
		job.earlier = last.routing
	}
	began := time.Now()
	routing := ReadRouting(ctx, job)
	took := time.Since(began)
	made := &reading{routing: routing, scopes: scopes, took: took, due: time.Now().Add(max(shortestUse, restFactor*took))}
	r.last.Store(made)
	return made
}
