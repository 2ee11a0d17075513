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
	"github.com/lakemill/lakemill/services/internal/control/digest"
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

// overviewCache has the last report on the job. All viewers share it, so that the page's cost does not grow with their
// number. It is kept four times as long as it took to make, so that the cost stays small however many tables there are.
type overviewCache struct {
	mu    sync.Mutex
	view  jobView
	until time.Time
}

// jobView is the data of the page's overview.
type jobView struct {
	*status.Report
	Rates map[events.Table]digest.Rate `json:"rates"`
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

	// Other viewers wait for this report, so it is finished even if its own client goes away.
	began := time.Now()
	ctx, cancel := context.WithTimeout(context.WithoutCancel(r.Context()), time.Minute)
	defer cancel()
	report, err := status.Gather(ctx, g.Bus, cachedCatalog{g.Catalog, g})
	if err != nil {
		return nil, err
	}

	o.view = jobView{Report: report, Rates: map[events.Table]digest.Rate{}, URL: g.url, Token: g.HTTP.Guarded}
	for _, t := range report.Tables {
		o.view.Rates[t.Table] = t.Rate
	}
	o.until = time.Now().Add(min(4*time.Since(began), 30*time.Second))
	return o.view, nil
}

// tableView is the data of a table's page. It has what could be found out, and Problems say why the rest could not.
type tableView struct {
	Description *describe.Description `json:"description"`
	Commits     []events.Commit       `json:"commits"`
	Rejects     []rejectView          `json:"rejects"`
	Settings    []settings.Line       `json:"settings"`
	Snippets    []snippet.Snippet     `json:"recipes"`
	Problems    []string              `json:"problems"`
}

type rejectView struct {
	Sequence uint64    `json:"sequence"`
	Time     time.Time `json:"time"`
	Reason   string    `json:"reason"`
	Body     string    `json:"body"`
}

const (
	// shownItems is how many commits, and how many rejects, a table's page shows.
	shownItems = 20
	// shownBodyBytes is how much of a reject's body it shows.
	shownBodyBytes = 300
)

func (g *gateway) showTable(_ http.ResponseWriter, r *http.Request) (any, error) {
	name, err := events.ParseTable(r.PathValue("table"))
	if err != nil {
		return nil, badRequest("%v", err)
	}
	ctx := r.Context()
	view := &tableView{}

	explanation, err := bus.Ask[config.Explanation](ctx, g.Bus, service.ConfigResolver, config.ExplainSubject, config.Query{Table: name})
	view.addProblem(err)
	view.Settings = explanation.Lines

	head, err := g.table(name).Load(ctx)
	view.addProblem(err)
	if err != nil || !head.Exists() {
		return view, nil
	}
	view.addCommits(head)
	view.addRejects(ctx, head)
	view.addDescription(ctx, g.Catalog, head, g.place)
	return view, nil
}

// addProblem does nothing with a nil error.
func (v *tableView) addProblem(err error) {
	if err != nil {
		v.Problems = append(v.Problems, fault.Describe(err))
	}
}

func (v *tableView) addCommits(head *catalog.Table) {
	latest := head.Snapshots[max(len(head.Snapshots)-shownItems, 0):]
	for _, snapshot := range slices.Backward(latest) {
		v.Commits = append(v.Commits, outbox.Event(head, snapshot))
	}
}

func (v *tableView) addRejects(ctx context.Context, head *catalog.Table) {
	latest, err := rejects.Latest(ctx, head, shownItems, shownBodyBytes)
	v.addProblem(err)
	for _, reject := range latest {
		body := string(reject.Body)
		v.Rejects = append(v.Rejects, rejectView{Sequence: reject.Sequence, Time: reject.Time, Reason: reject.Reason, Body: body})
	}
}

// addDescription also adds each engine's snippet, whose warnings depend on the table's files.
func (v *tableView) addDescription(ctx context.Context, tables catalog.Reader, head *catalog.Table, place snippet.Place) {
	description, err := describe.Table(ctx, head)
	if err != nil {
		v.addProblem(err)
		return
	}
	v.addProblem(description.AddView(ctx, tables, head))
	v.Description = &description
	for _, engine := range snippet.Engines() {
		found, err := snippet.For(engine, place, head, description)
		if err != nil {
			v.addProblem(err)
			continue
		}
		v.Snippets = append(v.Snippets, found)
	}
}
