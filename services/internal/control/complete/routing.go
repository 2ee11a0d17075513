package complete

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Routing is where the job's routed events stood at one moment. It stays true for any later state of the tables that
// get them.
//
// An event is first a message of its source table, then in a parcel, and then in its own table. Routing is read in that
// order, so an event that moves meanwhile is met at least once.
type Routing struct {
	sources []routingSource
	// parcels has those that were committed and not yet deleted, by the table that they are for.
	parcels map[events.Table][]storedParcel
	// err is why nothing is known.
	err error
}

// routingSource is a table with a route-by.
type routingSource struct {
	name     events.Table
	settings *settings.Table
	// bound is how far it has routed its own messages.
	bound Bound
	// until is set once the settings have changed. The source then counts with its former route-by up to this time.
	until time.Time
}

// formerSourceTime is how long a table is given to commit the batch that it had routed when its route-by changed.
const formerSourceTime = time.Minute

type storedParcel struct {
	parcel.Name
	source events.Table
}

// Job is what ReadRouting reads from.
type Job struct {
	Bus     *bus.Bus
	Catalog catalog.Reader
	// Scopes names the tables and namespaces that have settings, and Settings gives those.
	Scopes   *config.Job
	Settings config.Tables

	// earlier is the last reading, or nil.
	earlier *Routing
}

// ReadRouting finds the tables that route events, and what they have routed that has yet to land.
func ReadRouting(ctx context.Context, job Job) *Routing {
	sources, err := findSources(ctx, job)
	if err != nil {
		return &Routing{err: err}
	}

	sources = append(sources, job.earlier.formerSources(sources)...)

	const atOnce = 16
	var tasks errgroup.Group
	tasks.SetLimit(atOnce)
	for i, source := range sources {
		if source.name == "" {
			continue
		}
		tasks.Go(func() error {
			sources[i].bound = routedThrough(ctx, job, source)
			return nil
		})
	}
	_ = tasks.Wait() // no task fails

	parcels, err := listParcels(ctx, job.Catalog)
	return &Routing{sources: sources, parcels: parcels, err: err}
}

// formerSources returns those of an earlier reading, which may be nil, whose route-by has changed or gone a short while ago.
func (r *Routing) formerSources(current []routingSource) (former []routingSource) {
	if r == nil {
		return nil
	}
	routeBy := map[events.Table]string{}
	for _, source := range current {
		routeBy[source.name] = source.settings.Transforms.RouteBy.String()
	}
	for _, source := range r.sources {
		if source.name == "" || routeBy[source.name] == source.settings.Transforms.RouteBy.String() {
			continue
		}
		if source.until.IsZero() {
			source.until = time.Now().Add(formerSourceTime)
		}
		if time.Now().Before(source.until) {
			former = append(former, source)
		}
	}
	return former
}

func routedThrough(ctx context.Context, job Job, source routingSource) Bound {
	d, err := digest.Read(ctx, job.Catalog, source.name)
	var extent checkpoint.Extent
	if err == nil {
		locator := checkpoint.Locator{Bus: job.Bus, Files: job.Catalog.Files(), Table: source.name, Source: source.settings.Source()}
		extent, err = locator.CompleteThrough(ctx, d.State)
	}
	if err != nil {
		return Bound{Cause: fmt.Sprintf("%s may route events to it: %s", source.name, fault.Describe(err))}
	}
	if !extent.Waiting {
		return Bound{Through: extent.Through, Cause: fmt.Sprintf("%s may route events to it, and %s", source.name, unsettled)}
	}
	return Bound{Through: extent.Through, Cause: fmt.Sprintf("%s, which may route events to it, has messages waiting", source.name)}
}

// listParcels leaves out those of writes that have not committed. Their events are still messages of the source.
func listParcels(ctx context.Context, tables catalog.Reader) (map[events.Table][]storedParcel, error) {
	objects, err := tables.Files().List(ctx, commit.AllParcels)
	if err != nil {
		return nil, err
	}
	parcels := map[events.Table][]storedParcel{}
	chains := map[events.Table][]commit.Chain{}
	for _, object := range objects {
		name, isParcel := parcel.ParseKey(object.Key)
		if !isParcel || name.Since == 0 {
			continue
		}
		source := parcel.SourceOfKey(object.Key)
		if _, isRead := chains[source]; !isRead {
			chains[source] = nil
			// Of a source that cannot be read, every parcel counts.
			if d, err := digest.Read(ctx, tables, source); err == nil {
				chains[source] = append([]commit.Chain{}, d.State.Sent...)
			}
		}
		hasIt := func(chain commit.Chain) bool { return chain.ID == name.Chain && chain.Last >= name.Last }
		if chains[source] == nil || slices.ContainsFunc(chains[source], hasIt) {
			parcels[name.Table] = append(parcels[name.Table], storedParcel{Name: name, source: source})
		}
	}
	return parcels, nil
}

// HasParcels reports whether Bound needs a table's state.
func (r *Routing) HasParcels(table events.Table) bool { return len(r.parcels[table]) > 0 }

// Concerns reports whether routed events may hold a table back.
func (r *Routing) Concerns(table events.Table) bool {
	return r.err != nil || r.HasParcels(table) || slices.ContainsFunc(r.sources, func(s routingSource) bool { return s.feeds(table) })
}

// Bound is the time up to which a table in some state has all events that others route to it.
func (r *Routing) Bound(table events.Table, state commit.State) Bound {
	if r.err != nil {
		return Bound{Cause: "what other tables route to it is not known: " + fault.Describe(r.err)}
	}
	bound := none
	for _, source := range r.sources {
		if source.feeds(table) {
			bound = bound.and(source.bound)
		}
	}
	for _, p := range r.parcels[table] {
		if state.Received[p.Chain] < p.Last {
			cause := fmt.Sprintf("events that %s has routed to it wait for their commit", p.source)
			bound = bound.and(Bound{Through: checkpoint.JustBefore(time.Unix(0, p.Since)), Cause: cause})
		}
	}
	return bound
}

// feeds reports whether the source's route-by can name another table.
func (s routingSource) feeds(table events.Table) bool {
	canName := func(b expression.Beginning) bool {
		if table.Namespace() == events.DefaultNamespace && startsWith(table.Name(), b) {
			return true
		}
		return startsWith(string(table), b)
	}
	return table != s.name && slices.ContainsFunc(s.settings.Transforms.RouteBy.Beginnings(), canName)
}

func startsWith(name string, b expression.Beginning) bool {
	rest, found := strings.CutPrefix(name, strings.ToLower(b.Text))
	return found && (rest == "" || !b.Whole)
}
