// Package tablewriter is the service that turns a table's events into data files and commits them.
//
// It finds tables by their subjects, and shares them with its replicas by lease. For each table that
// it owns, four stages overlap: source fetches messages in order, decode makes rows, encode makes
// files, and commit stores them together with the stream position. Whatever goes wrong, recovery is
// the same as after a crash: drop what is in hand, load the table, and read on from its position.
package tablewriter

import (
	"context"
	"errors"
	"runtime"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/maintenance"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/control/workerpool"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/table-writer/retention"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// Service is table-writer.
var Service = service.Service{
	Name: service.TableWriter, Description: "Turns each table's events into data files, and commits them.",
	Run: func(ctx context.Context, env service.Env) error {
		return run(ctx, env, service.TableWriter, tuning{events.MaxTables, watchInterval, checkpoint.StallAfter})
	},
}

// tuning has the fixed limits that tests make smaller.
type tuning struct {
	mostTables    int
	watchInterval time.Duration
	stallAfter    func(commitInterval time.Duration) time.Duration
}

// writer is one replica.
type writer struct {
	service.Env
	config  *config.Follower
	gate    *job.Gate
	group   *bus.Group
	reader  *source.Reader
	memory  *memory
	metrics *metrics
	upkeep  *maintenance.Scheduler
	indexes *index.Store
	// encoders bounds how many files are encoded at once.
	encoders chan struct{}
	decider  *checkpoint.Decider
	routes   *checkpoint.RouteWatch
	census   *census
	tuning
	tables *workerpool.Pool[*table]
}

// run works as a member of the named group of replicas.
func run(ctx context.Context, env service.Env, groupName string, tuning tuning) error {
	w := &writer{
		census: newCensus(tuning.mostTables), tuning: tuning, Env: env,
		config: config.NewFollower(env.Bus, env.Log), gate: &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log},
		memory: newMemory(env.Memory), encoders: make(chan struct{}, runtime.GOMAXPROCS(0)),
	}
	w.decider = &checkpoint.Decider{Bus: env.Bus, Store: env.Store}
	w.routes = &checkpoint.RouteWatch{Decider: w.decider}
	w.metrics = newMetrics(env.Metrics, w.memory)
	w.upkeep = maintenance.NewScheduler(env, w.config, w.gate, maintenance.Inline)
	w.indexes = index.NewStore(env.Scratch, env.Memory/8, env.Log)
	defer w.indexes.Close()
	var err error
	if w.group, err = env.Bus.Join(ctx, groupName); err != nil {
		return err
	}
	defer w.group.Leave()
	w.tables = workerpool.New(w.group, func(key events.Table) *table {
		name, shard := bus.SplitPart(string(key))
		if shard == 0 {
			w.census.add(events.Table(name))
		}
		return newTable(w, events.Table(name), shard)
	})
	if err := errors.Join(
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "flush", Subject: events.FlushSubject("*.*"), Everyone: true}, w.flush),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "flush-shard", Subject: shardSubject("*.*", "*"), Everyone: true}, w.flush),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "accept-gap", Subject: checkpoint.AcceptGapSubject("*.*"), Everyone: true}, w.acceptGap),
		bus.Serve(env.Endpoints, bus.Endpoint{Name: "order", Subject: task.WriterSubjects, Everyone: true}, w.takeOrder),
	); err != nil {
		return err
	}
	if err := w.upkeep.Serve(w.group, func(name events.Table) (*maintenance.Maintainer, bool) {
		if t, ok := w.tables.Get(name); ok {
			return t.keeper, true
		}
		return nil, false
	}); err != nil {
		return err
	}
	return w.gate.Guard(ctx, env.Ready, w.work)
}

func (w *writer) work(ctx context.Context) error {
	w.reader = source.NewReader(ctx, w.Bus, &w.memory.budget)
	defer w.reader.Close()
	purger := &retention.Purger{Bus: w.Bus, Catalog: w.Catalog, Settings: w.config, Log: w.Log, KnownHead: w.knownHead}
	tasks, ctx := errgroup.WithContext(ctx)
	tasks.Go(func() error { return w.config.Run(ctx) })
	tasks.Go(func() error { return w.tables.Work(ctx, w.discover) })
	tasks.Go(func() error { w.group.Own(ctx, "purge", purger.Run); return nil })
	tasks.Go(func() error { w.measure(ctx); return nil })
	tasks.Go(func() error { w.relieve(ctx); return nil })
	return tasks.Wait()
}

func (w *writer) knownHead(name events.Table) *catalog.Table {
	if t, ok := w.tables.Known(name); ok {
		return t.committer.Head()
	}
	return nil
}
