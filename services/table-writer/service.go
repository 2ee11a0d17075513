// Package tablewriter is the service that turns a table's events into data files and commits them.
//
// It finds tables by their subjects, and shares them with its replicas by lease. For each table that
// it owns, four stages overlap: source fetches messages in order, decode makes rows, encode makes
// files, and commit stores them together with the stream position. Whatever goes wrong, recovery is
// the same as after a crash: drop what is in hand, load the table, and read on from its position.
package tablewriter

import (
	"context"
	"runtime"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/bus"
	"github.com/lakemill/lakemill/services/internal/config"
	"github.com/lakemill/lakemill/services/internal/job"
	"github.com/lakemill/lakemill/services/internal/service"
	"github.com/lakemill/lakemill/services/internal/upkeep"
	"github.com/lakemill/lakemill/services/table-writer/source"
)

// Service is table-writer.
var Service = service.Service{
	Name: service.TableWriter, Description: "Turns each table's events into data files, and commits them.",
	Run: func(ctx context.Context, env service.Env) error { return run(ctx, env, service.TableWriter) },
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
	upkeep  *upkeep.Shop
	// encoders bounds how many files are encoded at once.
	encoders chan struct{}

	// mu guards the rest. start sets a new table going, and is nil while the replica is not at work.
	mu     sync.Mutex
	start  func(*table)
	tables map[events.Table]*table
}

// run works as a member of the named group of replicas.
func run(ctx context.Context, env service.Env, groupName string) error {
	w := &writer{
		Env: env, config: config.NewFollower(env.Bus, env.Log), gate: &job.Gate{Bus: env.Bus, Store: env.Store, Log: env.Log},
		memory: newMemory(env.Memory), encoders: make(chan struct{}, runtime.GOMAXPROCS(0)), tables: map[events.Table]*table{},
	}
	w.metrics = newMetrics(env.Metrics, w.memory)
	w.upkeep = upkeep.NewShop(env, w.config, w.gate, upkeep.Inline)
	var err error
	if w.group, err = env.Bus.Join(ctx, groupName); err != nil {
		return err
	}
	defer w.group.Leave()
	if err := bus.Serve(env.Endpoints, bus.Endpoint{Name: "flush", Subject: events.FlushSubject("*.*"), Everyone: true}, w.flush); err != nil {
		return err
	}
	if err := w.upkeep.Serve(w.group, func(name events.Table) *upkeep.Keeper {
		if t := w.table(name); t != nil {
			return t.keeper
		}
		return nil
	}); err != nil {
		return err
	}
	return w.gate.Guard(ctx, env.Ready, w.work)
}

func (w *writer) work(ctx context.Context) error {
	w.reader = source.NewReader(ctx, w.Bus, &w.memory.budget)
	defer w.reader.Close()
	var tables sync.WaitGroup
	defer tables.Wait()
	tasks, ctx := errgroup.WithContext(ctx)
	w.setStart(func(t *table) { tables.Go(func() { w.group.Own(ctx, string(t.name), t.own) }) })
	defer w.setStart(nil)

	tasks.Go(func() error { return w.config.Run(ctx) })
	tasks.Go(func() error { w.discover(ctx); return nil })
	tasks.Go(func() error { w.group.Own(ctx, "purge", w.purge); return nil })
	return tasks.Wait()
}

func (w *writer) setStart(start func(*table)) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.start = start
}

// table returns a table, which it starts if it is new. It returns nil while the replica is not at work.
func (w *writer) table(name events.Table) *table {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.tables[name] == nil && w.start != nil {
		w.tables[name] = newTable(w, name)
		w.start(w.tables[name])
	}
	return w.tables[name]
}

func (w *writer) known(name events.Table) *table {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.tables[name]
}
