// Package workerpool gives each table that a service knows of a worker, which runs whenever the table
// belongs to this replica.
package workerpool

import (
	"context"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
)

// Worker does a service's work for one table. Run is called each time the replica gets the table's
// lease, and its context ends when the lease is to go.
type Worker interface{ Run(ctx context.Context) }

// Pool is one replica's workers. It is safe for concurrent use. A worker stays in the pool for as long as the process
// lives, and waits for the lease while another replica has its table.
type Pool[W Worker] struct {
	group     *bus.Group
	newWorker func(events.Table) W

	// mu guards the rest. working is the context of Work, and nil while Work is not running.
	mu      sync.Mutex
	working context.Context
	running sync.WaitGroup
	workers map[events.Table]W
}

// New returns a pool that starts no worker until Work.
func New[W Worker](group *bus.Group, newWorker func(events.Table) W) *Pool[W] {
	return &Pool[W]{group: group, newWorker: newWorker, workers: map[events.Table]W{}}
}

// Work calls find, which adds the tables with Get. It returns once find and every worker have ended.
func (p *Pool[W]) Work(ctx context.Context, find func(context.Context) error) error {
	ctx, cancel := context.WithCancel(ctx)
	p.mu.Lock()
	p.working = ctx
	p.mu.Unlock()
	err := find(ctx)
	p.mu.Lock()
	p.working = nil
	p.mu.Unlock()
	cancel()
	p.running.Wait()
	return err
}

// Get returns a table's worker, which it starts if it is new. A new table gets none while Work is not running.
func (p *Pool[W]) Get(table events.Table) (W, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	worker, known := p.workers[table]
	ctx := p.working
	if known || ctx == nil {
		return worker, known
	}
	worker = p.newWorker(table)
	p.workers[table] = worker
	p.running.Go(func() { p.group.Own(ctx, string(table), worker.Run) })
	return worker, true
}

// Known returns a table's worker only if it has one.
func (p *Pool[W]) Known(table events.Table) (W, bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	worker, known := p.workers[table]
	return worker, known
}

// All returns every worker.
func (p *Pool[W]) All() []W {
	p.mu.Lock()
	defer p.mu.Unlock()
	return slices.Collect(maps.Values(p.workers))
}

const (
	// surveyInterval is how often the bus is asked for tables whose events were missed. The first survey comes sooner, to
	// cover the moment before events are followed.
	firstSurveyPause = time.Second
	surveyInterval   = 30 * time.Second
	// catalogInterval is how often the catalog is listed, for the tables that have had no event.
	catalogInterval = 20 * time.Minute
	catalogRetry    = time.Second
	// Tables that no event has named are started at this pace, so that those with work come first.
	startsAtOnce    = 16
	startsPerSecond = 25
)

// Follow is Work on the tables that have commits. It finds them in the catalog, and by events of the given kinds. For
// each such event it calls heard with the table's worker.
func (p *Pool[W]) Follow(ctx context.Context, b *bus.Bus, from catalog.Reader, heard func(W), kinds ...events.Kind) error {
	// The subject names the table, and the worker reads all else from the catalog.
	onEvent := func(subject string, _ struct{}) {
		_, table := events.ParseSubject(subject)
		if table == "" {
			return
		}
		if worker, ok := p.Get(table); ok {
			heard(worker)
		}
	}
	var handlers []bus.Handler
	for _, kind := range kinds {
		handlers = append(handlers, bus.On(kind, onEvent))
	}
	return p.Work(ctx, func(ctx context.Context) error {
		var following sync.WaitGroup
		following.Go(func() { b.Follow(ctx, handlers...) })
		pace := rate.NewLimiter(startsPerSecond, startsAtOnce)
		following.Go(func() { p.surveyEvents(ctx, b, pace) })
		p.listCatalog(ctx, from, pace)
		following.Wait()
		return nil
	})
}

// listCatalog gives each of the catalog's tables a worker, again and again until the context ends.
func (p *Pool[W]) listCatalog(ctx context.Context, from catalog.Reader, pace *rate.Limiter) {
	for {
		tables, err := from.Tables(ctx)
		p.startInTurn(ctx, tables, pace)
		pause := catalogInterval
		if err != nil {
			pause = catalogRetry
		}
		if !notify.Sleep(ctx, pause) {
			return
		}
	}
}

// surveyEvents gives a worker to each table that has a commit event, again and again until the context ends.
func (p *Pool[W]) surveyEvents(ctx context.Context, b *bus.Bus, pace *rate.Limiter) {
	for pause := firstSurveyPause; notify.Sleep(ctx, pause); pause = surveyInterval {
		tables, _ := outbox.Tables(ctx, b) // the next survey tries again
		p.startInTurn(ctx, tables, pace)
	}
}

func (p *Pool[W]) startInTurn(ctx context.Context, tables []events.Table, pace *rate.Limiter) {
	for _, table := range tables {
		if _, known := p.Known(table); known {
			continue
		}
		if pace.Wait(ctx) != nil {
			return
		}
		p.Get(table)
	}
}
