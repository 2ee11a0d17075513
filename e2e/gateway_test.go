package e2e

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

const oneColumn = `"schema":{"type":"struct","fields":[{"id":1,"name":"id","type":"long","required":false}]}`

func TestTheCatalogListsAndLoads(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	s3 := j.fakeS3()
	a := j.upWithAPI("lakemill.commit.interval=1h", "hoodie.table.services.enabled=false")
	config := a.do("GET /v1/config?warehouse=any", "").text
	require.Contains(t, config, `"s3.endpoint":"`+s3.url)
	require.Contains(t, config, `"s3.region":"us-east-1"`)
	require.NotContains(t, config, accessKey)

	for _, table := range []string{"a.t1", "a.t2", "a.t3", "b.t1"} {
		j.commit(table, numbered(0, 2)...)
	}
	a.ok("POST /v1/namespaces", `{"namespace":["empty"],"properties":{"owner":"shop","old":"1"}}`)
	pages := func(route, field string) (all []any) {
		for token := any(""); token != nil; {
			reply := a.ok(fmt.Sprintf("GET %s?pageSize=2&pageToken=%s", route, token), "")
			all, token = append(all, reply[field]), reply["next-page-token"]
		}
		return all
	}
	require.Equal(t, "[[[a] [b]] [[empty]]]", fmt.Sprint(pages("/v1/namespaces", "namespaces")))
	require.Equal(t, "[[map[name:t1 namespace:[a]] map[name:t2 namespace:[a]]] [map[name:t3 namespace:[a]]]]", fmt.Sprint(pages("/v1/namespaces/a/tables", "identifiers")))
	require.JSONEq(t, `{"identifiers":[],"next-page-token":null}`, a.do("GET /v1/namespaces/empty/tables", "").text)
	require.Empty(t, a.ok("GET /v1/namespaces?parent=a", "")["namespaces"])

	require.JSONEq(t, `{"updated":["owner"],"removed":["old"],"missing":["none"]}`,
		a.do("POST /v1/namespaces/empty/properties", `{"updates":{"owner":"web"},"removals":["old","none"]}`).text)
	require.Equal(t, object{"owner": "web", "location": "s3://lake/warehouse/empty"}, a.ok("GET /v1/namespaces/empty", "")["properties"])
	a.ok("DELETE /v1/namespaces/empty", "")
	for route, status := range map[string]int{"/a": 204, "/empty": 404, "/a/tables/t1": 204, "/a/tables/none": 404, "/_lakemill": 404} {
		require.Equal(t, status, a.do("HEAD /v1/namespaces"+route, "").status, route)
	}

	first := a.do("GET "+tableRoute("a.t1"), "")
	require.Contains(t, first.text, j.describe("a.t1").MetadataLocation)
	cached := a.with("If-None-Match", first.header.Get("ETag"))
	require.Equal(t, http.StatusNotModified, cached.do("GET "+tableRoute("a.t1"), "").status)
	require.Equal(t, http.StatusOK, cached.do("GET "+tableRoute("a.t1")+"?snapshots=refs", "").status)
	j.commit("a.t1", numbered(2, 3)...)
	require.Len(t, cached.metadata("a.t1")["snapshots"], 2)
	require.Len(t, a.ok("GET "+tableRoute("a.t1")+"?snapshots=refs", "")["metadata"].(object)["snapshots"], 1)

	a.refuses(404, "GET /v1/namespaces/none/tables", "", "NoSuchNamespaceException")
	a.refuses(404, "GET /v1/namespaces?parent=none", "", "NoSuchNamespaceException")
	a.refuses(404, "GET "+tableRoute("a.none"), "", "NoSuchTableException")
	a.refuses(404, "POST "+tableRoute("a.none"), updates(), "NoSuchTableException")
	a.refuses(404, "POST /v1/namespaces/none/tables", `{"name":"t",`+oneColumn+`}`, "NoSuchNamespaceException")
	a.refuses(409, "POST /v1/namespaces", `{"namespace":["a"]}`, "AlreadyExistsException")
	a.refuses(409, "POST /v1/namespaces/a/tables", `{"name":"t1",`+oneColumn+`}`, "AlreadyExistsException")
	a.refuses(409, "DELETE /v1/namespaces/a", "", "NamespaceNotEmptyException")
	a.refuses(422, "POST /v1/namespaces/a/properties", `{"updates":{"k":"v"},"removals":["k"]}`)
	a.refuses(400, "GET /v1/namespaces?pageSize=0", "", "pageSize")
	a.refuses(400, "POST /v1/namespaces", `{"namespace":`, "BadRequestException")
	a.refuses(406, "POST /v1/tables/rename", "{}", "UnsupportedOperationException")
}

func TestADeclaredTableKeepsItsShape(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI()
	a.ok("POST /v1/namespaces", `{"namespace":["a"]}`)
	a.ok("POST /v1/namespaces/a/tables", `{"name":"b","partition-spec":{"fields":[{"source-id":7,"name":"zip code","transform":"identity"}]},
		"schema":{"type":"struct","fields":[
		{"id":0,"name":"id","type":"int","required":true},{"id":5,"name":"n","type":"long","required":false},
		{"id":6,"name":"total","type":"decimal(9, 2)","required":false},{"id":7,"name":"zip code","type":"string","required":false},
		{"id":8,"name":"tags","required":false,"type":{"type":"list","element-id":9,"element":"string","element-required":true}},
		{"id":10,"name":"to","required":false,"type":{"type":"struct","fields":[{"id":11,"name":"city","type":"string","required":true}]}}]}}`)
	require.Zero(t, j.describe("a.b").Rows)
	j.run("verify", "a.b")
	j.run("optimize", "a.b")
	j.commit("a.b", `{"id":1,"n":2,"total":9.5,"zip code":1234,"more":1}`, `{"id":2,"n":2.5,"tags":["x",null]}`,
		`{"n":3}`, `{"id":"four"}`, `{"id":5,"to":{"street":"x"}}`)
	j.commit("a.b", `{"id":6,"more":1.5,"to":{"city":"Oslo"}}`)
	requireRows(t, parseLines[object](t, `{"id":1,"n":2,"total":"9.50","zip code":"1234","more":1}
{"id":2,"_rescued":"{\"n\":2.5,\"tags\":[\"x\",null]}"}
{"id":6,"more":1.5,"to":{"city":"Oslo"}}`), read[object](j, "scan", "a.b"), false)
	require.Equal(t, []string{
		`"id" is required, and the event has no value for it`, `"id" cannot take "four": the column is int, and required`,
		`"to.city" is required, and the event has no value for it`,
	}, j.rejectReasons("a.b"))
	j.run("optimize", "a.b", "--full")
	j.run("verify", "a.b")
	require.Equal(t, []string{"zip code"}, j.describe("a.b").PartitionBy)
	require.Equal(t, 2, j.describe("a.b").Partitions)

	j.run("config", "set", optimistic)
	a.ok("POST "+tableRoute("a.b"), a.alter("a.b", `"type":"int"`, `"type":"long"`))
	j.commit("a.b", `{"id":9007199254740993}`)
	require.Len(t, read[object](j, "scan", "a.b"), 4)
	j.run("verify", "a.b")
}

func TestOutsideChangesDuringIngest(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a, route := j.upWithAPI("lakemill.commit.interval=10ms"), "POST "+tableRoute("a.b")
	p := j.publishSteadily("a.b", 2)
	j.awaitCommits("a.b", 2)
	rename := a.alter("a.b", `"name":"text"`, `"name":"note"`)
	a.refuses(403, route, rename, "hoodie.write.concurrency.mode")
	j.run("config", "set", optimistic)
	a.ok(route, rename)
	j.awaitCommits("a.b", 2)
	a.ok(route, updates(`{"action":"add-spec","spec":{"fields":[{"source-id":2,"name":"group","transform":"identity"}]}}`, `{"action":"set-default-spec","spec-id":-1}`))
	j.awaitCommits("a.b", 3)

	a.refuses(400, route, updates(`{"action":"remove-properties","removals":["lakemill.state"]}`), "stream position")
	a.refuses(400, route, updates(`{"action":"set-properties","updates":{"lakemill.state":"{}"}}`), "stream position")
	a.refuses(400, route, a.alter("a.b", `"type":"string"`, `"type":"long"`), "retype")
	a.refuses(409, route, `{"requirements":[{"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":null}],"updates":[]}`, "CommitFailedException")
	sent := p.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	for _, row := range read[object](j, "scan", "a.b") {
		require.Equal(t, fmt.Sprint("event ", row["id"]), cmp.Or(row["note"], row["text"]))
	}
	require.Equal(t, []string{"group"}, j.describe("a.b").PartitionBy)
	j.requireAnnounced("a.b")
}

// A second lakemill stands in for an engine.
func TestOutsideCommitsRunTheHooksAndAreAnnounced(t *testing.T) {
	t.Parallel()
	engine := newJob(t)
	j := engine.useSecondLakemill()
	j.start("hook-runner")
	calls := j.serveHook("stamp", func(_ context.Context, r hook.Request) (map[string]string, error) {
		return map[string]string{"rows": fmt.Sprint(r.Actions[0].Rows)}, nil
	})
	j.run("config", "set", "qbeast.preCommitHook.h=stamp", "qbeast.postCommitHook.p=stamp2",
		"qbeast.preCommitHook.few=check", `qbeast.preCommitHook.few.expr=columns["id"].max < 100`)
	after := j.serveHook("stamp2", func(context.Context, hook.Request) (map[string]string, error) { return nil, nil })
	engine.up("hoodie.table.services.enabled=false")
	engine.commit("a.b", numbered(0, 3)...)
	c := j.requireAnnounced("a.b")[0]
	require.Equal(t, []any{events.OriginOutside, int64(3), "3"}, []any{c.Origin, c.AddedRows, c.CommitInfo.Tags["qbeast.preCommitHook.h.rows"]})
	require.Len(t, calls(), 1)
	require.Len(t, announced[events.FileAdded](j, events.KindFileAdded, "a.b"), 1)
	eventually(t, "the post-commit hook", func() bool { return len(after()) == 1 })

	engine.send("a.b", `{"id":100}`)
	engine.fails(1, []string{"flush", "a.b"}, "403", `hook "few" refused`)
	j.requireIDs("a.b", 3)
}

func TestARollbackKeepsThePositionAndItsFiles(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI(optimistic, "self-optimizing.enabled=false")
	j.commit("a.b", numbered(0, 2)...)
	j.commit("a.b", numbered(2, 4)...)
	before := j.describe("a.b").SnapshotID
	j.commit("a.b", `{"id":99}`)
	j.run("optimize", "a.b", "--full")
	a.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", before)))
	j.commit("a.b", numbered(4, 6)...)
	j.commit("a.b", numbered(6, 7)...)
	j.requireIDs("a.b", 7)

	// The rewrite removed files that the table has again.
	a.ok("POST "+tableRoute("a.b"), updates(`{"action":"remove-snapshots","snapshot-ids":[`+before+`]}`))
	j.run("config", "set", "snapshot.keep.duration=0", "lakemill.clean.grace=0")
	eventually(t, "cleaning", func() bool {
		done, _ := filepath.Glob(filepath.Join(j.warehouse, "_lakemill/log/a/b/*/cleaned.json"))
		return len(done) == 1 && len(a.metadata("a.b")["snapshots"].([]any)) == 1
	})
	j.run("verify", "a.b")
	j.requireIDs("a.b", 7)
	require.Len(t, j.requireAnnounced("a.b"), 7, "the rollback has an event too")
}

func TestADroppedTableStaysDropped(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	a := api{t: t, url: up.httpURL()}
	j.commit("a.b", `{"id":"old"}`, "not json")
	j.commit("a.kept", `{"id":"old"}`)
	a.ok("DELETE "+tableRoute("a.b")+"?purgeRequested=True", "")
	a.ok("DELETE "+tableRoute("a.kept"), "")
	require.Empty(t, slices.Concat(j.filesUnder("a/b/*"), j.filesUnder("_lakemill/rejects/a/b")))
	require.Len(t, j.filesUnder("a/kept/data"), 1)
	a.refuses(404, "DELETE "+tableRoute("a.b"), "", "NoSuchTableException")
	j.commit("a.kept", numbered(0, 2)...)
	j.requireIDs("a.kept", 2)

	// The old events are still on the stream.
	up.stop()
	a.url = j.up().httpURL()
	j.flush("a.b")
	require.Len(t, a.ok("GET /v1/namespaces/a/tables", "")["identifiers"], 1)
	require.Len(t, j.status().Tables, 1)
	a.ok("POST /v1/namespaces/a/tables", `{"name":"b",`+oneColumn+`}`)
	j.commit("a.b", numbered(0, 3)...)
	j.requireIDs("a.b", 3)
	require.Len(t, read[object](j, "log", "a.b"), 1)
}

func TestDropsDuringIngestRepeatNothing(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI(busySettings()...)
	p := j.publishSteadily("a.b", 1)
	for range 5 {
		j.awaitCommits("a.b", 3)
		a.ok("DELETE "+tableRoute("a.b")+"?purgeRequested=true", "")
	}
	j.awaitCommits("a.b", 3)
	sent := p.end()
	j.flush("a.b")
	j.run("verify", "a.b")
	// The table has an unbroken run of the last events.
	rows := read[object](j, "scan", "a.b")
	require.Less(t, len(rows), sent)
	require.NoError(t, checkIDs(append(parseLines[object](t, strings.Join(numbered(0, sent-len(rows)), "\n")), rows...), sent))
}

func TestRecipesWarnOfWhatAnEngineCannotRead(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI("lakemill.write.format=avro", "self-optimizing.enabled=false")
	j.commit("a.b-c", numbered(0, 2)...)
	for engine, warns := range map[string]bool{"trino": false, "duckdb": true, "spark": false, "clickhouse": false, "pyiceberg": true} {
		r := j.try("describe", "a.b-c", "--sql", engine)
		require.Equal(t, warns, strings.Contains(r.stderr, "reads no Avro"), engine)
		require.Contains(t, r.stdout, "b-c")
		require.True(t, engine == "clickhouse" || strings.Contains(r.stdout, a.url), r.stdout)
	}
	j.run("optimize", "a.b-c")
	require.Empty(t, j.try("describe", "a.b-c", "--sql", "PyIceberg").stderr)
	j.fails(2, []string{"describe", "a.b-c", "--sql", "oracle"}, "trino, duckdb")
}
