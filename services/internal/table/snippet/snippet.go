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

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

//go:embed engines.tmpl
var engines string

// Engines are those that there is a snippet for. To add one, name it here and define its template in engines.tmpl.
func Engines() []string { return []string{"trino", "duckdb", "spark", "clickhouse", "pyiceberg"} }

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
	// Warnings tell of files in the table that the engine cannot read.
	Warnings []string `json:"warnings"`
}

// templateData is what engines.tmpl can use.
type templateData struct {
	Place
	// Namespace and Name are the table's, and need no escapes.
	Namespace, Name string
	// Path is the table's location, on the disk or from its bucket on.
	Path string
	// Host, SSL and AWS describe the store's endpoint.
	Host     string
	SSL, AWS bool
}

// For writes the snippet for one of Engines. files are the statistics of the table's live files.
func For(engine string, place Place, table *catalog.Table, files partitionstats.Totals) (Snippet, error) {
	endpoint, err := url.Parse(place.Endpoint)
	if err != nil {
		return Snippet{}, err
	}
	_, path, _ := strings.Cut(table.Location, "://")

	var text strings.Builder
	err = templates().ExecuteTemplate(&text, engine, templateData{
		Place:     place,
		Namespace: table.Name.Namespace(),
		Name:      table.Name.Name(),
		Path:      path,
		Host:      endpoint.Host,
		SSL:       endpoint.Scheme == "https",
		AWS:       place.Endpoint == store.AWSEndpoint,
	})
	return Snippet{Engine: engine, Text: strings.TrimSpace(text.String()), Warnings: warnings(engine, place, table, files)}, err
}

// warnings says what an engine cannot read of a table. The list is never nil.
func warnings(engine string, place Place, table *catalog.Table, files partitionstats.Totals) []string {
	var avro, equality, positionsOnAvro int64
	for _, p := range files {
		avro += p.AvroFiles
		equality += p.EqualityFiles
		positionsOnAvro += min(p.AvroFiles, p.PositionFiles)
	}

	found := []string{}
	needsOptimize := func(format string, args ...any) {
		found = append(found, fmt.Sprintf(format, args...)+fmt.Sprintf("; run `lakemill optimize %s` first", table.Name))
	}
	if (engine == "pyiceberg" || engine == "duckdb") && avro > 0 {
		needsOptimize("%s reads no Avro data files, and the table has %d", engine, avro)
	}
	if engine == "pyiceberg" && equality > 0 {
		needsOptimize("pyiceberg reads no equality delete files, and the table has %d", equality)
	}
	if engine == "clickhouse" && positionsOnAvro > 0 {
		needsOptimize("clickhouse applies no position deletes to Avro files, and the table has both")
	}
	if engine == "clickhouse" && avro > 0 && hasNameThatAvroForbids(table) {
		needsOptimize("clickhouse does not find columns whose names Avro forbids, and the table has Avro files with such columns")
	}
	if engine == "trino" && place.Endpoint == "" {
		found = append(found, "the warehouse is a directory, which Trino must see under the same path")
	}
	return found
}

func hasNameThatAvroForbids(table *catalog.Table) bool {
	for path := range table.Columns().All() {
		if name := path.Last().Name; datafile.AvroName(name) != name {
			return true
		}
	}
	return false
}
