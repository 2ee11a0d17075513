//go:build interop

package e2e

import (
	"context"
	"fmt"
	"net/http"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestInteropTrino(t *testing.T) {
	j, _ := realJob(t)
	j.env = append(j.env, "LAKEMILL_HTTP_TOKEN=s3cret", "CATALOG_TOKEN=s3cret")
	j.up("lakemill.commit.interval=250ms", "table.live.avro.hoodie.table.type=MERGE_ON_READ", "table.live.parquet."+optimistic, "table.shop.orders."+optimistic,
		"table.live.parquet.hoodie.write.lock.provider=nats", "table.live.parquet.lakemill.partition-by=group",
		"self-optimizing.min-plan-interval=10000", "table.live.avro.qbeast.preCommitHook.any=check", "table.live.avro.qbeast.preCommitHook.any.expr=addedRows >= 0")
	j.commit("a.single", numbered(0, 3)...)
	server := newTrino(j, "a.single")
	tests := map[string]func(*testing.T, *job, trino){
		"sql": trinoDeclaresAndDrops, "deletes": trinoDeletesDuringIngest, "keyed": trinoReadsKeyedTables, "changes": trinoUpdatesAndMerges,
	}
	for name, test := range tests {
		t.Run(name, func(t *testing.T) { server.t = t; test(t, j.with(t), server) })
	}
}

func trinoDeclaresAndDrops(t *testing.T, j *job, trino trino) {
	require.Len(t, trino.query(strings.TrimSuffix(lastLine(j.run("describe", "a.single", "--sql", "trino")), ";")), 3)
	require.Equal(t, []object{{"Table": "single"}}, trino.query("SHOW TABLES FROM a"))
	_, failure := trino.try("DELETE FROM a.single WHERE id = 1")
	require.Contains(t, failure, "hoodie.write.concurrency.mode")

	trino.query("CREATE SCHEMA shop")
	const create = `CREATE TABLE shop.orders (id integer NOT NULL, total decimal(9,2), placed timestamp(6) with time zone, n bigint, "zip code" varchar)
		WITH (partitioning = ARRAY['day(placed)', '"zip code"'])`
	trino.query(create)
	j.commit("shop.orders", `{"id":1,"total":9.5,"placed":"2026-03-01T10:00:00Z","n":1,"zip code":"0150"}`, `{"id":2,"total":"0.10","n":1.5}`, `{"total":1}`)
	require.Len(t, ask[object](j, "rejects", "list", "shop.orders"), 1)
	trino.query("INSERT INTO shop.orders (id, total, placed) VALUES (3, 3.33, TIMESTAMP '2026-03-01 11:00:00 UTC')")
	before := j.describe("shop.orders").SnapshotID
	trino.query("UPDATE shop.orders SET total = 1 WHERE id = 1")
	trino.query("ALTER TABLE shop.orders RENAME COLUMN total TO amount")
	j.commit("shop.orders", `{"id":4,"amount":4}`)
	amounts := func() string {
		return fmt.Sprint(trino.query("SELECT array_agg(amount ORDER BY id) a, count(DISTINCT placed) b FROM shop.orders"))
	}
	require.Equal(t, "[map[a:[1.00 0.10 3.33 4.00] b:2]]", amounts())
	j.run("optimize", "shop.orders", "--full")
	require.Equal(t, "[map[a:[1.00 0.10 3.33 4.00] b:2]]", amounts())
	require.Equal(t, []string{"day(placed)", "zip code"}, j.describe("shop.orders").PartitionBy)
	require.Len(t, trino.query(`SELECT id FROM shop.orders WHERE "zip code" = '0150'`), 1)
	trino.query("CALL system.rollback_to_snapshot('shop', 'orders', " + before + ")")
	j.commit("shop.orders", `{"id":5,"amount":5}`, `{"id":6,"amount":6}`)
	trino.query("ALTER TABLE shop.orders EXECUTE optimize")
	trino.query("ANALYZE shop.orders")
	require.Equal(t, "[map[a:[9.50 0.10 3.33 5.00 6.00] b:2]]", amounts())
	j.run("verify", "shop.orders")
	j.requireAnnounced("shop.orders")

	trino.query("DROP TABLE shop.orders")
	trino.query(create)
	j.commit("shop.orders", `{"id":0}`)
	require.NoError(t, checkIDs(trino.query("SELECT * FROM shop.orders"), 1))
	trino.query("CREATE TABLE shop.copy AS SELECT * FROM a.single")
	j.requireIDs("shop.copy", 3)
	trino.query("DROP SCHEMA shop CASCADE")
	require.NotContains(t, trino.query("SHOW SCHEMAS"), object{"Schema": "shop"})
}

func trinoDeletesDuringIngest(t *testing.T, j *job, trino trino) {
	for _, table := range []string{"live.avro", "live.parquet"} {
		p, deletedBelow := j.publishSteadily(table, 1), 0
		j.awaitCommits(table, 1)
		for deletes := 0; deletes < 3; {
			j.awaitCommits(table, 3)
			below, err := strconv.Atoi(fmt.Sprint(trino.query("SELECT max(id) m FROM " + table)[0]["m"]))
			require.NoError(t, err)
			// A delete that a rewrite overtakes fails whole, and its user runs it again.
			if _, failure := trino.try(fmt.Sprintf("DELETE FROM %s WHERE id %% 2 = 1 AND id < %d", table, below)); failure == "" {
				if deletes, deletedBelow = deletes+1, below; deletes == 2 {
					j.run("optimize", table)
				}
			} else {
				require.Contains(t, failure, "missing data files")
			}
		}
		j.awaitCommits(table, 3)
		sent := p.end()
		j.flush(table)
		var deleted []object
		for id := 1; id < deletedBelow; id += 2 {
			deleted = append(deleted, object{"id": id})
		}
		for range 2 {
			require.NoError(t, checkIDs(append(trino.query("SELECT id FROM "+table), deleted...), sent))
			require.NoError(t, checkIDs(append(ask[object](j, "scan", table), deleted...), sent))
			j.run("optimize", table)
		}
		require.Zero(t, j.describe(table).DeleteFiles)
		var copied tableCopy
		var inserts int
		for _, change := range ask[events.Change](j, "changes", table, "--after=0") {
			copied.apply(t, change)
			if change.Op == events.OpInsert {
				inserts++
			}
		}
		require.Equal(t, sent, inserts, "each event is given once")
		require.NoError(t, checkIDs(append(objects(t, copied.texts()...), deleted...), sent))
		outside := slices.DeleteFunc(j.requireAnnounced(table), func(c events.Commit) bool { return c.Origin != events.OriginOutside })
		require.Len(t, outside, 3)
		require.Equal(t, table == "live.avro", outside[0].CommitID != "", "the hooks ran")
	}
}

func trinoReadsKeyedTables(t *testing.T, j *job, trino trino) {
	py := newPyIceberg(j)
	for seed, shape := range modelShapes() {
		m := newModel(j, fmt.Sprint("keyed.t", seed), uint64(seed), shape)
		for step := range 12 {
			if m.send(); step == 6 && shape.laterSetting != "" {
				j.run("config", "set", "table."+m.table+"."+shape.laterSetting)
			}
			j.flush(m.table)
		}
		const rows = "SELECT k, id, tag, part, rev, v FROM "
		flat := func(rows []object) []object {
			for _, row := range rows {
				row["k"] = object{"id": row["k"].([]any)[0]}
			}
			return rows
		}
		m.require(flat(trino.query(rows + m.table)))
		switch {
		case !slices.Contains(shape.settings, mergeOnRead), slices.Contains(shape.settings, landParquet):
			m.require(py.scan(j, m.table, "").Rows)
		case shape.nestedKey, shape.laterSetting == landParquet:
			// The writer deletes by position, so a fold need never be due.
		default:
			// Only the deletes are folded, and then all is rewritten.
			j.run("config", "set", "table."+m.table+".self-optimizing.enabled=true", "table."+m.table+".self-optimizing.minor.trigger.file-count=2",
				"table."+m.table+".self-optimizing.fragment-ratio=1000000000", "table."+m.table+".self-optimizing.major.trigger.duplicate-ratio=1")
			eventually(t, "a fold", func() bool { return len(j.folds(m.table)) > 0 })
			m.require(flat(trino.query(rows + m.table)))
		}
		j.run("optimize", m.table)
		m.require(flat(trino.query(rows + m.table)))
		m.require(py.scan(j, m.table, "").Rows)
	}

	// The index learns of a row that an engine has deleted, so an older event is a new row.
	j.run("config", "set", "table.keyed.shared."+recordKey+"id", "table.keyed.shared."+ordering+"rev", "table.keyed.shared."+mergeOnRead)
	j.commit("keyed.shared", `{"id":1,"rev":5}`, `{"id":2,"rev":5}`)
	trino.query("DELETE FROM keyed.shared WHERE id = 1")
	trino.query("INSERT INTO keyed.shared VALUES (3, 5)")
	j.commit("keyed.shared", `{"id":1,"rev":1}`, `{"id":2,"rev":1}`, `{"id":3,"rev":6}`)
	requireRows(t, objects(t, `{"id":1,"rev":1}`, `{"id":2,"rev":5}`, `{"id":3,"rev":6}`), trino.query("SELECT * FROM keyed.shared"), false)
}

func TestInteropKeyedCases(t *testing.T) {
	j, _ := realJob(t)
	py := newPyIceberg(j)
	eachKeyedCase(t, j, func(t *testing.T, j *job, c inputCase, table, format string) {
		if format == "avro" {
			j.run("optimize", table)
		}
		requireRows(t, c.rows, py.scan(j, table, "").Rows, false)
	})
}

func TestInteropPyIcebergAndClickHouseByTheirRecipes(t *testing.T) {
	j, _ := realJob(t)
	url := j.up(optimistic).httpURL()
	j.commit("a.b", numbered(0, 3)...)
	statement := strings.NewReplacer("ACCESS_KEY", accessKey, "SECRET_KEY", secretKey, ";", "").Replace(j.run("describe", "a.b", "--sql", "clickhouse"))
	require.NoError(t, checkIDs(newClickHouse(j).run(j, statement).Rows, 3))

	// The store's address reaches PyIceberg only through the catalog.
	blind := j.with(t)
	blind.env = []string{"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + secretKey}
	py := newPyIceberg(blind)
	require.Contains(t, py.ask(t, object{"code": j.run("describe", "a.b", "--sql", "pyiceberg")}).Text, "event 2")
	run := func(code string) string {
		return strings.TrimSpace(py.ask(t, object{"code": fmt.Sprintf(`
import pyarrow as pa
from pyiceberg.catalog import load_catalog
catalog = load_catalog("lakemill", uri=%q)
assert catalog.properties["s3.endpoint"].startswith("http://127.0.0.1:") and catalog.properties["s3.region"]
table = catalog.load_table("a.b")
rows = pa.table({"id": [3, 4]})
`, url) + code}).Text)
	}
	require.Equal(t, "[('a',)] [('a', 'b')] True False", run(`print(catalog.list_namespaces(), catalog.list_tables("a"), catalog.table_exists("a.b"), catalog.table_exists("a.c"))`))
	run(`table.append(rows); table.delete("id = 0"); table.manage_snapshots().create_branch(table.current_snapshot().snapshot_id, "audit").commit()`)
	run(`table.append(pa.table({"id": [99]}), branch="audit")`)
	j.commit("a.b", `{"id":0}`)
	require.Equal(t, "[0, 1, 2, 3, 4]", run(`print(sorted(table.scan().to_arrow()["id"].to_pylist()))`))
	var branches []string
	for _, c := range j.requireAnnounced("a.b") {
		branches = append(branches, c.Branch)
	}
	require.Equal(t, []string{"", "", "", "audit", ""}, branches)

	run(`table.maintenance.expire_snapshots().by_id(table.snapshots()[0].snapshot_id).commit()`)
	require.Len(t, j.requireAnnounced("a.b"), 5)
	run(`
with catalog.create_table_transaction("a.staged", rows.schema) as change:
    change.append(pa.table({"id": [0]}))
catalog.create_table("a.plain", rows.schema).append(pa.table({"id": [0]}))`)
	for _, table := range []string{"a.staged", "a.plain"} {
		j.commit(table, `{"id":1}`)
		j.requireIDs(table, 2)
	}
	require.Equal(t, "[('a', 'b')]", run(`catalog.drop_table("a.staged"); catalog.purge_table("a.plain"); print(catalog.list_tables("a"))`))
}

// useSeaweedFS makes its Iceberg catalog the job's. It keeps the metadata, and names places in the job's store.
func (j *job) useSeaweedFS() {
	dir, s3, catalog := j.t.TempDir(), freePort(j.t), freePort(j.t)
	cmd := exec.Command(tool(j.t, "bin/weed"), "server", "-dir="+dir, "-ip=127.0.0.1", "-ip.bind=127.0.0.1", "-master.telemetry=false",
		"-master.volumeSizeLimitMB=16", "-filer", "-s3", "-s3.port="+s3, "-s3.port.iceberg="+catalog, "-s3.port.grpc="+freePort(j.t))
	for _, part := range []string{"master", "volume", "filer"} {
		cmd.Args = append(cmd.Args, "-"+part+".port="+freePort(j.t), "-"+part+".port.grpc="+freePort(j.t))
	}
	cmd.Dir, cmd.Env = dir, environment("ICEBERG_WAREHOUSE=s3://lake/theirs")
	spawn(j.t, cmd)
	eventually(j.t, "SeaweedFS", func() bool {
		response, err := http.Get("http://127.0.0.1:" + catalog + "/v1/config")
		return err == nil && response.Body.Close() == nil
	})
	api{t: j.t, url: "http://127.0.0.1:" + s3}.with("Content-Type", "application/x-amz-json-1.1").ok("PUT /buckets", `{"name":"warehouse"}`)
	// This version checks a commit's requirements and swaps the metadata in two steps, so requests take turns.
	var turn sync.Mutex
	forward := forwardTo(j.t, "http://127.0.0.1:"+catalog)
	j.useCatalog(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		turn.Lock()
		defer turn.Unlock()
		lasting, cancel := context.WithCancel(context.WithoutCancel(r.Context()))
		defer cancel()
		forward.ServeHTTP(w, r.WithContext(lasting))
	}))
	if !strings.HasPrefix(j.warehouse, "s3:") {
		j.fakeS3()
	}
}

func TestInteropCrashesWithSomeoneElsesCatalog(t *testing.T) { crashSuite(t, (*job).useSeaweedFS) }
