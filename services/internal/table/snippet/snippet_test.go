package snippet_test

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/describe"
	"github.com/lakemill/lakemill/services/internal/table/snippet"
)

var place = snippet.Place{Catalog: "http://127.0.0.1:8181", Endpoint: "http://127.0.0.1:9000", Region: "local"}

func orders() *catalog.Table {
	return catalog.NewTable(nil, catalog.Identity{Name: "shop.orders"}, catalog.NewMetadata("s3://lake/shop/orders"))
}

func snippetFor(t *testing.T, engine string, files partitionstats.Partition) snippet.Snippet {
	return snippetOf(t, engine, orders(), describe.Description{Totals: partitionstats.Totals{"": &files}})
}

func snippetOf(t *testing.T, engine string, table *catalog.Table, description describe.Description) snippet.Snippet {
	written, err := snippet.For(engine, place, table, description)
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

func TestTrinoIsToldOfKeysOnlyForAStoreThatHasThem(t *testing.T) {
	assert.Contains(t, snippetOf(t, "trino", orders(), describe.Description{}).Text, "\n-- The store's keys")
	inFolder, err := snippet.For("trino", snippet.Place{Catalog: place.Catalog}, orders(), describe.Description{})
	require.NoError(t, err)
	assert.NotContains(t, inFolder.Text, "AWS_")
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
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg", "polars"}, warned(partitionstats.Partition{AvroFiles: 1}))
	assert.ElementsMatch(t, []string{"pyiceberg", "polars"}, warned(partitionstats.Partition{EqualityFiles: 1}))
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg", "polars", "clickhouse"},
		warned(partitionstats.Partition{AvroFiles: 1, PositionFiles: 1}))
}

func TestOnlyEnginesThatNeedTheViewAreSentToIt(t *testing.T) {
	sent := func(files partitionstats.Partition, view describe.View) (engines []string) {
		view.Name = "shop.orders_ro"
		for _, engine := range snippet.Engines() {
			written := snippetOf(t, engine, orders(), describe.Description{Totals: partitionstats.Totals{"": &files}, View: &view})
			if strings.Contains(written.Text, "orders_ro") {
				engines = append(engines, engine)
				assert.Equal(t, view.BehindSince != nil, len(written.Warnings) == 1, written.Warnings)
			}
		}
		return engines
	}
	behind := describe.View{SnapshotID: "1", BehindSince: new(time.Now())}
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg", "polars"}, sent(partitionstats.Partition{}, describe.View{LandsAvro: true}))
	assert.Empty(t, sent(partitionstats.Partition{}, behind), "the table has been switched to Parquet")
	assert.ElementsMatch(t, []string{"duckdb", "pyiceberg", "polars"}, sent(partitionstats.Partition{AvroFiles: 1}, behind))
	assert.Contains(t, sent(partitionstats.Partition{AvroFiles: 1, PositionFiles: 1}, behind), "clickhouse")
	assert.Empty(t, sent(partitionstats.Partition{AvroFiles: 1}, describe.View{Hidden: true}))
}

func TestSparkIsWarnedOfTimeColumnsAndOfItsOwnNames(t *testing.T) {
	root := committest.With(committest.With(committest.Columns(), 2, "_pos", schema.Long), 3, "shop", schema.Struct)
	root.Children[2] = committest.With(committest.With(root.Children[2], 4, "opens", schema.Time), 5, "_file", schema.String)
	table := orders()
	table.Schemas = []*catalog.Schema{catalog.NewSchema(schema.Stored{Root: root})}

	warnings := snippetOf(t, "spark", table, describe.Description{}).Warnings
	require.Len(t, warnings, 2, "only a name at the top is in the way")
	assert.Contains(t, warnings[0], `"_pos"`)
	assert.Contains(t, warnings[1], `"shop.opens"`)
	assert.Empty(t, snippetOf(t, "trino", table, describe.Description{}).Warnings)
}
