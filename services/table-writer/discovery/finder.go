// Package discovery finds the tables that a writer must supervise: in the warehouse, in the settings, on the ingest stream
// and by the routes. A table that would pass the job's limit is reported as failed, until a drop makes room for it.
package discovery

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/health"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/notify"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

const (
	// lookInterval is short, since most looks only ask for the streams' state, which is cheap.
	lookInterval = 100 * time.Millisecond
	// warehouseInterval is long, since a table with no messages needs only its announcements and maintenance.
	warehouseInterval = 20 * time.Minute
	// eventsInterval is how often to look for tables that others have made and announced.
	eventsInterval = time.Minute
	warehouseRetry = 5 * time.Second
	// warnInterval is the least time between two warnings of failed looks.
	warnInterval = time.Minute
	// restFactor makes slow work rare: it is followed by a rest so many times as long.
	restFactor = 20
)

// Tables is the replica's supervisors, to which a Finder gives the tables. supervisor.Pool documents the methods.
type Tables interface {
	Supervise(name events.Table, shard int)
	Wake(name events.Table)
	Reads(name events.Table, inputs []checkpoint.Input) bool
	RecheckInputs(name events.Table)
	Owns(name events.Table) bool
	NewReporter(name events.Table, shard int) *health.Reporter

	Admit(name events.Table) error
	Counted() (tables []events.Table, full bool)
	Discount(name events.Table)
	Vanished(name events.Table) bool
}

// Settings is what a Finder needs of a config.Follower.
type Settings interface {
	Job() *config.Job
	Table(ctx context.Context, name events.Table) (*settings.Table, error)
}

// Finder looks for tables again and again. Every replica runs one, and finds all tables, whoever has their leases.
type Finder struct {
	Bus      *bus.Bus
	Store    store.Store
	Catalog  catalog.Catalog
	Log      *slog.Logger
	Settings Settings
	Routes   *checkpoint.RouteWatches
	Tables   Tables
	// ReviewInterval is how often the tables past the limit are looked at again.
	ReviewInterval time.Duration

	// job is the settings that were last looked through, or nil.
	job *config.Job
	// ingest and routed say when to list the subjects of the ingest stream and of each stream that has routes.
	ingest listing
	routed map[string]*listing
	// ingestCounts has the messages on each ingest subject at the last listing, and is nil before the first.
	ingestCounts map[string]uint64
	// nextInWarehouse and nextByEvents are when to list the warehouse and the commit events again.
	nextInWarehouse time.Time
	nextByEvents    time.Time
	// announced are the tables that had a commit event at the last such listing.
	announced []events.Table
	refused   refusals
}

// Run looks for tables until the context ends.
func (f *Finder) Run(ctx context.Context) error {
	defer f.leave(ctx)
	var warnedAt time.Time
	notify.Every(ctx, lookInterval, func() {
		err := f.look(ctx)
		if err != nil && ctx.Err() == nil && time.Since(warnedAt) > warnInterval {
			f.Log.Warn("cannot look for new tables", "error", fault.Describe(err))
			warnedAt = time.Now()
		}
	})
	return nil
}

// look tries every place, even if an earlier one fails.
func (f *Finder) look(ctx context.Context) error {
	var errs []error
	steps := []func(context.Context) error{f.inWarehouse, f.byEvents, f.inSettings, f.onIngest, f.byRoutes, f.reviewRefused}
	for _, step := range steps {
		errs = append(errs, step(ctx))
	}
	return errors.Join(errs...)
}

// leave ends the reports of refused tables, and stores how far the routes were watched.
func (f *Finder) leave(ctx context.Context) {
	f.refused.stopAllReports()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
	defer cancel()
	for _, source := range f.routedSources() {
		_ = f.Routes.Of(source.Stream).Save(ctx, 0) // an older record can only make a gap look larger
	}
}

func (f *Finder) inWarehouse(ctx context.Context) error {
	if time.Now().Before(f.nextInWarehouse) {
		return nil
	}
	names, err := f.Catalog.Tables(ctx)
	for _, name := range names {
		f.Tables.Supervise(name, 0)
	}
	if err != nil {
		f.nextInWarehouse = time.Now().Add(warehouseRetry)
		return err
	}
	f.nextInWarehouse = time.Now().Add(warehouseInterval)
	return nil
}

// byEvents finds the tables that an engine has made through the gateway. An event may be of a table that was dropped
// since, so a name that is new there only brings the next listing of the warehouse forward.
func (f *Finder) byEvents(ctx context.Context) error {
	if time.Now().Before(f.nextByEvents) {
		return nil
	}
	f.nextByEvents = time.Now().Add(eventsInterval)
	names, err := outbox.Tables(ctx, f.Bus)
	if err != nil {
		return err
	}
	counted, _ := f.Tables.Counted()
	known := map[events.Table]bool{}
	for _, name := range slices.Concat(counted, f.announced) {
		known[name] = true
	}
	if slices.ContainsFunc(names, func(name events.Table) bool { return !known[name] }) {
		f.nextInWarehouse = time.Time{}
	}
	f.announced = names
	return nil
}

// inSettings finds the tables that have a stream of their own, whenever the settings have changed.
func (f *Finder) inSettings(ctx context.Context) error {
	job := f.Settings.Job()
	if job == f.job {
		return nil
	}
	for _, name := range job.Named {
		own, err := f.Settings.Table(ctx, name)
		if err != nil {
			return err
		}
		if own.SourceStream != "" && len(own.Routes) == 0 {
			f.Tables.Supervise(name, 0)
		}
	}
	f.job = job
	// The routes, or the number of shards, may have changed.
	f.listAgain()
	return nil
}

// listAgain makes the next look list the subjects of all streams.
func (f *Finder) listAgain() {
	f.ingest = listing{}
	f.routed = map[string]*listing{}
}

// start has a table that was found by its subjects supervised, with all its shards, unless it is past the job's limit.
func (f *Finder) start(ctx context.Context, name events.Table) error {
	if f.Tables.Admit(name) != nil {
		f.refused.add(name)
		return nil
	}
	f.Tables.Supervise(name, 0)

	job := f.Settings.Job()
	if job == nil {
		return nil
	}
	current, err := job.Of(ctx, f.Settings, name)
	if err != nil {
		return err
	}
	for shard := 1; shard < current.Shards; shard++ {
		f.Tables.Supervise(name, shard)
	}
	// With shards or routes, shard 0 lists its subjects one by one, so it may have a new one to take.
	if current.Shards > 1 || len(current.Routes) > 0 {
		f.Tables.RecheckInputs(name)
	}
	return nil
}
