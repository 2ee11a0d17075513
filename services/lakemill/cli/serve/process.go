package serve

import (
	"context"
	"errors"
	"log/slog"
	"net/http"
	"net/http/pprof"
	"os"
	"path/filepath"
	"runtime/debug"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/lakemill/lakemill/services/internal/control/hashkey"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/relocation"
	"github.com/lakemill/lakemill/services/lakemill/cli/access"
	"github.com/lakemill/lakemill/services/lakemill/cli/terminal"
)

// process runs services until a signal, a halt or an error ends it.
type process struct {
	*access.Flags
	data, logLevel                  string
	http                            web.Options
	memory, ingestBytes, eventBytes byteSize
	limits                          bus.Limits
	startTimeout                    time.Duration
	// stayUp keeps a halt from ending the process.
	stayUp bool

	// hashKey is hashKeyText, once that is checked.
	hashKeyText string
	hashKey     hashkey.Key
	// registry is the client for registryURL, or nil.
	registryURL string
	registry    *schemaregistry.Client

	log *slog.Logger
	// unlockWarehouse is set by open, whose lock keeps `lakemill relocate` out.
	unlockWarehouse func()
	// extraMemory is for what runs beside the services.
	extraMemory int64
}

// patiently repeats a step of the start while its error is retryable, for up to --start-timeout.
func (p *process) patiently(ctx context.Context, step func() error) error {
	if p.startTimeout <= 0 {
		return step()
	}
	// A short wait needs no notice, since its error follows soon.
	needsNotice := p.startTimeout > 10*time.Second
	mayPass := func(err error) bool {
		if fault.ClassOf(err) == fault.Permanent {
			return false
		}
		if needsNotice {
			terminal.Warn("waiting: " + fault.Describe(err))
			needsNotice = false
		}
		return true
	}
	return retry.Policy{Pause: 200 * time.Millisecond, MaxTime: p.startTimeout, When: mayPass}.Do(ctx, step)
}

// running is a process whose services all take requests.
type running struct {
	bus     *bus.Bus
	store   store.Store
	httpURL string
}

// run runs the services, and calls beside once they are all ready. The context of beside ends with theirs.
func (p *process) run(ctx context.Context, name string, services []service.Service, beside func(context.Context, running) error) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		// The limit leaves room for the program itself. Below it, memory is better used than collected.
		debug.SetMemoryLimit(int64(p.memory)*3/4 + p.extraMemory)
	}
	port, err := web.Start(p.http, p.log)
	if err != nil {
		return err
	}
	defer port.Stop()
	metrics := serveMetrics(port.Routes)

	env, err := p.open(ctx, name)
	if ctx.Err() != nil {
		return nil
	}
	if err != nil {
		return err
	}
	defer env.Bus.Conn.Close()
	defer env.Locks.Close()
	defer p.unlockWarehouse()
	env.Metrics = metrics
	env.HTTP = service.HTTP{Routes: port.Routes, URL: port.URL, Guarded: p.http.Tokens.Any()}

	start := startOnce
	if p.stayUp {
		start = startAgainAfterHalts
	}
	return runInOrder(ctx, services, env, start, func(ctx context.Context) error {
		port.SetCheck(func(ctx context.Context) error { return checkReady(ctx, name, env) })
		defer port.SetCheck(nil)
		err := beside(ctx, running{env.Bus, env.Store, port.URL})
		if ctx.Err() != nil {
			return nil
		}
		if err == nil {
			<-ctx.Done()
		}
		return err
	})
}

// serveMetrics adds the routes for metrics and profiles, and returns the registry for the services' own metrics.
func serveMetrics(routes *http.ServeMux) *prometheus.Registry {
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "lakemill_panics_total", Help: "Panics that this process recovered from. Each is a bug."},
		func() float64 { return float64(fault.Panics()) }))
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	routes.HandleFunc(web.ProfileRoutes+"profile", pprof.Profile)
	routes.Handle(web.ProfileRoutes+"heap", pprof.Handler("heap"))
	routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	return registry
}

// open reaches the bus, the warehouse and the catalog, and makes what is missing in them.
func (p *process) open(ctx context.Context, name string) (env service.Env, err error) {
	env = service.Env{Log: p.log, Scratch: filepath.Join(p.data, "scratch"), Memory: int64(p.memory), HashKey: p.hashKey}
	env.Registry = p.registry
	env.Store, env.Catalog, err = p.Store()
	if err != nil {
		return env, err
	}
	openBus := func() error {
		conn, err := p.Connect(name)
		if err != nil {
			return err
		}
		env.Bus, err = bus.NewInDomain(conn, p.Domain, p.limits, p.log)
		if err != nil {
			return err
		}
		return env.Bus.EnsureStreams(ctx)
	}
	if err := p.patiently(ctx, openBus); err != nil {
		return env, err
	}
	if err := p.patiently(ctx, func() error { return store.Prepare(ctx, env.Store) }); err != nil {
		return env, err
	}
	p.unlockWarehouse, err = store.Lock(env.Store, false)
	if err != nil {
		return env, fault.New(fault.Permanent, err, "wait until `lakemill relocate` has ended")
	}
	if err := p.patiently(ctx, func() error { return relocation.CheckFinished(ctx, env.Store) }); err != nil {
		return env, err
	}
	if outside, ok := env.Catalog.(catalog.External); ok {
		if err := p.patiently(ctx, func() error { return p.connectCatalog(ctx, outside) }); err != nil {
			return env, err
		}
		env.Store = outside.Store()
	}
	env.Locks, err = lock.Open(ctx, env.Bus)
	return env, err
}

// connectCatalog makes sure that an outside catalog can be used, and logs what does not hold with it.
func (p *process) connectCatalog(ctx context.Context, outside catalog.External) error {
	caveats, err := outside.Connect(ctx)
	for _, caveat := range caveats {
		p.log.Warn(caveat)
	}
	return err
}

// checkReady is the test behind /readyz. No service waits for its outcome, so a writer drains a full bus while it is not ready.
func checkReady(ctx context.Context, name string, env service.Env) error {
	err := env.Bus.Check(ctx)
	// A gateway that is not ready gets no traffic, and its catalog and page are needed to mend the table that fills the bus.
	isTolerated := errors.Is(err, bus.ErrNoProbe) || name == service.Gateway && errors.Is(err, bus.ErrFull)
	if err != nil && !isTolerated {
		return err
	}
	if _, err := env.Store.Stat(ctx, "_lakemill/probe/ready"); !errors.Is(err, store.ErrNotFound) {
		return err
	}
	return nil
}
