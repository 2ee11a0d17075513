package scan_test

import (
	"bytes"
	"math"
	"testing"
	"time"

	"github.com/apache/iceberg-go"
	"github.com/linkedin/goavro/v2"
	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// structOf parses the fields of a schema in Iceberg's JSON.
func structOf(t *testing.T, fields string) *schema.Field {
	var stored schema.Stored
	require.NoError(t, stored.UnmarshalJSON([]byte(`{"type":"struct","fields":[`+fields+`]}`)))
	return stored.Root
}

// tableOf makes a table with these columns and, unless it is empty, this name mapping.
func tableOf(t *testing.T, columns *schema.Field, mapping string) *committest.Table {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(0)
	table.Impose(committest.SetColumns(columns), func(next *catalog.Metadata) {
		if mapping != "" {
			next.Properties[schema.MappingProperty] = mapping
		}
	})
	return table
}

// imported stores a file of one row, which no snapshot needs to list for scan.File to read it.
func imported(t *testing.T, table *committest.Table, format datafile.Format, data []byte, values partition.Values) catalog.File {
	// One random UUID in 27 has only digits where the name of a file of lakemill's has its epoch and its id.
	key := catalog.Folder(committest.Name) + "data/51946237-7172-4911-b77c-2bc17738733d." + string(format)
	require.NoError(t, table.Store.Put(t.Context(), key, store.Bytes(data)))
	file, err := catalog.NewFile(table.Store.URL(key), format, table.Spec, values, datafile.Summary{Rows: 1, Bytes: int64(len(data))})
	require.NoError(t, err)
	return file
}

func parquetOf[Row any](t *testing.T, r Row) []byte {
	var data bytes.Buffer
	require.NoError(t, parquet.Write(&data, []Row{r}))
	return data.Bytes()
}

func avroOf(t *testing.T, fields string, record map[string]any) []byte {
	var data bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &data, Schema: `{"type":"record","name":"R","fields":[` + fields + `]}`})
	require.NoError(t, err)
	require.NoError(t, w.Append([]any{record}))
	return data.Bytes()
}

func rowOf(table *committest.Table, file catalog.File, root *schema.Field) (text string, err error) {
	err = scan.File(table.T.Context(), table.Newest(), file, root, func(r []byte) error {
		text = rowtest.JSON(root, r)
		return nil
	})
	return text, err
}

func requireRow(t *testing.T, want string, table *committest.Table, file catalog.File, root *schema.Field) {
	t.Helper()
	got, err := rowOf(table, file, root)
	require.NoError(t, err)
	require.JSONEq(t, want, got)
}

func TestAFileWithNoIDsIsReadByTheNameMapping(t *testing.T) {
	// Since the mapping was made, cost was renamed and its old name taken, and later was added.
	columns := structOf(t, `{"id":1,"name":"id","type":"long"},{"id":2,"name":"cost","type":"long"},{"id":3,"name":"name","type":"string"},
		{"id":4,"name":"lines","type":{"type":"list","element-id":5,"element":{"type":"struct","fields":[{"id":6,"name":"n","type":"long"}]}}},
		{"id":7,"name":"price","type":"string"},{"id":8,"name":"later","type":"timestamptz"},{"id":9,"name":"hidden","type":"long"}`)
	table := tableOf(t, columns, `[{"field-id":1,"names":["id"]},{"field-id":2,"names":["price","cost"]},{"field-id":3,"names":["name"]},
		{"field-id":4,"names":["lines"],"fields":[{"field-id":5,"names":["element"],"fields":[{"field-id":6,"names":["count","n"]}]}]},
		{"names":["hidden"]}]`)
	const want = `{"id":1,"cost":10,"name":"a","lines":[{"n":2}],"later":"1970-01-01T00:00:01.5Z"}`

	type line struct {
		Count int64 `parquet:"count"`
	}
	data := parquetOf(t, struct {
		Price  int32  `parquet:"price"`
		Name   string `parquet:"NAME"`
		ID     int64  `parquet:"id"`
		Lines  []line `parquet:"lines,list"`
		Later  int64  `parquet:"later,timestamp(millisecond)"`
		Hidden int64  `parquet:"hidden"`
		Extra  int64  `parquet:"extra"`
	}{10, "a", 1, []line{{2}}, 1500, 3, 4})
	requireRow(t, want, table, imported(t, table, datafile.Parquet, data, nil), columns)

	data = avroOf(t, `{"name":"price","type":"int"},{"name":"NAME","type":"string"},{"name":"id","type":"long"},
		{"name":"lines","type":{"type":"array","items":{"type":"record","name":"L","fields":[{"name":"count","type":"long"}]}}},
		{"name":"later","type":{"type":"long","logicalType":"timestamp-millis"}},{"name":"hidden","type":"long"}`,
		map[string]any{"price": 10, "NAME": "a", "id": 1, "lines": []any{map[string]any{"count": 2}}, "later": time.UnixMilli(1500), "hidden": 3})
	requireRow(t, want, table, imported(t, table, datafile.Avro, data, nil), columns)
}

func TestAFileWhoseColumnsAreUnknownIsNotReadAsNulls(t *testing.T) {
	for mapping, want := range map[string]string{
		``:                                   "a.b has no name mapping",
		`{`:                                  "is not valid",
		`[]`:                                 "none of their names",
		`[{"field-id":1,"names":["x","y"]}]`: `one column of "x" and "y"`,
	} {
		table := tableOf(t, committest.Columns(), mapping)
		for format, data := range map[datafile.Format][]byte{
			datafile.Parquet: parquetOf(t, struct {
				X int64 `parquet:"x"`
				Y int64 `parquet:"y"`
			}{}),
			datafile.Avro: avroOf(t, `{"name":"x","type":"long"},{"name":"y","type":"long"}`, map[string]any{"x": 1, "y": 2}),
		} {
			_, err := rowOf(table, imported(t, table, format, data, nil), committest.Columns())
			require.ErrorContains(t, err, want)
			require.NotContains(t, err.Error(), "damaged")
			require.Contains(t, fault.Hint(err), schema.MappingProperty)
			require.ErrorAs(t, err, new(*scan.DamageError), "compaction goes on without the file")
		}
		require.Equal(t, []int64{0}, table.IDs(), "the files with ids still read")
	}
}

func TestAnImportedValueMeansWhatItsFileSays(t *testing.T) {
	data := parquetOf(t, struct {
		Nanos    int64            `parquet:"nanos,timestamp(nanosecond)"`
		Julian   deprecated.Int96 `parquet:"julian"`
		Clock    int32            `parquet:"clock,time(millisecond)"`
		Unsigned uint32           `parquet:"unsigned"`
		Huge     uint64           `parquet:"huge"`
		Plain    int64            `parquet:"plain"`
		Cents    int64            `parquet:"cents,decimal(2:10)"`
		Several  []int64          `parquet:"several"`
	}{-1, deprecated.Int96{1000, 0, 2_440_589}, 1000, math.MaxUint32, math.MaxUint64, 5, 1205, []int64{1, 2}})
	for _, c := range []struct{ name, kind, want, refusal string }{
		{name: "nanos", kind: "timestamptz", want: `"1969-12-31T23:59:59.999999Z"`},
		{name: "julian", kind: "timestamptz", want: `"1970-01-02T00:00:00.000001Z"`},
		{name: "clock", kind: "time", want: `"00:00:01"`},
		{name: "unsigned", kind: "long", want: `4294967295`},
		{name: "plain", kind: "double", want: `5`},
		{name: "cents", kind: "decimal(12,2)", want: `"12.05"`},
		{name: "unsigned", kind: "int", refusal: "too large"},
		{name: "huge", kind: "long", refusal: "too large"},
		{name: "plain", kind: "timestamptz", refusal: "timestamptz in the table"},
		{name: "nanos", kind: "long", refusal: "long in the table"},
		{name: "cents", kind: "decimal(12,3)", refusal: "decimal(12,3) in the table"},
		{name: "several", kind: "long", refusal: "repeated"},
	} {
		columns := structOf(t, `{"id":2,"name":"`+c.name+`","type":"`+c.kind+`"}`)
		table := tableOf(t, columns, `[]`)
		file := imported(t, table, datafile.Parquet, data, nil)
		if c.refusal == "" {
			requireRow(t, `{"`+c.name+`":`+c.want+`}`, table, file, columns)
			continue
		}
		_, err := rowOf(table, file, columns)
		require.ErrorContains(t, err, c.refusal)
	}
}

func TestAMappedNameFollowsItsColumnThroughAWidening(t *testing.T) {
	whole := committest.With(committest.Columns(), 2, "price", schema.Long)
	fractional := committest.With(committest.Columns(), 3, "price", schema.Double)
	data := parquetOf(t, struct {
		Price int64 `parquet:"price"`
	}{10})
	for _, mapping := range []string{`[{"field-id":2,"names":["price"]}]`, `[{"field-id":3,"names":["price"]}]`, `[]`} {
		table := tableOf(t, whole, "")
		require.NoError(t, table.Finish(table.StageRewrite(fractional, committest.Row(1, 0.5))))
		table.Impose(func(next *catalog.Metadata) { next.Properties[schema.MappingProperty] = mapping })
		file := imported(t, table, datafile.Parquet, data, nil)
		requireRow(t, `{"price":10}`, table, file, fractional)
		requireRow(t, `{"price":10}`, table, file, whole)
	}
}

func TestAColumnThatAFileLacksHasTheValueOfItsPartition(t *testing.T) {
	columns := structOf(t, `{"id":2,"name":"day","type":"date"},{"id":1,"name":"id","type":"long"},{"id":5,"name":"n","type":"long"},
		{"id":3,"name":"from","type":{"type":"struct","fields":[{"id":4,"name":"city","type":"string"}]}},{"id":6,"name":"none","type":"long"}`)
	table := tableOf(t, columns, `[]`)
	table.Spec = partition.Spec{ID: 1, Fields: []partition.Field{
		{SourceID: 2, ID: 1000, Name: "day", Transform: "identity"}, {SourceID: 4, ID: 1001, Name: "city", Transform: "identity"},
		{SourceID: 5, ID: 1002, Name: "n_bucket", Transform: "bucket[4]"}, {SourceID: 6, ID: 1003, Name: "none", Transform: "identity"},
	}}
	table.Impose(func(next *catalog.Metadata) { next.Specs = append(next.Specs, table.Spec) })
	data := parquetOf(t, struct {
		ID int64 `parquet:"id"`
	}{1})
	file := imported(t, table, datafile.Parquet, data, partition.Values{1000: iceberg.Date(1), 1001: "Oslo", 1002: int32(3), 1003: nil})
	requireRow(t, `{"day":"1970-01-02","id":1,"from":{"city":"Oslo"}}`, table, file, columns)
	requireRow(t, `{"day":"1970-01-02"}`, table, file, columns.Select(columns.Find("day")))
}
