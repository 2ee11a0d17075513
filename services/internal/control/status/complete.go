package status

import (
	"context"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/complete"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/ingest/checkpoint"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// shownSettings asks config-resolver once for each table or namespace. It is safe for concurrent use.
type shownSettings struct {
	bus     *bus.Bus
	byScope sync.Map
}

// Table implements config.Tables.
func (s *shownSettings) Table(ctx context.Context, scope events.Table) (*settings.Table, error) {
	if known, isKnown := s.byScope.Load(scope); isKnown {
		return known.(*settings.Table), nil
	}
	shown, _, err := config.Shown(ctx, s.bus, scope)
	if err == nil {
		s.byScope.Store(scope, shown)
	}
	return shown, err
}

// readRouting must come before any table is read.
func (g *gatherer) readRouting(ctx context.Context) {
	if g.common == nil || g.catalog == nil {
		return
	}
	scopes := &config.Job{Common: g.common, Named: g.named, Namespaces: g.namespaces}
	g.routing = complete.ReadRouting(ctx, complete.Job{Bus: g.bus, Catalog: g.catalog, Scopes: scopes, Settings: g.shown})
}

// showComplete takes the time that a table's own streams are complete through. Without the settings nobody knows what
// those are, so then the time is not known.
func (g *gatherer) showComplete(t *Table, state commit.State, ofStreams time.Time) {
	if g.routing != nil {
		t.setComplete(checkpoint.Earlier(ofStreams, g.routing.Bound(t.Table, state).Through))
	}
}

// limitByPostgres is for a mirror, once postgres-source's report has been added to it.
func (t *Table) limitByPostgres() {
	if t.CompleteThrough == nil || t.Postgres == nil {
		t.CompleteThrough = nil
		return
	}
	t.setComplete(checkpoint.Earlier(*t.CompleteThrough, t.Postgres.CompleteThrough))
}

func (t *Table) setComplete(through time.Time) {
	t.CompleteThrough = nil
	if !through.IsZero() {
		t.CompleteThrough = &through
	}
}
