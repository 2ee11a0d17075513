// Package avrooptimizer is the service that runs the async upkeep of tables: above all, it rewrites
// Avro and small files to Parquet.
//
// An event only wakes its table's keeper, which then looks at the table itself. So an event that is
// missed or repeated costs delay at most. Replicas share the tables by lease.
package avrooptimizer

import (
	"context"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/announce"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/commit"
	"github.com/lakemill/lakemill/services/internal/config"
	"github.com/lakemill/lakemill/services/internal/job"
	"github.com/lakemill/lakemill/services/internal/service"
	"github.com/lakemill/lakemill/services/internal/upkeep"
	"github.com/lakemill/lakemill/services/internal/wake"
)

// Service is avro-optimizer.
var Service = service.Service{Name: service.AvroOptimizer, Description: "Rewrites Avro and small files to Parquet, and runs the async table services.", Run: run}

// listInterval is how often the warehouse is searched for tables that no event has named.
const listInterval = 30 * time.Second

type optimizer struct {
	service.Env
	config *config.Follower
	group  *bus.Group
	shop   *upkeep.Shop

	// mu guards the rest. start sets a keeper going, and is nil while the replica is not at work.
	mu      sync.Mutex
	start   func(events.Table, *upkeep.Keeper)
	keepers map[events.Table]*upkeep.Keeper
}

func run(ctx context.Context, env service.Env) (err error) {
	gate := &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log}
	o := &optimizer{Env: env, config: config.NewFollower(env.Bus, env.Log), keepers: map[events.Table]*upkeep.Keeper{}}
	o.shop = upkeep.NewShop(env, o.config, gate, upkeep.Async)
	if o.group, err = env.Bus.Join(ctx, service.AvroOptimizer); err != nil {
		return err
	}
	defer o.group.Leave()
	if err := o.shop.Serve(o.group, o.keeper); err != nil {
		return err
	}
	return gate.Guard(ctx, env.Ready, o.work)
}

func (o *optimizer) work(ctx context.Context) error {
	var keepers sync.WaitGroup
	defer keepers.Wait()
	tasks, ctx := errgroup.WithContext(ctx)
	o.setStart(func(table events.Table, k *upkeep.Keeper) {
		keepers.Go(func() { o.group.Own(ctx, string(table), k.Run) })
	})
	defer o.setStart(nil)

	tasks.Go(func() error { return o.config.Run(ctx) })
	tasks.Go(func() error {
		// A commit of only rejects adds no file, but still needs archiving.
		return o.Bus.Follow(ctx, []string{events.KindFileAdded.All(), events.KindCommit.All()}, func(subject string, _ []byte) error {
			if _, table := events.ParseSubject(subject); table != "" {
				if k := o.keeper(table); k != nil {
					k.Wake()
				}
			}
			return nil
		})
	})
	tasks.Go(func() error {
		// The first looks come close together, to cover the moment before events are followed.
		for pause := time.Second; ; pause = min(4*pause, listInterval) {
			tables, err := catalog.Tables(ctx, o.Store)
			if err != nil {
				pause = time.Second
			}
			for _, table := range tables {
				o.keeper(table)
			}
			if !wake.Sleep(ctx, pause) {
				return nil
			}
		}
	})
	return tasks.Wait()
}

func (o *optimizer) setStart(start func(events.Table, *upkeep.Keeper)) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.start = start
}

func (o *optimizer) keeper(table events.Table) *upkeep.Keeper {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.keepers[table] == nil && o.start != nil {
		committer := &commit.Committer{Store: o.Store, Catalog: catalog.Warehouse{Store: o.Store}, Table: table}
		o.keepers[table] = o.shop.Keeper(committer, &announce.Announcer{Bus: o.Bus})
		o.start(table, o.keepers[table])
	}
	return o.keepers[table]
}
