// Package gateway is the service that speaks HTTP: the Iceberg REST catalog, ingest by POST, the changes of tables, and
// the status page. All that it remembers is a cache, so any number of replicas can stand behind one address.
package gateway

import (
	"cmp"
	"context"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

// Options are the addresses that clients are told, where those differ from the gateway's own view.
type Options struct{ PublicURL, S3Endpoint string }

// New returns the gateway.
func New(options Options) service.Service {
	return service.Service{
		Name:        service.Gateway,
		Description: "Speaks HTTP: the Iceberg REST catalog, ingest by POST, and the status page.",
		Run:         func(ctx context.Context, env service.Env) error { return run(ctx, env, options) },
	}
}

const (
	// cachedTables is how many tables' newest metadata is kept.
	cachedTables = 128
	// shutdownGrace is how long the requests under way get to finish when the gateway stops.
	shutdownGrace = 20 * time.Second
)

type gateway struct {
	service.Env
	// url is the gateway's own, as clients reach it.
	url string
	// place is what engines are told about the catalog and the store.
	place  snippet.Place
	config *config.Follower
	// fileCatalog is the catalog that the REST routes serve. It is nil if the tables are in another's REST catalog.
	fileCatalog *file.Catalog
	tables      *lru.Cache[events.Table, *tableHandle]
	// ingestLane bounds the posts of events, and catalogLane all other requests.
	ingestLane  *lane
	catalogLane *lane
}

// tableHandle is what requests about one table share.
type tableHandle struct {
	*commit.Committer
	outbox *outbox.Outbox
	view   view.Loader
}

func run(ctx context.Context, env service.Env, options Options) error {
	g := newGateway(env, options)
	tellPlace := func(context.Context, string, struct{}) (snippet.Place, error) { return g.place, nil }
	if err := bus.Serve(env.Endpoints, bus.Endpoint{Name: "place", Subject: snippet.PlaceSubject}, tellPlace); err != nil {
		return err
	}
	g.routeCatalog()
	g.routePage()
	g.routeChanges()
	g.handleIn(g.ingestLane, web.IngestRoute, g.ingest)
	env.Ready()

	err := g.config.Run(ctx)

	// Commits under way get to finish, and later requests find no slot.
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), shutdownGrace)
	defer cancel()
	var shutting sync.WaitGroup
	shutting.Go(func() { g.ingestLane.shut(finishing) })
	g.catalogLane.shut(finishing)
	shutting.Wait()
	return err
}

func newGateway(env service.Env, options Options) *gateway {
	tables, _ := lru.New[events.Table, *tableHandle](cachedTables) // only a size below 1 is refused
	g := &gateway{
		Env:    env,
		url:    cmp.Or(strings.TrimRight(options.PublicURL, "/"), env.HTTP.URL),
		place:  snippet.PlaceOf(env.Catalog),
		config: config.NewFollower(env.Bus, env.Log),
		tables: tables,

		ingestLane:  newLane(ingestBodyBytes),
		catalogLane: newLane(catalogBodyBytes),
	}
	if fileCatalog, ok := env.Catalog.(file.Catalog); ok {
		// Engines reach the file catalog through this gateway.
		g.fileCatalog = &fileCatalog
		g.place.Catalog = g.url
		g.place.Token = env.HTTP.Guarded
	}
	if options.S3Endpoint != "" {
		g.place.Endpoint = options.S3Endpoint
	}
	return g
}

// table returns the cached handle of a table, or a new one. The table need not exist.
func (g *gateway) table(name events.Table) *tableHandle {
	if known, ok := g.tables.Get(name); ok {
		return known
	}
	t := &tableHandle{
		Committer: &commit.Committer{Store: g.Store, Catalog: g.Catalog, Table: name},
		outbox:    &outbox.Outbox{Bus: g.Bus},
	}
	g.tables.Add(name, t)
	return t
}
