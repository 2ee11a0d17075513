package e2e

import (
	"bytes"
	"fmt"
	"net/http"
	"os"
	"testing"

	"github.com/bufbuild/protocompile"
	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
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
	body, err := codec.BinaryFromNative(nil, map[string]any(record))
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
