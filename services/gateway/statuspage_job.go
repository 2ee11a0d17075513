package gateway

import (
	"context"
	"net/http"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/digest"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// startingTime is for how long after the gateway's start a service that does not answer may just be starting too.
const startingTime = 10 * time.Second

// jobView is the report of `lakemill status`, and what the page needs beside it.
type jobView struct {
	*status.Report
	Rates map[events.Table]digest.Rate `json:"rates"`
	// Commands are those that the page offers to copy from what it says of each table.
	Commands map[events.Table][]string `json:"commands"`
	// PostgresCommands are the same for what it says of PostgreSQL sources.
	PostgresCommands []string `json:"postgresCommands,omitempty"`
	// FailingHooks are the tables with a post-commit hook that fails.
	FailingHooks []events.Table `json:"failingHooks"`
	// BusAnswers is false if Services and Missing say nothing, since not even this gateway was counted.
	BusAnswers bool `json:"busAnswers"`
	// Starting is set if the report is from the gateway's startingTime.
	Starting bool `json:"starting"`

	// Now is the gateway's clock, which may differ from the browser's. The report is AgeMillis older than that, and
	// something is wrong if it gets much older than UsualAgeMillis.
	Now            time.Time `json:"now"`
	AgeMillis      int64     `json:"ageMillis"`
	UsualAgeMillis int64     `json:"usualAgeMillis"`
	// Renewing is set if the next report is being made, so that it is worth asking again soon.
	Renewing bool `json:"renewing"`

	// URL is the gateway's, and Token is set if it asks for one.
	URL   string `json:"url"`
	Token bool   `json:"token"`
}

func (p *statusPage) showJob(_ http.ResponseWriter, r *http.Request) (any, error) {
	made := p.reports.get(r.Context())
	if made.err != nil {
		return nil, made.err
	}
	view := jobView{
		Report:         made.report,
		Rates:          map[events.Table]digest.Rate{},
		Commands:       map[events.Table][]string{},
		FailingHooks:   []events.Table{},
		BusAnswers:     hasBus(made.report),
		Starting:       made.began.Sub(p.started) < startingTime,
		Now:            time.Now(),
		AgeMillis:      time.Since(made.began).Milliseconds(),
		UsualAgeMillis: made.usualAge().Milliseconds(),
		Renewing:       made.hasExpired(),
		URL:            p.url,
		Token:          p.HTTP.Guarded,
	}
	for _, t := range made.report.Tables {
		view.Rates[t.Table] = t.Rate
		if commands := t.Commands(); len(commands) > 0 {
			view.Commands[t.Table] = commands
		}
		if t.HookFails {
			view.FailingHooks = append(view.FailingHooks, t.Table)
		}
	}
	for _, source := range made.report.Postgres {
		view.PostgresCommands = append(view.PostgresCommands, source.Commands()...)
	}
	return view, nil
}

// gatherReport makes do with the warehouse while the bus is away, as `lakemill status` does.
func (p *statusPage) gatherReport(ctx context.Context) (*status.Report, error) {
	tables := cachedCatalog{Reader: p.Catalog, g: p.gateway}
	if !p.Bus.Conn.IsConnected() {
		return status.Gather(ctx, nil, tables)
	}
	return status.Gather(ctx, p.Bus, tables)
}

// hasBus reports whether the bus answered for a report that a gateway made.
func hasBus(report *status.Report) bool { return report.Services[service.Gateway] > 0 }

// cachedCatalog loads from the versions that the gateway remembers.
type cachedCatalog struct {
	catalog.Reader
	g *gateway
}

func (c cachedCatalog) Load(ctx context.Context, name events.Table, _ *catalog.Table) (*catalog.Table, error) {
	return c.g.table(name).Load(ctx)
}
