package config

import (
	"context"
	"log/slog"
	"maps"
	"slices"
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
}

// Job is what does not belong to one table.
type Job struct {
	// Common are the settings of a table that has none of its own.
	Common *settings.Table
	// Named are the tables that the settings name.
	Named  []events.Table
	digest string
}

// Names reports whether a table has settings of its own.
func (j *Job) Names(table events.Table) bool { return slices.Contains(j.Named, table) }

// parse returns the job's common settings if the values are those, so that thousands of tables share one copy.
// The job may be nil.
func (j *Job) parse(values map[string]string) (*settings.Table, error) {
	if j != nil && maps.Equal(values, j.Common.Values) {
		return j.Common, nil
	}
	return settings.Parse(values)
}

// cached is a table's settings, which are current while their digest is the job's.
type cached struct {
	settings *settings.Table
	digest   string
}

// NewFollower returns a follower that knows nothing until it is Run.
func NewFollower(b *bus.Bus, log *slog.Logger) *Follower {
	return &Follower{bus: b, log: log, tables: map[events.Table]cached{}}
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
	f.job = &Job{Common: common, Named: effective.Tables, digest: effective.Digest}
	f.mu.Unlock()
	f.Changed.Raise()
	return nil
}

func (f *Follower) ask(ctx context.Context, table events.Table) (Effective, error) {
	ctx, cancel := context.WithTimeout(ctx, pollInterval)
	defer cancel()
	return bus.Ask[Effective](ctx, f.bus, service.ConfigResolver, GetSubject, Query{table})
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
		parsed, err = job.parse(effective.Values)
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	switch {
	case err != nil && known.settings == nil:
		return nil, fault.At("settings", err)
	case err != nil:
		// Nobody asks again unless told of a change, so the next answer for the job must count as one.
		if f.job != nil {
			f.job = &Job{Common: f.job.Common, Named: f.job.Named, digest: "outdated"}
		}
		return known.settings, nil
	}
	f.tables[table] = cached{parsed, effective.Digest}
	return parsed, nil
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
