package e2e

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"fmt"
	"math/big"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
	"github.com/nats-io/nats.go"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func (j *job) requireTable(table string, rows ...string) {
	j.t.Helper()
	requireRows(j.t, parseLines[object](j.t, strings.Join(rows, "\n")), read[object](j, "scan", table), false)
}

func (j *job) types(table string) string {
	var columns []string
	for _, column := range j.describe(table).Columns {
		columns = append(columns, column.Name+" "+column.Type)
	}
	return strings.Join(columns, ", ")
}

type reject struct {
	Reason  string
	Body    []byte
	Headers nats.Header
}

func TestCompressedAndAvroBodies(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h")
	send := func(encoding string, body []byte) {
		_, err := j.js.PublishMsg(j.ctx(), &nats.Msg{Subject: "lakemill.ingest.a.b", Data: body, Header: nats.Header{"content-encoding": {encoding}, "Trace": {"t1"}}})
		require.NoError(t, err)
	}
	var zipped, container bytes.Buffer
	zipper := gzip.NewWriter(&zipped)
	fmt.Fprint(zipper, "{\"n\":1}\nbroken\n{\"n\":2}")
	require.NoError(t, zipper.Close())
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	avro, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &container, CompressionName: "deflate", Schema: `{"type":"record","name":"r","fields":[{"name":"small","type":"int"},
		{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}},{"name":"day","type":"string"},{"name":"xs","type":{"type":"array","items":"float"}}]}`})
	require.NoError(t, err)
	require.NoError(t, avro.Append([]any{object{"small": 7, "price": big.NewRat(1999, 100), "day": "2026-03-01", "xs": []any{float32(1)}}}))

	send("gzip", zipped.Bytes())
	send("zstd", packer.EncodeAll([]byte(`{"n":3}`), nil))
	send("zstd", packer.EncodeAll(bytes.Repeat([]byte(" "), 64<<20+1), nil))
	send("gzip", []byte("not gzip"))
	send("br", []byte("{}"))
	send("identity", container.Bytes()[:container.Len()-5])
	j.commit("a.b", container.String())
	j.requireTable("a.b", `{"n":1}`, `{"n":2}`, `{"n":3}`, `{"small":7,"price":"19.99","day":"2026-03-01","xs":[1]}`)
	require.Equal(t, "n long, small int, price decimal(9,2), day string, xs list<float>", j.types("a.b"))
	rejects := ask[reject](j, "rejects", "list", "a.b")
	require.Len(t, rejects, 5)
	require.Equal(t, reject{rejects[0].Reason, []byte("broken"), nats.Header{"Trace": {"t1"}}}, rejects[0])
	for i, reason := range []string{"not JSON", "64 MiB", "cannot unpack", "gzip or zstd", "Avro container"} {
		require.Contains(t, rejects[i].Reason, reason)
	}
}

func TestRetype(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h", "lakemill.partition-by=p", "lakemill.write.format=avro")
	j.commit("a.b", `{"p":1,"o":{"zip":1234,"k":1},"at":1772359200000,"l":[{"v":1,"w":1}],"code":"7"}`)
	j.commit("a.b", `{"p":1,"o":{"zip":"N-0150"},"":1}`)
	j.commit("a.b", `{"p":2,"o":{"zip":"x"},"code":"seven"}`)
	j.commit("a.b", `{"p":2,"l":[{"v":"two"}]}`)
	require.Contains(t, j.awaitState("a.b", "ok").Notices[0], "lakemill retype a.b o.zip string")

	require.Contains(t, j.run("retype", "a.b", "o.zip", "string"), "2 values moved back")
	require.Empty(t, j.awaitState("a.b", "ok").Notices)
	require.Contains(t, j.run("retype", "a.b", "code", "int"), "1 value rescued")
	j.run("retype", "a.b", "l.v", "string")
	j.run("retype", "a.b", "at", "epoch-ms")
	j.run("retype", "a.b", "o", "map<string,string>")
	j.commit("a.b", `{"p":3,"o":{"new":"y"},"code":8}`)
	j.requireTable("a.b", `{"p":1,"o":{"zip":"1234","k":"1"},"at":"2026-03-01T10:00:00Z","l":[{"v":"1","w":1}],"code":7}`,
		`{"p":1,"o":{"zip":"N-0150"},"_rescued":{"":1}}`, `{"p":2,"o":{"zip":"x"},"_rescued":{"code":"seven"}}`, `{"p":2,"l":[{"v":"two"}]}`, `{"p":3,"o":{"new":"y"},"code":8}`)
	j.run("verify", "a.b")
	log := j.requireAnnounced("a.b")
	require.Equal(t, "overwrite", log[4].Operation)
	require.Empty(t, ask[object](j, "scan", "a.b", "--added", log[4].SnapshotID))

	j.fails(1, []string{"retype", "a.b", "p", "string"}, "partitions the table")
	j.fails(1, []string{"retype", "a.b", "nope", "string"}, "no column")
	j.fails(2, []string{"retype", "a.b", "code", "text"}, "timestamptz")
}

func TestRetypeDuringIngest(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(busySettings()...)
	p := j.publishSteadily("a.b", 2)
	j.awaitCommits("a.b", 3)
	j.run("retype", "a.b", "id", "string")
	j.awaitCommits("a.b", 2)
	sent := p.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	require.Contains(t, j.types("a.b"), "id string")
}

func TestRoutes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	for _, name := range []string{"ORDERS", "OTHER"} {
		_, err := j.js.CreateStream(j.ctx(), jetstream.StreamConfig{Name: name, Subjects: []string{strings.ToLower(name) + ".>"}})
		require.NoError(t, err)
	}
	j.sendTo("orders.eu.created", `{"id":"old"}`)
	j.sendTo("other.x", `{"id":0}`)
	between := time.Now()
	j.sendTo("other.x", `{"id":1}`)
	settings := []string{
		"lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{region}.{type} -> shop.orders_{type}", "lakemill.source.start=new", "lakemill.commit.interval=20ms",
		"table.shop.orders_created.lakemill.partition-by=region", "table.a.late.lakemill.source.stream=OTHER", "table.a.late.lakemill.source.start=" + between.Format(time.RFC3339Nano),
		"table.a.late.lakemill.source.columns=true", "table.a.late.lakemill.partition-by=day(_nats.time)",
	}
	up := j.up(settings...)
	j.flush("shop.orders_created")
	up.stop()

	// What comes while the writer is away is new too.
	j.sendTo("orders.eu.created", `{"id":1,"region":"mine"}`, `{}`)
	j.up(settings...)
	j.sendTo("orders.2026-03-01.Created", `{"id":2}`)
	j.flush("shop.orders_created")
	j.requireTable("shop.orders_created", `{"region":"eu","id":1,"region_1":"mine"}`, `{"region":"eu"}`, `{"region":"2026-03-01","id":2}`)
	require.Equal(t, 2, j.describe("shop.orders_created").Partitions)

	j.sendTo("orders.us.paid", `{"id":3}`)
	j.sendTo("orders.us."+strings.Repeat("x", 70), `{}`)
	eventually(t, "a table for the new subject", func() bool { return len(announced[events.Commit](j, events.KindCommit, "shop.orders_paid")) == 1 })
	require.Len(t, j.status().Unclaimed, 1)

	j.flush("a.late")
	rows := read[object](j, "scan", "a.late")
	require.Len(t, rows, 1)
	require.Subset(t, rows[0]["_nats"], object{"subject": "other.x", "sequence": json.Number("2")})
	require.Contains(t, j.types("a.late"), "_nats.time timestamptz")
	require.NotNil(t, j.describe("a.late").FileList[0].Partition["_nats_time_day"])
	j.fails(2, []string{"config", "set", "lakemill.source.route=orders.{a} -> t_{b}"}, "the subject has no {b}")
}

func TestPartitionsAsTheTableLives(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.commit.interval=1h", "lakemill.partition-by=day(ts)")
	j.commit("a.b", `{"id":0}`)
	j.commit("a.b", `{"id":1,"ts":"2026-03-01T10:00:00Z"}`)
	j.run("config", "set", "table.a.b.lakemill.partition-by=bucket(4, id), month(ts)")
	j.commit("a.b", `{"id":2,"ts":"2026-03-01T10:00:00Z"}`)
	j.requireIDs("a.b", 3)
	require.Equal(t, "2026-03", *j.describe("a.b").FileList[2].Partition["ts_month"])

	j.send("a.numbers", `{"ts":1772359200000}`)
	j.fails(1, []string{"flush", "a.numbers"}, "lakemill.column.ts=epoch-ms")
	j.run("config", "set", "table.a.numbers.lakemill.column.ts=epoch-ms")
	j.flush("a.numbers")
	j.requireTable("a.numbers", `{"ts":"2026-03-01T10:00:00Z"}`)
}

func TestRejectsAreReplayedOnceAndExpire(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	g := j.fakeS3()
	up := j.up("lakemill.commit.interval=1h", "lakemill.on-mismatch=reject", "lakemill.snapshot.max-count=2")
	j.commit("a.b", `{"id":0,"n":1}`, `{"id":1,"n":"x"}`, "not json")
	j.commit("a.b", `[{"id":2,"n":"y"},{"id":3}]`)
	require.Contains(t, j.run("rejects", "replay", "a.b"), "0 rows landed, 3 rejects refused again")
	require.Len(t, ask[reject](j, "rejects", "list", "a.b"), 3)

	// The writer dies just after the replay's commit, and the order reaches the next one.
	j.run("config", "set", "lakemill.on-mismatch=rescue", "lakemill.snapshot.max-count=200")
	g.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if pass(w); r.Method == http.MethodPut && strings.HasSuffix(r.URL.Path, ".metadata.json") {
			up.kill()
		}
	})
	replay := spawn(t, j.command("rejects", "replay", "a.b"))
	up.wait()
	g.set(nil)
	j.start("up")
	replay.wait()
	j.run("rejects", "replay", "a.b")
	j.requireIDs("a.b", 4)
	require.Equal(t, "not json", string(ask[reject](j, "rejects", "list", "a.b")[0].Body))
	require.Equal(t, 1, j.awaitState("a.b", "ok").Rejects)
	j.requireAnnounced("a.b")

	j.run("config", "set", "lakemill.rejects.keep=0")
	eventually(t, "the rejects to expire", func() bool { return len(ask[reject](j, "rejects", "list", "a.b")) == 0 })
}

func TestCSVInAndOut(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.run("publish", "a.clean", "--wait", j.file("clean.csv", "zip,price,note,n", "01234,2,=1+1,-3", "99999,1.5,,4"))
	j.run("publish", "a.excel", "--wait", j.file("excel.csv", "\xef\xbb\xbfSales in March;;;\r", " zip ;price;note;n\r", "01234;2;=1+1;-3\r", ";;;\r", "99999;1,5;;4\r"))
	for _, table := range []string{"a.clean", "a.excel"} {
		require.Equal(t, "zip string, price double, note string, n long", j.types(table))
		require.Equal(t, "zip,price,note,n\n01234,2,'=1+1,-3\n99999,1.5,,4\n", j.run("scan", table, "--format", "csv"))
	}
	j.fails(1, []string{"publish", "a.b", "--wait", j.file("broken.csv", "a,b", "1,2", "3,4,5", "6,7")}, "broken.csv:3:")
	j.requireTable("a.b", `{"a":1,"b":2}`, `{"a":6,"b":7}`)
	require.Len(t, ask[reject](j, "rejects", "list", "a.b"), 1)

	j.run("publish", "a.again", "--wait", strings.TrimPrefix(j.describe("a.clean").FileList[0].Path, "file://"))
	require.Equal(t, j.run("scan", "a.clean", "--json"), j.run("scan", "a.again", "--json"))
}

func TestPastTheLimitOfColumns(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	var scores []string
	for i := range 2001 {
		scores = append(scores, fmt.Sprintf(`"u%d":%[1]d`, i))
	}
	j.commit("a.b", `{"scores":{`+strings.Join(scores, ",")+`}}`, strings.Repeat(`{"a":`, 1001)+"1"+strings.Repeat("}", 1001))
	require.Contains(t, j.awaitState("a.b", "ok").Notices[0], "lakemill retype a.b scores 'map<string,json>'")
	require.Contains(t, ask[reject](j, "rejects", "list", "a.b")[0].Reason, "limit of 1000 levels")
}
