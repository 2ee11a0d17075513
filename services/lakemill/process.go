package main

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http/pprof"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/spf13/pflag"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/web"
)

// byteSize is a flag such as 512MiB.
type byteSize int64

func (b *byteSize) Type() string { return "size" }

func (b *byteSize) String() string {
	if *b == 0 {
		return "0"
	}
	return size(int64(*b))
}

func (b *byteSize) Set(text string) error {
	n, err := humanize.ParseBytes(text)
	if *b = byteSize(n); err != nil || *b < 0 {
		return errors.New("give a size such as 512MiB or 2GiB")
	}
	return nil
}

// process runs services until a signal, a halt or an error ends it.
type process struct {
	*access
	data, logLevel                  string
	http                            web.Options
	memory, ingestBytes, eventBytes byteSize
	limits                          bus.Limits
	startTimeout                    time.Duration

	log *slog.Logger
	// extraMemory is for what runs beside the services.
	extraMemory int64
}

func (p *process) addFlags(flags *pflag.FlagSet, data string, httpPort int, startTimeout time.Duration) {
	p.memory = 512 << 20
	flags.StringVar(&p.data, "data", data, "`folder` for scratch files, and for up's own bus and warehouse")
	flags.StringVar(&p.http.Host, "http-host", "127.0.0.1", "`address` for HTTP; any but loopback needs --http-token or --insecure")
	flags.IntVar(&p.http.Port, "http-port", httpPort, "the HTTP port; 0 takes a free one")
	flags.StringVar(&p.http.Token, "http-token", "", "a bearer `token` for all of HTTP but the health checks; better given as LAKEMILL_HTTP_TOKEN")
	flags.BoolVar(&p.http.Insecure, "insecure", false, "serve HTTP to anyone who reaches it, under any host name")
	flags.StringVar(&p.http.Cert, "http-cert", "", "a certificate's `file`, to serve HTTPS")
	flags.StringVar(&p.http.Key, "http-key", "", "its key's `file`")
	flags.Var(&p.memory, "memory", "the memory to stay within")
	flags.Int64Var(&p.limits.PerSubject, "ingest-max-per-subject", 0, fmt.Sprintf("cap on the `messages` of one ingest subject (a new stream gets %d)", bus.DefaultPerSubject))
	flags.Var(&p.ingestBytes, "ingest-max-bytes", "cap on the ingest stream (a new one gets only the server's)")
	flags.Var(&p.eventBytes, "events-max-bytes", "cap on the event stream, which then drops its oldest events")
	flags.IntVar(&p.limits.Replicas, "stream-replicas", 0, "copies of each stream in a NATS cluster (a new stream gets 1)")
	flags.DurationVar(&p.startTimeout, "start-timeout", startTimeout, "how long to wait for a bus or warehouse that is not up yet")
	flags.StringVar(&p.logLevel, "log-level", "info", "debug, info, warn or error")
}

// prepare checks the flags.
func (p *process) prepare() error {
	var level slog.Level
	switch {
	case level.UnmarshalText([]byte(p.logLevel)) != nil:
		return usagef("--log-level takes debug, info, warn or error, not %q", p.logLevel)
	case p.memory < 64<<20:
		return usagef("--memory is %s, and must be at least 64 MiB", &p.memory)
	case p.limits.Replicas < 0 || p.limits.Replicas > 5:
		return usagef("--stream-replicas takes 1 to 5")
	case p.limits.PerSubject < 0:
		return usagef("--ingest-max-per-subject cannot be negative")
	}
	if err := p.checkDomain(); err != nil {
		return err
	}
	if err := p.http.Check(); err != nil {
		return usageError{err}
	}
	p.limits.Bytes, p.limits.EventBytes = int64(p.ingestBytes), int64(p.eventBytes)
	options := &slog.HandlerOptions{Level: level}
	p.log = slog.New(slog.NewTextHandler(os.Stderr, options))
	if p.json {
		p.log = slog.New(slog.NewJSONHandler(os.Stderr, options))
	}
	fault.LogPanicsTo(p.log)
	return nil
}

// patiently repeats a step of the start while its error may pass, and says so once.
func (p *process) patiently(ctx context.Context, step func() error) error {
	const sayAfter = 10 * time.Second
	for began, said := time.Now(), false; ; {
		err := step()
		if err == nil || fault.ClassOf(err) == fault.Permanent || time.Since(began) >= p.startTimeout {
			return err
		}
		// A wait that ends soon is told by its one error.
		if !said && p.startTimeout > sayAfter {
			warn("waiting: " + fault.Describe(err))
			said = true
		}
		if !notify.Sleep(ctx, 200*time.Millisecond) {
			return err
		}
	}
}

// running is a process whose services all take requests.
type running struct {
	bus     *bus.Bus
	store   store.Store
	httpURL string
}

// run calls beside once the services are ready. Its context ends with theirs.
func (p *process) run(ctx context.Context, name string, services []service.Service, beside func(context.Context, running) error) error {
	if os.Getenv("GOMEMLIMIT") == "" {
		// The limit leaves room for the program itself. Below it, memory is better used than collected.
		debug.SetMemoryLimit(int64(p.memory)*3/4 + p.extraMemory)
	}
	registry := prometheus.NewRegistry()
	registry.MustRegister(prometheus.NewCounterFunc(
		prometheus.CounterOpts{Name: "lakemill_panics_total", Help: "Panics that this process recovered from. Each is a bug."},
		func() float64 { return float64(fault.Panics()) }))
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	port, err := web.Start(p.http, p.log)
	if err != nil {
		return err
	}
	defer port.Stop()
	port.Routes.HandleFunc("GET /debug/pprof/profile", pprof.Profile)
	port.Routes.Handle("GET /debug/pprof/heap", pprof.Handler("heap"))
	port.Routes.Handle("GET /metrics", promhttp.HandlerFor(registry, promhttp.HandlerOpts{}))
	env, err := p.open(ctx, name)
	if ctx.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}
	defer p.conn.Close()
	defer env.Locks.Close()
	env.HTTP = service.HTTP{Routes: port.Routes, URL: port.URL, Guarded: p.http.Token != ""}

	// The services stop in the reverse of their order, so each finishes while those it needs still run.
	var ready sync.WaitGroup
	ready.Add(len(services))
	tasks, ending := errgroup.WithContext(ctx)
	turn := ending
	for _, s := range slices.Backward(services) {
		own, stopped := turn, make(chan struct{})
		next, done := context.WithCancel(context.WithoutCancel(ctx))
		turn = next
		env.Metrics, env.Ready = registry, sync.OnceFunc(ready.Done)
		env := env
		tasks.Go(func() error {
			defer close(stopped)
			defer env.Ready()
			if err := s.Start(own, version, env); own.Err() == nil || !errors.Is(err, context.Canceled) {
				return err
			}
			return nil
		})
		tasks.Go(func() error { <-stopped; <-own.Done(); done(); return nil })
	}
	tasks.Go(func() error {
		// A service that failed to start also counts as done, a moment before its error ends the rest.
		if ready.Wait(); !notify.Sleep(ending, 10*time.Millisecond) {
			return nil
		}
		port.SetCheck(func(ctx context.Context) error { return check(ctx, name, env) })
		defer port.SetCheck(nil)
		err := beside(ending, running{env.Bus, env.Store, port.URL})
		if ending.Err() != nil {
			return nil
		} else if err == nil {
			<-ending.Done()
		}
		return err
	})
	return tasks.Wait()
}

func (p *process) open(ctx context.Context, name string) (env service.Env, err error) {
	env = service.Env{Log: p.log, Scratch: filepath.Join(p.data, "scratch"), Memory: int64(p.memory)}
	if env.Store, env.Catalog, err = p.store(); err != nil {
		return env, err
	}
	if err := p.patiently(ctx, func() error {
		conn, err := p.connect(name)
		if err == nil {
			env.Bus, err = bus.NewInDomain(conn, p.domain, p.limits, p.log)
		}
		if err != nil {
			return err
		}
		return env.Bus.EnsureStreams(ctx)
	}); err != nil {
		return env, err
	}
	if err := p.patiently(ctx, func() error { return store.Prepare(ctx, env.Store) }); err != nil {
		return env, err
	}
	if outside, ok := env.Catalog.(catalog.External); ok {
		if err := p.patiently(ctx, func() error { return outside.Connect(ctx) }); err != nil {
			return env, err
		}
		env.Store = outside.Store()
	}
	env.Locks, err = lock.Open(ctx, env.Bus)
	return env, err
}

// check is the test behind /readyz. No service waits for its outcome, so a writer drains a full bus while it is not ready.
func check(ctx context.Context, name string, env service.Env) error {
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
