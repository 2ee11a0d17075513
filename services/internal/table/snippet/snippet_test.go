package snippet_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

var place = snippet.Place{Catalog: "http://127.0.0.1:8181", Endpoint: "http://127.0.0.1:9000", Region: "local"}

func snippetFor(t *testing.T, engine string, files partitionstats.Partition) snippet.Snippet {
	table := catalog.NewTable(nil, catalog.Identity{Name: "shop.orders"}, catalog.NewMetadata("s3://lake/shop/orders"))
	written, err := snippet.For(engine, place, table, partitionstats.Totals{"": &files})
	require.NoError(t, err)
	return written
}

func TestEveryEngineHasARecipeThatNamesTheTableAndItsStore(t *testing.T) {
	for _, engine := range snippet.Engines() {
		written := snippetFor(t, engine, partitionstats.Partition{Files: 1})
		assert.Contains(t, written.Text, "orders", engine)
		assert.Contains(t, written.Text, "127.0.0.1", engine)
		assert.Empty(t, written.Warnings, engine)
	}
}

func TestOnlyEnginesThatCannotReadTheFilesAreWarned(t *testing.T) {
	warned := func(files partitionstats.Partition) (engines []string) {
		for _, engine := range snippet.Engines() {
			for _, warning := range snippetFor(t, engine, files).Warnings {
				assert.Contains(t, warning, "lakemill optimize shop.orders")
				engines = append(engines, engine)
			}
		}
		return engines
	}
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg"}, warned(partitionstats.Partition{AvroFiles: 1}))
	assert.ElementsMatch(t, []string{"pyiceberg"}, warned(partitionstats.Partition{EqualityFiles: 1}))
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg", "clickhouse"}, warned(partitionstats.Partition{AvroFiles: 1, PositionFiles: 1}))
}
