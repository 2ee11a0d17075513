// Package snippet writes the statements by which an engine queries a table, and knows what each cannot read.
package snippet

import (
	_ "embed"
	"fmt"
	"net/url"
	"strconv"
	"strings"
	"sync"
	"text/template"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/describe"
)

//go:embed engines.tmpl
var engines string

// Engines are those that there is a snippet for. To add one, name it here and define its template in engines.tmpl.
func Engines() []string {
	return []string{"trino", "duckdb", "spark", "clickhouse", "pyiceberg", "polars"}
}

// templates has one template for each engine. Addresses come from flags and from catalogs, so each language gets a
// function that quotes them in its own way.
var templates = sync.OnceValue(func() *template.Template {
	quote := func(pairs ...string) func(string) string {
		return func(text string) string { return "'" + strings.NewReplacer(pairs...).Replace(text) + "'" }
	}
	return template.Must(template.New("").Funcs(template.FuncMap{
		"sql":     quote("'", "''"),
		"escaped": quote(`\`, `\\`, "'", `\'`),
		"python":  strconv.Quote,
		"plain":   func(text string) string { return strings.Join(strings.Fields(text), "%20") },
	}).Parse(engines))
})

// Snippet is how one engine queries one table.
type Snippet struct {
	Engine string `json:"engine"`
	Text   string `json:"text"`
	// Warnings tell of what the engine cannot read, and of a view that is behind.
	Warnings []string `json:"warnings"`
}

// templateData is what engines.tmpl can use.
type templateData struct {
	Place
	// Namespace and Name are those of what is queried, and need no escapes. View is set if that is the table's view.
	Namespace, Name string
	View            bool
	// Path is the table's location, on the disk or from its bucket on.
	Path, Bucket string
	// Host, SSL and AWS describe the store's endpoint.
	Host     string
	SSL, AWS bool
}

// For writes the snippet for one of Engines. It queries the table's read-optimized view if the engine needs that.
func For(engine string, place Place, table *catalog.Table, description describe.Description) (Snippet, error) {
	endpoint, err := url.Parse(place.Endpoint)
	if err != nil {
		return Snippet{}, err
	}
	_, path, _ := strings.Cut(table.Location, "://")
	data := templateData{
		Place:     place,
		Namespace: table.Name.Namespace(),
		Name:      table.Name.Name(),
		Path:      path,
		Host:      endpoint.Host,
		SSL:       endpoint.Scheme == "https",
		AWS:       place.Endpoint == store.AWSEndpoint,
	}
	data.Bucket, _, _ = strings.Cut(path, "/")

	written := Snippet{Engine: engine, Warnings: []string{}}
	unreadable := unreadableFiles(engine, table, description.Totals)
	if view := description.View; needsView(engine, view, unreadable) && reachesView(engine, place) {
		data.Name = view.Name.Name()
		data.View = true
		written.Warnings = append(written.Warnings, viewWarnings(table, *view, unreadable)...)
	} else {
		for _, reason := range unreadable {
			written.Warnings = append(written.Warnings, fmt.Sprintf("%s; run `lakemill optimize %s` first", reason, table.Name))
		}
	}
	if engine == "spark" {
		written.Warnings = append(written.Warnings, sparkWarnings(table)...)
	}
	if engine == "trino" && place.Endpoint == "" {
		written.Warnings = append(written.Warnings, "the warehouse is a directory, which Trino must see under the same path")
	}

	var text strings.Builder
	err = templates().ExecuteTemplate(&text, engine, data)
	written.Text = strings.TrimSpace(text.String())
	return written, err
}

// needsView reports whether an engine is better off with a view, which may be nil. A table whose events land as Avro
// soon has such files again, also if it has none now.
func needsView(engine string, view *describe.View, unreadable []string) bool {
	return view != nil && !view.Hidden && (len(unreadable) > 0 || view.LandsAvro && readsNoAvro(engine))
}

// reachesView is false for ClickHouse on a directory. It finds a view only through a catalog, and that way only on S3.
func reachesView(engine string, place Place) bool {
	return engine != "clickhouse" || place.Endpoint != ""
}

// viewWarnings tells a user who is sent to the view that it does not have the table's rows, if that is so.
func viewWarnings(table *catalog.Table, view describe.View, unreadable []string) []string {
	if view.BehindSince == nil {
		return nil
	}
	state := "which is empty until the first conversion to Parquet"
	if view.SnapshotID != "" {
		state = "which lacks the changes since " + view.BehindSince.UTC().Format(time.RFC3339)
	}
	parts := append(unreadable, fmt.Sprintf("this reads the view %s, %s", view.Name, state),
		fmt.Sprintf("`lakemill optimize %s` moves it on, and with self-optimizing.rewrite-all-avro=true each plan does", table.Name))
	return []string{strings.Join(parts, "; ")}
}
