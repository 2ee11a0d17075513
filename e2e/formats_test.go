package e2e

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"net/http"
	"os"
	"strings"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
	"github.com/twmb/franz-go/pkg/sr"
	"github.com/twmb/franz-go/pkg/sr/srfake"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/dynamicpb"
)

// protobufOf returns a function with which Google's library encodes the first message type of a .proto file, from text.
func protobufOf(t testing.TB, schema string) func(text string) string {
	source := &protocompile.SourceResolver{Accessor: protocompile.SourceAccessorFromMap(map[string]string{"main.proto": schema})}
	compiler := protocompile.Compiler{Resolver: protocompile.WithStandardImports(source)}
	files, err := compiler.Compile(t.Context(), "main.proto")
	require.NoError(t, err)
	return func(text string) string {
		m := dynamicpb.NewMessage(files[0].Messages().Get(0))
		require.NoError(t, prototext.Unmarshal([]byte(text), m))
		body, err := proto.Marshal(m)
		require.NoError(t, err)
		return string(body)
	}
}

func avroOf(t testing.TB, schema string, record object) string {
	codec, err := goavro.NewCodec(schema)
	require.NoError(t, err)
	body, err := codec.BinaryFromNative(nil, record)
	require.NoError(t, err)
	return string(body)
}

func (j *job) columnsOf(table string) (columns []string) {
	for _, c := range j.describe(table).Columns {
		columns = append(columns, fmt.Sprintf("%d %s %s", c.ID, c.Name, c.Type))
	}
	return columns
}

func TestProtobufLandsAndFollowsItsSchemaByFieldNumber(t *testing.T) {
	t.Parallel()
	const head = `syntax = "proto3"; package shop; import "google/protobuf/timestamp.proto"; `
	const first = head + `message Order { int32 id = 1; string buyer = 2; google.protobuf.Timestamp at = 3; } message Other {}`
	const second = head + `message Order { int32 id = 1; string customer = 2; google.protobuf.Timestamp at = 3; uint64 cents = 4; }`
	older, newer := protobufOf(t, first), protobufOf(t, second)
	for _, landing := range []string{"avro", "parquet"} {
		t.Run(landing, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			file := j.file("schemas/order.proto", first)
			const own = "table.shop.orders.lakemill."
			up := j.up("lakemill.write.format="+landing,
				own+"source.format=protobuf", own+"source.schema=schemas/order.proto", own+"source.message=shop.Order")
			j.commit("shop.orders", older(`buyer: "ana" at: {seconds: 60}`), newer(`id: 1 cents: 5`), "\x12\x05cut")
			require.Contains(t, j.rejectReasons("shop.orders")[0], "shop.Order: the field 2 at byte 0 is cut off")
			require.Regexp(t, `order\.proto@[0-9a-f]{12}\s`, j.run("config", "explain", "shop.orders"))

			// A process that has no file reads with the stored schema.
			up.stop()
			require.NoError(t, os.Remove(file))
			up = j.start("up")
			response, err := http.Post(up.httpURL()+"/ingest/shop.orders", "application/x-protobuf", bytes.NewBufferString(older(`id: 2`)))
			require.NoError(t, err)
			require.NoError(t, response.Body.Close())
			require.Less(t, response.StatusCode, 300)
			j.flush("shop.orders")

			changed := j.run("config", "set", own+"source.schema="+j.file("order.proto", second))
			require.Regexp(t, `order\.proto@[0-9a-f]{12} -> order\.proto@[0-9a-f]{12}\n`, changed)
			j.commit("shop.orders", newer(`id: 3 customer: "bo" cents: 18446744073709551615`))
			require.Equal(t, []string{"1 id int", "2 customer string", "3 at timestamptz", "4 _rescued string", "5 cents decimal(20,0)"},
				j.columnsOf("shop.orders"))
			want := objects(t,
				`{"id":0,"customer":"ana","at":"1970-01-01T00:01:00Z"}`,
				`{"id":1,"customer":"","_rescued":"{\"#4\":\"IAU=\"}"}`,
				`{"id":2,"customer":""}`,
				`{"id":3,"customer":"bo","cents":18446744073709551615}`)
			require.ElementsMatch(t, want, sparse(read[object](j, "scan", "shop.orders")))
			j.run("optimize", "shop.orders", "--full")
			require.ElementsMatch(t, want, sparse(read[object](j, "scan", "shop.orders")))
			require.Contains(t, j.run("audit", "shop.orders"), "0 missing")
		})
	}
}

func TestAKeyAndAPartitionGrowFrom32BitsTo64(t *testing.T) {
	t.Parallel()
	const first = `syntax = "proto3"; message M { int32 id = 1; int32 shop = 2; string state = 3; }`
	second := strings.ReplaceAll(first, "int32", "int64")
	m := protobufOf(t, second)
	for _, tableType := range []string{"COPY_ON_WRITE", "MERGE_ON_READ"} {
		t.Run(tableType, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.up(recordKey+"id", "hoodie.table.type="+tableType, "lakemill.partition-by=shop, bucket(2, id)",
				"lakemill.source.format=protobuf", "lakemill.source.schema="+j.file("m.proto", first))
			j.commit("a.b", m(`id: 1 shop: -1 state: "old"`), m(`id: 2 shop: 2 state: "old"`), m(`id: 3 shop: 2 state: "old"`))
			j.commit("a.b", m(`id: 2 shop: 2 state: "newer"`))
			j.run("config", "set", "lakemill.source.schema="+j.file("m.proto", second))
			j.commit("a.b", m(`id: 1 shop: -1 state: "new"`), m(`id: 4294967297 shop: 4294967298 state: "new"`))
			j.commit("a.b", m(`id: 3 shop: 2 state: "new"`))

			require.Equal(t, []string{"1 id long", "2 shop long", "3 state string"}, j.columnsOf("a.b"))
			want := objects(t, `{"id":1,"shop":-1,"state":"new"}`, `{"id":2,"shop":2,"state":"newer"}`,
				`{"id":3,"shop":2,"state":"new"}`, `{"id":4294967297,"shop":4294967298,"state":"new"}`)
			require.ElementsMatch(t, want, read[object](j, "scan", "a.b"))
			j.run("optimize", "a.b", "--full")
			require.ElementsMatch(t, want, read[object](j, "scan", "a.b"))
			j.run("verify", "a.b")
		})
	}
}

func TestARetypedColumnStillFollowsItsField(t *testing.T) {
	t.Parallel()
	const first = `syntax = "proto3"; message M { int32 net = 1; int32 gross = 2; }`
	const second = `syntax = "proto3"; message M { int32 gross = 1; int32 total = 2; }`
	j := newJob(t)
	j.up("lakemill.source.format=protobuf", "lakemill.source.schema="+j.file("m.proto", first))
	j.commit("a.b", protobufOf(t, first)("net: 1 gross: 2"))
	j.run("retype", "a.b", "gross", "double")
	j.run("config", "set", "lakemill.source.schema="+j.file("m.proto", second))
	j.commit("a.b", protobufOf(t, second)("gross: 1 total: 2"))
	requireRows(t, objects(t, `{"gross":1,"total":2}`, `{"gross":1,"total":2}`), read[object](j, "scan", "a.b"), false)
}

func TestAReplayReadsBareAvroWithTheSchemaThatIsSetByThen(t *testing.T) {
	t.Parallel()
	const wrong = `{"type":"record","name":"R","fields":[{"name":"id","type":"long"}]}`
	const right = `{"type":"record","name":"R","fields":[{"name":"id","type":"long"},
		{"name":"day","type":{"type":"int","logicalType":"date"}}]}`
	j := newJob(t)
	j.up("lakemill.source.format=avro", "lakemill.source.schema="+j.file("wrong.avsc", wrong))
	j.commit("a.b", avroOf(t, right, object{"id": 7, "day": 1}))
	require.Contains(t, j.rejectReasons("a.b")[0], "the record ends at byte 1 of 2")

	j.run("config", "set", "lakemill.source.schema="+j.file("right.avsc", right))
	j.run("rejects", "replay", "a.b")
	require.Equal(t, objects(t, `{"id":7,"day":"1970-01-02"}`), sparse(read[object](j, "scan", "a.b")))
}

func sparse(rows []object) []object {
	for _, row := range rows {
		for name, value := range row {
			if value == nil {
				delete(row, name)
			}
		}
	}
	return rows
}

// framed puts the frame of an Avro or a JSON body before it.
func framed(id byte, body string) string { return string([]byte{0, 0, 0, 0, id}) + body }

func TestARegistryThatIsAwayRejectsNothing(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"record","name":"R","fields":[{"name":"id","type":"long"}]}`
	registry := srfake.New(srfake.WithAuth("Basic " + base64.StdEncoding.EncodeToString([]byte("ana:private"))))
	t.Cleanup(registry.Close)
	registry.SeedSchema("a.b-value", 1, 7, sr.Schema{Schema: schema})
	registry.Intercept(func(w http.ResponseWriter, _ *http.Request) bool {
		w.WriteHeader(http.StatusServiceUnavailable)
		return true
	})

	j := newJob(t)
	config := j.config("table.a.b.lakemill.source.format=avro", "table.a.b.lakemill.source.framing=confluent", "lakemill.retry.timeout=1s")
	up := j.start("up", config)
	j.send("a.b", framed(7, avroOf(t, schema, object{"id": 0})), framed(8, "\x00"), framed(7, avroOf(t, schema, object{"id": 1})))
	require.Contains(t, j.awaitState("a.b", "failed").Hint, "--schema-registry")
	up.stop()

	j.env = []string{"LAKEMILL_SCHEMA_REGISTRY=" + strings.Replace(registry.URL(), "://", "://ana:private@", 1)}
	up = j.start("up", config, "--log-level=debug")
	eventually(t, "the table to fail for the registry", func() bool {
		return strings.Contains(j.awaitState("a.b", "failed").Error, "the schema 7 from the registry "+registry.URL()+": it answers 503")
	})
	shown := j.try("status").stdout + j.try("up", "--help").stdout
	j.commit("other.table", `{"id":0}`)

	registry.ClearInterceptors()
	j.awaitState("a.b", "ok")
	j.flush("a.b")
	j.requireIDs("a.b", 2)
	require.Len(t, j.rejectReasons("a.b"), 1)
	require.Contains(t, j.rejectReasons("a.b")[0], "the registry has none with the id 8")
	require.NotContains(t, shown+up.stderr.String(), "private")
	require.Empty(t, j.filesWith("private"))

	registry.SeedSchema("a.b-value", 2, 8, sr.Schema{Schema: strings.Replace(schema, "long", "int", 1)})
	require.Contains(t, j.run("rejects", "replay", "a.b"), "1 row landed")
}

func TestRoutedProtobufStaysMaskedUnderANewerSchema(t *testing.T) {
	t.Parallel()
	const first = `syntax = "proto3"; message Event { string kind = 1; uint32 id = 2; string card = 3; }`
	const second = `syntax = "proto3"; message Event { string kind = 1; uint32 id = 2; string payment = 3; string cvv = 4; }`
	event := protobufOf(t, second)
	j := newJob(t)
	const own = "table.in.events.lakemill."
	j.up("lakemill.write.format=avro", "table.shop.*.lakemill.transform.drop=card,cvv",
		own+"source.format=protobuf", own+"source.schema="+j.file("event.proto", first), own+"route-by='shop.' + event.kind")
	j.commit("in.events", event(`kind: "sale" id: 1 payment: "private" cvv: "private"`))
	j.run("config", "set", own+"source.schema="+j.file("event.proto", second))
	j.commit("in.events", event(`kind: "sale" id: 2 payment: "private" cvv: "private"`))

	require.ElementsMatch(t, objects(t, `{"kind":"sale","id":1,"_rescued":"{\"#4\":null}"}`, `{"kind":"sale","id":2}`),
		sparse(read[object](j, "scan", "shop.sale")))
	require.Empty(t, j.filesWith("private"))
}

func TestDebeziumInAvroKeepsATableUpToDate(t *testing.T) {
	t.Parallel()
	const schema = `{"type":"record","name":"Envelope","fields":[
		{"name":"before","type":["null",{"type":"record","name":"Value","fields":[{"name":"id","type":"int"},
			{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}}]}],"default":null},
		{"name":"after","type":["null","Value"],"default":null},{"name":"op","type":"string"}]}`
	change := func(op, side string, id, day int) string {
		return avroOf(t, schema, object{"op": op, side: goavro.Union("Value", object{"id": id, "day": day})})
	}
	j := newJob(t)
	j.up(recordKey+"id", "lakemill.source.envelope=debezium", "lakemill.source.format=avro",
		"lakemill.source.schema="+j.file("envelope.avsc", schema))
	j.commit("a.b", change("c", "after", 1, 0), change("c", "after", 2, 0))
	j.commit("a.b", change("u", "after", 1, 1), change("d", "before", 2, 0), "")
	require.Equal(t, objects(t, `{"id":1,"day":"1970-01-02"}`), read[object](j, "scan", "a.b"))
	require.Contains(t, j.run("audit", "a.b"), "0 missing")
}
