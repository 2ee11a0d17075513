package config

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/retry"
)

const (
	// pollInterval bounds the delay when a config event is missed.
	pollInterval = 2 * time.Second
	// retryInterval is the pause between requests while config-resolver is away.
	retryInterval = pollInterval / 20
)

// Follower gives a service its settings. They come only from config-resolver; while that is away,
// the last ones stay in force, and a table that never had any waits.
type Follower struct {
	bus *bus.Bus
	log *slog.Logger
	// Changed is raised when any table's settings may have changed.
	Changed notify.Broadcast

	// refreshing keeps an older answer from overwriting a newer one.
	refreshing sync.Mutex

	mu     sync.Mutex
	job    *Job
	tables map[events.Table]cached
	// shared has, for each namespace with settings, the last that one of its tables had from it.
	shared map[events.Table]*settings.Table
}

// Job is what does not belong to one table.
type Job struct {
	// Common are the settings of a table that has none of its own, and none from its namespace. Of gives any table's.
	Common *settings.Table
	// Named are the tables that the settings name, and Namespaces the scopes of the namespaces that they name.
	Named, Namespaces []events.Table
	digest            string
}

// Tables gives a table's or a namespace's settings, as a Follower does.
type Tables interface {
	Table(ctx context.Context, scope events.Table) (*settings.Table, error)
}

// Of returns a table's settings with few requests: none if they are the common ones, and one for all the tables that
// have only their namespace's. Unlike Follower.Table, it need not tell config-resolver that the table is in use.
func (j *Job) Of(ctx context.Context, from Tables, table events.Table) (*settings.Table, error) {
	scope := settings.ScopeOf(table, j.Named, j.Namespaces)
	if scope == "" {
		return j.Common, nil
	}
	return from.Table(ctx, scope)
}

// cached is a table's settings, which are current while their digest is the job's.
type cached struct {
	settings *settings.Table
	digest   string
}

// NewFollower returns a follower that knows nothing until it is Run.
func NewFollower(b *bus.Bus, log *slog.Logger) *Follower {
	return &Follower{bus: b, log: log, tables: map[events.Table]cached{}, shared: map[events.Table]*settings.Table{}}
}

// Run keeps the follower current until the context ends.
func (f *Follower) Run(ctx context.Context) error {
	heard := notify.NewSignal()
	var following sync.WaitGroup
	defer following.Wait()
	following.Go(func() {
		f.bus.Follow(ctx, bus.On(events.KindConfig, func(string, events.Config) { heard.Raise() }))
	})

	var failingSince time.Time
	warned := false
	for {
		err := f.Refresh(ctx)
		switch {
		case err == nil:
			failingSince = time.Time{}
			warned = false
		case failingSince.IsZero():
			failingSince = time.Now()
		case !warned && time.Since(failingSince) > pollInterval:
			f.log.Warn("tables keep their last settings, and those with none wait", "error", fault.Describe(err))
			warned = true
		}

		pause := pollInterval
		if err != nil {
			pause = retryInterval
		}
		select {
		case <-heard:
		case <-time.After(pause):
		case <-ctx.Done():
			return nil
		}
	}
}

// Refresh asks for the newest revision now.
func (f *Follower) Refresh(ctx context.Context) error {
	f.refreshing.Lock()
	defer f.refreshing.Unlock()
	effective, err := f.ask(ctx, "")
	if err != nil {
		return err
	}
	if known := f.Job(); known != nil && known.digest == effective.Digest {
		return nil
	}
	common, err := settings.Parse(effective.Values)
	if err != nil {
		return err
	}
	f.mu.Lock()
	f.job = &Job{Common: common, Named: effective.Tables, Namespaces: effective.Namespaces, digest: effective.Digest}
	f.mu.Unlock()
	f.Changed.Raise()
	return nil
}

func (f *Follower) ask(ctx context.Context, table events.Table) (Effective, error) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	return bus.Ask[Effective](ctx, f.bus, service.ConfigResolver, GetSubject, Query{Table: table})
}

// Job is nil until config-resolver has answered once.
func (f *Follower) Job() *Job {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.job
}

// AwaitJob is Job, but waits for config-resolver. It returns nil only when the context ends.
func (f *Follower) AwaitJob(ctx context.Context) *Job {
	for {
		changed := f.Changed.Next()
		if job := f.Job(); job != nil {
			return job
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return nil
		}
	}
}

// Table returns a table's settings. It fails only if the table has never had any.
func (f *Follower) Table(ctx context.Context, table events.Table) (*settings.Table, error) {
	f.mu.Lock()
	known, job := f.tables[table], f.job
	f.mu.Unlock()
	if job != nil && known.digest == job.digest {
		return known.settings, nil
	}
	effective, err := f.ask(ctx, table)
	var parsed *settings.Table
	if err == nil {
		parsed, err = f.parse(job, table, effective.Values)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err != nil && known.settings == nil:
		return nil, fault.At("settings", err)
	case err != nil:
		// Nobody asks again unless told of a change, so the next answer for the job must count as one.
		if f.job != nil {
			f.job = &Job{Common: f.job.Common, Named: f.job.Named, Namespaces: f.job.Namespaces, digest: "outdated"}
		}
		return known.settings, nil
	}
	f.tables[table] = cached{parsed, effective.Digest}
	return parsed, nil
}

// parse lets the tables that have the job's settings, or their namespace's, share one copy. There may be thousands, and
// each copy has its own compiled expressions. The job may be nil.
func (f *Follower) parse(job *Job, table events.Table, values map[string]string) (*settings.Table, error) {
	if job == nil {
		return settings.Parse(values)
	}
	if maps.Equal(values, job.Common.Values) {
		return job.Common, nil
	}
	scope := settings.ScopeOf(table, job.Named, job.Namespaces)
	f.mu.Lock()
	known := f.shared[scope]
	f.mu.Unlock()
	if known != nil && maps.Equal(values, known.Values) {
		return known, nil
	}
	parsed, err := settings.Parse(values)
	if err == nil && settings.IsNamespace(scope) {
		f.mu.Lock()
		f.shared[scope] = parsed
		f.mu.Unlock()
	}
	return parsed, err
}

// Await is Table, but waits for config-resolver. It fails only when the context ends.
func (f *Follower) Await(ctx context.Context, table events.Table) (*settings.Table, error) {
	var found *settings.Table
	err := retry.Policy{Pause: 20 * time.Millisecond, MaxPause: time.Second}.Do(ctx, func() (err error) {
		found, err = f.Table(ctx, table)
		return err
	})
	if err != nil {
		return nil, ctx.Err()
	}
	return found, nil
}

// AwaitChange returns once a table's settings differ from the given ones, or the context has ended.
func (f *Follower) AwaitChange(ctx context.Context, table events.Table, known *settings.Table) {
	for {
		changed := f.Changed.Next()
		if now, err := f.Table(ctx, table); err == nil && !now.Equal(known) {
			return
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return
		}
	}
}
