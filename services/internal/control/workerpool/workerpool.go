// Package workerpool gives each table that a service knows of a worker, which runs whenever the table
// belongs to this replica.
package workerpool

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// Worker does a service's work for one table. Run is called each time the replica gets the table's
// lease, and its context ends when the lease is to go.
type Worker interface{ Run(ctx context.Context) }

// Pool is one replica's workers.
type Pool[W Worker] struct {
	group *bus.Group
	hire  func(events.Table) W

	// mu guards the rest. working is nil while the roster is not at work.
	mu      sync.Mutex
	working context.Context
	running sync.WaitGroup
	workers map[events.Table]W
}

// New returns a roster that starts no worker until Work.
func New[W Worker](group *bus.Group, hire func(events.Table) W) *Pool[W] {
	return &Pool[W]{group: group, hire: hire, workers: map[events.Table]W{}}
}

// Work calls find, which names the tables with Get. It returns once that and every worker have ended.
func (r *Pool[W]) Work(ctx context.Context, find func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	r.mu.Lock()
	r.working = ctx
	r.mu.Unlock()
	err := find(ctx)
	r.mu.Lock()
	r.working = nil
	r.mu.Unlock()
	cancel()
	r.running.Wait()
	return err
}

// Get returns a table's worker, which it starts if it is new. There is none while the roster is not at work.
func (r *Pool[W]) Get(table events.Table) (W, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	worker, known := r.workers[table]
	if ctx := r.working; !known && ctx != nil {
		worker, known = r.hire(table), true
		r.workers[table] = worker
		r.running.Go(func() { r.group.Own(ctx, string(table), worker.Run) })
	}
	return worker, known
}

// Known returns a table's worker only if it has one.
func (r *Pool[W]) Known(table events.Table) (W, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	worker, known := r.workers[table]
	return worker, known
}

// All returns every worker.
func (r *Pool[W]) All() []W {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Collect(maps.Values(r.workers))
}

// Follow is Work on the tables that have commits. It finds them in the warehouse, and by events of
// the given kinds, for each of which it calls heard.
func (r *Pool[W]) Follow(ctx context.Context, b *bus.Bus, from catalog.Reader, heard func(W), kinds ...events.Kind) error {
	const listInterval = 30 * time.Second
	subjects := make([]string, len(kinds))
	for i, kind := range kinds {
		subjects[i] = kind.All()
	}
	return r.Work(ctx, func(ctx context.Context) error {
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.Go(func() error {
			return b.Follow(ctx, subjects, func(subject string, _ []byte) error {
				if _, table := events.ParseSubject(subject); table != "" {
					if worker, ok := r.Get(table); ok {
						heard(worker)
					}
				}
				return nil
			})
		})
		// The first looks come close together, to cover the moment before events are followed.
		for pause, more := time.Second, true; more; pause = min(4*pause, listInterval) {
			tables, err := from.Tables(ctx)
			if err != nil {
				pause = time.Second
			}
			for _, table := range tables {
				r.Get(table)
			}
			more = notify.Sleep(ctx, pause)
		}
		return tasks.Wait()
	})
}
