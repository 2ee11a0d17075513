package gateway

import (
	"cmp"
	"context"
	"embed"
	"net/http"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"
	"golang.org/x/sync/semaphore"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

//go:embed page
var pageFiles embed.FS

// pagePolicy lets the page load only its own files, and keeps text from ever becoming markup.
const pagePolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'"

const (
	// mostReads is how many readings of rows or rejects run at once.
	mostReads = 2
	// describedTables is how many tables' descriptions are kept.
	describedTables = 32
)

// statusPage serves the status page. Its routes under /page/ are its own, and no part of the public contract.
//
// An open page asks for the job, and for its table, again and again, so those answers are shared and kept. It asks for
// rows, rejects and an audit only when the user does, and those take turns.
type statusPage struct {
	*gateway
	started      time.Time
	reports      reportCache
	descriptions *lru.Cache[events.Table, *described]
	reads        *semaphore.Weighted
	audits       *semaphore.Weighted
}

func (g *gateway) routePage() {
	descriptions, _ := lru.New[events.Table, *described](describedTables) // only a size below 1 is refused
	p := &statusPage{
		gateway:      g,
		started:      time.Now(),
		descriptions: descriptions,
		reads:        semaphore.NewWeighted(mostReads),
		audits:       semaphore.NewWeighted(1),
	}
	p.reports.gather = p.gatherReport

	g.HTTP.Routes.HandleFunc("GET /{$}", servePageFile)
	g.HTTP.Routes.HandleFunc("GET /page/{file}", servePageFile)
	g.handle("GET /page/data/job", p.showJob)
	g.handle("GET /page/data/tables/{table}", p.showTable)
	g.handle("GET /page/data/tables/{table}/rows", p.inTurn(p.reads, showRows))
	g.handle("GET /page/data/tables/{table}/rejects", p.inTurn(p.reads, showRejects))
	g.handle("GET /page/data/tables/{table}/rejects/{position}", p.inTurn(p.reads, showReject))
	g.handle("GET /page/data/tables/{table}/audit", p.inTurn(p.audits, p.showAudit))
}

func servePageFile(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", pagePolicy)
	w.Header().Set("Cache-Control", "no-cache")
	http.ServeFileFS(w, r, pageFiles, "page/"+cmp.Or(r.PathValue("file"), "index.html"))
}

func tableInPath(r *http.Request) (events.Table, error) {
	name, err := events.ParseTable(r.PathValue("table"))
	if err != nil {
		return "", badRequest("%v", err)
	}
	return name, nil
}

// inTurn makes a handler that waits for its turn, and then reads the newest version of a table that exists.
func (p *statusPage) inTurn(turns *semaphore.Weighted, read func(*http.Request, *catalog.Table) (any, error)) handler {
	return func(_ http.ResponseWriter, r *http.Request) (any, error) {
		name, err := tableInPath(r)
		if err != nil {
			return nil, err
		}
		waiting, cancel := context.WithTimeout(r.Context(), longestWait)
		defer cancel()
		if err := turns.Acquire(waiting, 1); err != nil {
			return nil, errBusy
		}
		defer turns.Release(1)

		head, err := p.table(name).Load(r.Context())
		if err != nil {
			return nil, err
		}
		if !head.Exists() {
			return nil, refuse(http.StatusNotFound, "NoSuchTableException", "%s has no commit", name)
		}
		return read(r, head)
	}
}
