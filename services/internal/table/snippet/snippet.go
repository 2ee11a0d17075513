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

// Engines are those that there is a recipe for.
func Engines() []string { return []string{"trino", "duckdb", "spark", "clickhouse", "pyiceberg"} }

// Addresses come from flags and from catalogs, so each language gets them quoted in its own way.
var templates = sync.OnceValue(func() *template.Template {
	quote := func(pairs ...string) func(string) string {
		return func(text string) string { return "'" + strings.NewReplacer(pairs...).Replace(text) + "'" }
	}
	return template.Must(template.New("").Funcs(template.FuncMap{
		"sql": quote("'", "''"), "escaped": quote(`\`, `\\`, "'", `\'`), "python": strconv.Quote,
		"plain": func(text string) string { return strings.Join(strings.Fields(text), "%20") },
	}).Parse(engines))
})

// Snippet is how one engine queries one table.
type Snippet struct {
	Engine string `json:"engine"`
	Text   string `json:"text"`
	// Warnings tell of files in the table that the engine cannot read.
	Warnings []string `json:"warnings"`
}

// For writes the recipe of one of Engines. files are the table's live ones.
func For(engine string, place Place, table *catalog.Table, files partitionstats.Totals) (Snippet, error) {
	endpoint, err := url.Parse(place.Endpoint)
	if err != nil {
		return Snippet{}, err
	}
	_, path, _ := strings.Cut(table.Location, "://")
	var text strings.Builder
	err = templates().ExecuteTemplate(&text, engine, struct {
		Place
		// A table's name needs no escapes.
		Namespace, Name string
		// Path is the table's, on the disk or from its bucket on.
		Path, Host string
		SSL, AWS   bool
	}{place, table.Name.Namespace(), table.Name.Name(), path, endpoint.Host, endpoint.Scheme == "https", place.Endpoint == store.AWSEndpoint})
	return Snippet{engine, strings.TrimSpace(text.String()), warnings(engine, place, table, files)}, err
}

func warnings(engine string, place Place, table *catalog.Table, files partitionstats.Totals) []string {
	var avro, equality, positionsOnAvro int64
	for _, p := range files {
		avro, equality, positionsOnAvro = avro+p.AvroFiles, equality+p.EqualityFiles, positionsOnAvro+min(p.AvroFiles, p.PositionFiles)
	}
	escaped := false
	for path := range table.Columns().All() {
		escaped = escaped || datafile.AvroName(path.Last().Name) != path.Last().Name
	}
	found := []string{}
	warn := func(holds bool, format string, args ...any) {
		if holds {
			found = append(found, fmt.Sprintf(format, args...)+fmt.Sprintf("; run `lakemill optimize %s` first", table.Name))
		}
	}
	warn(avro > 0 && (engine == "pyiceberg" || engine == "duckdb"), "%s reads no Avro data files, and the table has %d", engine, avro)
	warn(equality > 0 && engine == "pyiceberg", "pyiceberg reads no equality delete files, and the table has %d", equality)
	warn(positionsOnAvro > 0 && engine == "clickhouse", "clickhouse applies no position deletes to Avro files, and the table has both")
	warn(avro > 0 && escaped && engine == "clickhouse", "clickhouse does not find columns whose names Avro forbids, and the table has Avro files with such columns")
	if place.Endpoint == "" && engine == "trino" {
		found = append(found, "the warehouse is a directory, which Trino must see under the same path")
	}
	return found
}
