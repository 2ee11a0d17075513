// Package gateway is the service that speaks HTTP: the Iceberg REST catalog, ingest by POST, and the status page.
// All that it remembers is a cache, so any number of replicas can stand behind one address.
package gateway

import (
	"cmp"
	"context"
	"strings"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

// Options are the addresses that clients are told, where those differ from the gateway's own view.
type Options struct{ PublicURL, S3Endpoint string }

// New returns the gateway.
func New(options Options) service.Service {
	return service.Service{
		Name: service.Gateway, Description: "Speaks HTTP: the Iceberg REST catalog, ingest by POST, and the status page.",
		Run: func(ctx context.Context, env service.Env) error { return run(ctx, env, options) },
	}
}

// cachedTables is how many tables' newest metadata is kept.
const cachedTables = 128

type gateway struct {
	service.Env
	// url is the gateway's own, as clients reach it.
	url    string
	place  snippet.Place
	config *config.Follower
	// own is nil if the tables are in an outside catalog.
	own    *file.Catalog
	tables *lru.Cache[events.Table, *table]
	// slots bounds the requests under way. Holding them all shuts the gateway.
	slots    *semaphore.Weighted
	overview overview
}

// table is what requests about one table share.
type table struct {
	*commit.Committer
	announcer *outbox.Outbox
}

func run(ctx context.Context, env service.Env, options Options) error {
	g := &gateway{Env: env, config: config.NewFollower(env.Bus, env.Log), slots: semaphore.NewWeighted(mostRequests), place: snippet.PlaceOf(env.Catalog)}
	g.tables, _ = lru.New[events.Table, *table](cachedTables) // the size is valid
	g.url = cmp.Or(strings.TrimRight(options.PublicURL, "/"), env.HTTP.URL)
	if own, ok := env.Catalog.(file.Catalog); ok {
		g.own, g.place.Catalog, g.place.Token = &own, g.url, env.HTTP.Guarded
	}
	g.place.Endpoint = cmp.Or(options.S3Endpoint, g.place.Endpoint)
	if err := bus.Serve(env.Endpoints, bus.Endpoint{Name: "place", Subject: snippet.PlaceSubject}, func(context.Context, string, struct{}) (snippet.Place, error) {
		return g.place, nil
	}); err != nil {
		return err
	}
	g.routeCatalog()
	g.routePage()
	g.handle("POST /ingest/{table}", g.ingest)
	env.Ready()
	err := g.config.Run(ctx)
	// Commits under way get to finish, and later requests find no slot.
	finishing, cancel := context.WithTimeout(context.WithoutCancel(ctx), 20*time.Second)
	defer cancel()
	_ = g.slots.Acquire(finishing, mostRequests)
	return err
}

func (g *gateway) table(name events.Table) *table {
	if known, ok := g.tables.Get(name); ok {
		return known
	}
	t := &table{&commit.Committer{Store: g.Store, Catalog: g.Catalog, Table: name}, &outbox.Outbox{Bus: g.Bus}}
	g.tables.Add(name, t)
	return t
}
