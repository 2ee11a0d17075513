// Package tablewriter is the service that turns each table's events into data files, and commits them.
//
// Its parts are the packages below it:
//
//   - discovery finds the tables, in the warehouse, in the settings and by their subjects.
//   - supervisor shares them with the other replicas by lease, keeps each one's pipeline going, and answers requests.
//   - pipeline takes a table's messages to commits, which store the rows together with the checkpoint.
//   - upsert merges a batch with a table that has one row for each key.
//   - courier sees the events that a table routes to others into those tables.
//   - eraser removes every trace of some rows, for `lakemill erase`.
//   - retention removes from the ingest stream what is committed.
package tablewriter

import (
	"context"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/receipt"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/source"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/table-writer/discovery"
	"github.com/lakemill/lakemill/services/table-writer/pipeline"
	"github.com/lakemill/lakemill/services/table-writer/retention"
	"github.com/lakemill/lakemill/services/table-writer/supervisor"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// Service is table-writer.
var Service = service.Service{
	Name:        service.TableWriter,
	Description: "Turns each table's events into data files, and commits them.",
	Run: func(ctx context.Context, env service.Env) error {
		return run(ctx, env, service.TableWriter, supervisor.DefaultLimits())
	},
}

// run joins the named group of replicas, and takes requests. It writes once the job is not halted, and until it is.
func run(ctx context.Context, env service.Env, groupName string, limits supervisor.Limits) error {
	shared := newShared(env)
	defer shared.Indexes.Close()

	group, err := env.Bus.Join(ctx, groupName)
	if err != nil {
		return err
	}
	defer group.Leave()

	tables := supervisor.NewPool(env, shared, group, limits)
	if err := tables.Serve(); err != nil {
		return err
	}
	if err := receipt.Serve(env.Endpoints, env.Catalog); err != nil {
		return err
	}
	// This comes before any table is opened, since an index that is destroyed under its table fails a commit.
	tables.Eraser.Look(ctx)
	return shared.Gate.Guard(ctx, env.Ready, func(ctx context.Context) error { return write(ctx, shared, group, tables, limits) })
}

// write runs the parts side by side, until the context ends or one of them fails.
func write(ctx context.Context, shared *pipeline.Shared, group *bus.Group, tables *supervisor.Pool, limits supervisor.Limits) error {
	shared.Reader = source.NewReader(ctx, shared.Bus, &shared.Memory.Budget)
	defer shared.Reader.Close()
	finder := &discovery.Finder{
		Bus: shared.Bus, Store: shared.Store, Catalog: shared.Catalog, Log: shared.Log,
		Settings: shared.Settings, Routes: shared.Routes, Tables: tables, ReviewInterval: limits.ReviewInterval,
	}
	purger := &retention.Purger{
		Bus: shared.Bus, Catalog: shared.Catalog, Store: shared.Store, Log: shared.Log,
		Settings: shared.Settings, KnownHead: tables.KnownHead,
	}

	parts, ctx := errgroup.WithContext(ctx)
	parts.Go(func() error { return shared.Settings.Run(ctx) })
	parts.Go(func() error { return tables.Work(ctx, finder.Run) })

	var background sync.WaitGroup
	defer background.Wait()
	background.Go(func() { group.Own(ctx, "purge", purger.Run) })
	background.Go(func() { tables.Measure(ctx) })
	background.Go(func() { tables.FollowPauses(ctx) })
	background.Go(func() { tables.Eraser.Watch(ctx) })
	background.Go(func() { shared.Memory.Relieve(ctx, tables.Pipelines) })
	return parts.Wait()
}

// newShared makes what the pipelines share, except the reader, which lasts only as long as write.
func newShared(env service.Env) *pipeline.Shared {
	memory := pipeline.NewMemory(env.Memory)
	decider := &checkpoint.Decider{Bus: env.Bus, Store: env.Store}
	follower := config.NewFollower(env.Bus, env.Log)
	return &pipeline.Shared{
		Bus:      env.Bus,
		Store:    env.Store,
		Catalog:  env.Catalog,
		Log:      env.Log,
		Scratch:  env.Scratch,
		HashKey:  env.HashKey,
		Registry: env.Registry,
		Settings: follower,
		Gate:     &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log, StoreInterval: 30 * time.Second},
		Decider:  decider,
		Routes:   &checkpoint.RouteWatches{Decider: decider},
		Shards:   &checkpoint.RecentShards{},
		Routing:  &complete.RecentRouting{Bus: env.Bus, Catalog: env.Catalog, Settings: follower},
		Indexes:  index.NewStore(env.Scratch, env.Memory/8, env.Log),
		Memory:   memory,
		Cores:    pipeline.NewCores(runtime.GOMAXPROCS(0)),
		Queue:    pipeline.NewCommitQueue(runtime.GOMAXPROCS(0)),
		Metrics:  pipeline.NewMetrics(env.Metrics, memory),
	}
}
