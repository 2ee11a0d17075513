package gateway

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/config"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/status"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page load only its own files, and keeps text from ever becoming markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

// routePage serves the status page. Its routes under /page/ are its own, and no part of the public contract.
func (g *gateway) routePage() {
	serve := func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Security-Policy", pagePolicy)
		w.Header().Set("Cache-Control", "no-cache")
		http.ServeFileFS(w, r, pageFiles, "page/"+cmp.Or(r.PathValue("file"), "index.html"))
	}
	g.HTTP.Routes.HandleFunc("GET /{$}", serve)
	g.HTTP.Routes.HandleFunc("GET /page/{file}", serve)
	g.handle("GET /page/data/job", g.showJob)
	g.handle("GET /page/data/tables/{table}", g.showTable)
}

// overview is the last report on the job. All who look share it, so that the page's cost does not grow
// with their number, and stays a small share of the time however many tables there are.
type overview struct {
	mu    sync.Mutex
	view  jobView
	until time.Time
}

type jobView struct {
	*status.Report
	Rates map[events.Table]status.Rate `json:"rates"`
	// URL is the gateway's, and Token is set if it asks for one.
	URL   string `json:"url"`
	Token bool   `json:"token"`
}

// cachedCatalog loads from the versions that the gateway remembers.
type cachedCatalog struct {
	catalog.Reader
	g *gateway
}

func (c cachedCatalog) Load(ctx context.Context, name events.Table, _ *catalog.Table) (*catalog.Table, error) {
	return c.g.table(name).Load(ctx)
}

func (g *gateway) showJob(_ http.ResponseWriter, r *http.Request) (any, error) {
	o := &g.overview
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Now().Before(o.until) {
		return o.view, nil
	}
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	report, err := status.Gather(ctx, g.Bus, cachedCatalog{g.Catalog, g})
	if err != nil {
		return nil, err
	}
	o.view = jobView{report, map[events.Table]status.Rate{}, g.url, g.HTTP.Guarded}
	for _, t := range report.Tables {
		o.view.Rates[t.Table] = t.Rate
	}
	o.until = time.Now().Add(min(4*time.Since(began), 30*time.Second))
	return o.view, nil
}

// tableView has what could be found out. Problems say why the rest could not.
type tableView struct {
	Description *describe.Description `json:"description"`
	Commits     []events.Commit       `json:"commits"`
	Rejects     []rejectView          `json:"rejects"`
	Settings    []settings.Line       `json:"settings"`
	Recipes     []snippet.Snippet     `json:"recipes"`
	Problems    []string              `json:"problems"`
}

type rejectView struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Reason   string    `json:"reason"`
	Body     string    `json:"body"`
}

func (g *gateway) showTable(_ http.ResponseWriter, r *http.Request) (any, error) {
	const most = 20
	name, err := events.ParseTable(r.PathValue("table"))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	ctx, view := r.Context(), &tableView{}
	failed := func(err error) bool {
		if err != nil {
			view.Problems = append(view.Problems, fault.Describe(err))
		}
		return err != nil
	}
	explanation, err := bus.Ask[config.Explanation](ctx, g.Bus, service.ConfigResolver, config.ExplainSubject, config.Query{Table: name})
	failed(err)
	view.Settings = explanation.Lines
	head, err := g.table(name).Load(ctx)
	if failed(err) || !head.Exists() {
		return view, nil
	}
	for _, snapshot := range slices.Backward(head.Snapshots[max(len(head.Snapshots)-most, 0):]) {
		view.Commits = append(view.Commits, outbox.Event(head, snapshot))
	}
	latest, err := rejects.Latest(ctx, head, most)
	failed(err)
	for _, each := range latest {
		view.Rejects = append(view.Rejects, rejectView{each.Sequence, each.Time, each.Reason, string(each.Body[:min(len(each.Body), 300)])})
	}
	description, err := describe.Table(ctx, head)
	if failed(err) {
		return view, nil
	}
	view.Description = &description
	for _, engine := range snippet.Engines() {
		if found, err := snippet.For(engine, g.place, head, description.Totals); !failed(err) {
			view.Recipes = append(view.Recipes, found)
		}
	}
	return view, nil
}
