// Package postgressource is the service that mirrors the tables of a PostgreSQL database. It copies each, and then reads
// its changes from the log. Both go to the bus as segments, and table-writer commits them.
//
// Of the replicas for one slot, one is at work and the others are spares. No promise rests on that: see package segment.
package postgressource

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/zeebo/xxh3"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/postgres-source/session"
)

// Unconfigured is the service's name and description. Only New gives one that can run.
var Unconfigured = service.Service{
	Name:        service.PostgresSource,
	Description: "Mirrors the tables of a PostgreSQL database.",
}

// New checks the options, and returns the service.
func New(options Options) (service.Service, error) {
	checked, err := options.check()
	configured := Unconfigured
	configured.Run = func(ctx context.Context, env service.Env) error { return run(ctx, env, checked) }
	return configured, err
}

// source is one replica.
type source struct {
	options session.Options
	board   board
}

func run(ctx context.Context, env service.Env, options session.Options) error {
	options.Bus = env.Bus
	options.Store = env.Store
	options.Catalog = env.Catalog
	options.Log = env.Log
	options.Metrics = session.NewMetrics(env.Metrics)
	s := &source{options: options}
	s.board.isSpare = true
	env.Metrics.MustRegister(newGauges(options.Slot, s.report))

	group, err := env.Bus.Join(ctx, service.PostgresSource)
	if err != nil {
		return err
	}
	defer group.Leave()
	if err := s.serve(env.Endpoints); err != nil {
		return err
	}

	gate := &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log}
	// A request that follows the start should find this replica at work. A spare is ready after a second.
	ready := sync.OnceFunc(env.Ready)
	endHalt := func() {}
	defer func() { endHalt() }()
	started := func() {
		time.AfterFunc(time.Second, ready)
		if gate.Phase().Halted {
			endHalt = s.reportHalt(ctx)
		}
	}
	return gate.Guard(ctx, started, func(ctx context.Context) error {
		endHalt()
		for ctx.Err() == nil {
			s.takeTurn(ctx, group, ready)
		}
		return nil
	})
}

// reportHalt shows a halt as the replica's problem until end is called. It watches the slot, whose log grows all the while.
func (s *source) reportHalt(ctx context.Context) (end func()) {
	s.board.setFailure(fault.New(fault.Permanent, job.ErrHalted, "mend its cause, and run `lakemill resume`"))
	ctx, cancel := context.WithCancel(ctx)
	var watching sync.WaitGroup
	watching.Go(func() { s.watchSlot(ctx) })
	return sync.OnceFunc(func() {
		cancel()
		watching.Wait()
		s.board.setSpare(true)
	})
}

// takeTurn waits for the slot's lease, and mirrors until that is lost.
func (s *source) takeTurn(ctx context.Context, group *bus.Group, began func()) {
	// The lease stays with its holder when a replica comes, since handing it over would end a load.
	name := fmt.Sprintf("%s-%x", s.options.Slot, xxh3.HashString(s.options.Address.String()))
	lease, err := group.Acquire(ctx, name)
	if err != nil {
		return // the context has ended
	}
	defer lease.Release()
	turn, endTurn := context.WithCancel(ctx)
	defer endTurn()
	stop := context.AfterFunc(lease.Lost, endTurn)
	defer stop()

	s.board.setSpare(false)
	defer s.board.setSpare(true)
	began()
	var watching sync.WaitGroup
	watching.Go(func() { s.watchSlot(turn) })
	s.mirror(turn)
	watching.Wait()
}

// mirror runs one session after another until the context ends.
func (s *source) mirror(ctx context.Context) {
	pauses := retry.Policy{Pause: 200 * time.Millisecond, MaxPause: 3 * time.Second}.Backoff()
	var lastLogged string
	for {
		current := session.New(s.options)
		s.board.begin(current)
		err := fault.Guard(func() error { return current.Run(ctx) })
		if ctx.Err() != nil {
			return
		}
		s.board.end(err)

		if !current.Progress().Looked.IsZero() {
			pauses.Reset()
			lastLogged = ""
		}
		if err.Error() != lastLogged {
			s.options.Log.Error("cannot mirror PostgreSQL, and keeps trying", "error", err, "hint", fault.Hint(err))
			lastLogged = err.Error()
		}
		if !notify.Sleep(ctx, pauses.NextBackOff()) {
			return
		}
	}
}
