// Package avrooptimizer is the service that runs the async maintenance of tables: above all, it rewrites
// Avro and small files to Parquet.
//
// An event only wakes its table's maintainer, which then looks at the table itself. So an event that is
// missed or repeated costs delay at most. Replicas share the tables by lease.
package avrooptimizer

import (
	"context"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/maintenance"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/workerpool"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Service is avro-optimizer.
var Service = service.Service{
	Name:        service.AvroOptimizer,
	Description: "Rewrites Avro and small files to Parquet, and runs the async table services.",
	Run:         run,
}

func run(ctx context.Context, env service.Env) error {
	gate := &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log}
	follower := config.NewFollower(env.Bus, env.Log)
	scheduler := maintenance.NewScheduler(env, follower, gate, maintenance.Async)
	group, err := env.Bus.Join(ctx, service.AvroOptimizer)
	if err != nil {
		return err
	}
	defer group.Leave()

	maintainers := workerpool.New(group, func(table events.Table) *maintenance.Maintainer {
		committer := &commit.Committer{Store: env.Store, Catalog: env.Catalog, Table: table}
		return scheduler.NewMaintainer(committer, &outbox.Outbox{Bus: env.Bus})
	})
	if err := scheduler.Serve(group, maintainers.Get); err != nil {
		return err
	}

	return gate.Guard(ctx, env.Ready, func(ctx context.Context) error {
		tasks, ctx := errgroup.WithContext(ctx)
		tasks.Go(func() error { return follower.Run(ctx) })
		tasks.Go(func() error {
			// Commit events are followed too, since a commit of only rejects adds no file but still needs archiving.
			return maintainers.Follow(ctx, env.Bus, env.Catalog, (*maintenance.Maintainer).Notify, events.KindFileAdded, events.KindCommit)
		})
		return tasks.Wait()
	})
}
