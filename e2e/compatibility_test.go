package e2e

import (
	"bytes"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// Each folder here is a warehouse that a release wrote. It is never changed afterwards.
const storedWarehouses = "../testdata/warehouses"

// bucket is an S3 store whose objects the test can reach.
type bucket struct {
	t testing.TB
	*s3mem.Backend
}

func (j *job) newBucket() bucket {
	b := bucket{j.t, s3mem.New()}
	require.NoError(j.t, b.CreateBucket("lake"))
	j.gateTo(gofakes3.New(b.Backend).Server())
	return b
}

func (b bucket) put(key string, data []byte) {
	_, err := b.PutObject("lake", "warehouse/"+key, map[string]string{"Last-Modified": time.Now().UTC().Format(http.TimeFormat)}, bytes.NewReader(data), int64(len(data)), nil)
	require.NoError(b.t, err)
}

func (b bucket) objects() map[string][]byte {
	listed, err := b.ListBucket("lake", nil, gofakes3.ListBucketPage{})
	require.NoError(b.t, err)
	all := map[string][]byte{}
	for _, entry := range listed.Contents {
		stored, err := b.GetObject("lake", entry.Key, nil)
		require.NoError(b.t, err)
		all[strings.TrimPrefix(entry.Key, "warehouse/")], err = io.ReadAll(stored.Contents)
		require.NoError(b.t, errors.Join(err, stored.Contents.Close()))
	}
	return all
}

func (b bucket) load(folder string) {
	require.NoError(b.t, fs.WalkDir(os.DirFS(folder), ".", func(key string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var data []byte
			data, err = os.ReadFile(filepath.Join(folder, key))
			b.put(key, data)
		}
		return err
	}))
}

// writeWarehouse leaves a little of everything that lakemill stores.
func writeWarehouse(j *job) {
	up := j.start("up")
	j.run("config", "set", "self-optimizing.enabled=false", "snapshot.keep.duration=36500d", "lakemill.delete.keep=36500d", "lakemill.rejects.keep=36500d",
		"table.a.avro.lakemill.write.format=avro", "table.a.parquet.lakemill.partition-by=group", "table.a.parquet.lakemill.snapshot.max-count=2",
		"table.a.parquet.qbeast.preCommitHook.h=check", "table.a.parquet.qbeast.preCommitHook.h.expr=true",
		"table.a.keyed."+mergeOnRead, "table.a.keyed."+recordKey+"id", "table.a.keyed."+ordering+"rev",
		"table.a.avro.lakemill.on-mismatch=reject", "table.a.vital.lakemill.on-mismatch=fail", "hoodie.streamer.table.vital.criticalTable=true")
	j.commit("a.avro", append(numbered(0, 3), `{"id":3,"group":"x"}`)...)
	for id := range 3 {
		j.commit("a.parquet", numbered(3*id, 3*id+1)...)
	}
	j.run("optimize", "a.parquet")
	j.commit("a.keyed", `{"id":1,"rev":5}`, `{"id":2,"rev":5}`)
	j.commit("a.keyed", `{"id":1,"rev":6}`, `{"id":2,"rev":7,"_hoodie_is_deleted":true}`)
	j.commit("a.dropped", "{}")
	j.commit("a.keyed", strings.Repeat("so long that its reject file is packed ", 500))
	a := api{t: j.t, url: up.httpURL()}
	a.ok("DELETE "+tableRoute("a.dropped")+"?purgeRequested=true", "")
	a.ok("POST /v1/namespaces", `{"namespace":["empty"],"properties":{"owner":"shop"}}`)
	j.misfit("a.vital")
	require.Equal(j.t, 3, up.wait())
}

func requireOpensWholeAndWritesOn(j *job) {
	t := j.t
	up := j.start("up")
	require.Contains(t, j.status().Reason, "a.vital")
	require.Len(t, read[object](j, "tables"), 3)
	j.requireIDs("a.avro", 3)
	j.requireTable("a.parquet", numbered(0, 1)[0], numbered(3, 4)[0], numbered(6, 7)[0])
	j.requireTable("a.keyed", `{"id":1,"rev":6}`)
	log := read[events.Commit](j, "log", "a.parquet")
	require.Len(t, log, 4)
	require.Equal(t, "true", log[0].CommitInfo.Tags["qbeast.preCommitHook.h.passed"])
	require.Len(t, read[object](j, "scan", "a.parquet", "--added", log[0].SnapshotID), 1)
	require.Len(t, j.rejectReasons("a.avro"), 1)
	require.Len(t, j.rejectReasons("a.keyed"), j.awaitState("a.keyed", "ok").Rejects)
	require.Contains(t, api{t: t, url: up.httpURL()}.do("GET /v1/namespaces/empty", "").text, `"owner":"shop"`)

	j.run("config", "set", "table.a.avro.lakemill.on-mismatch=rescue", "table.a.vital.lakemill.on-mismatch=rescue")
	j.run("resume")
	j.run("rejects", "replay", "a.avro")
	j.commit("a.avro", numbered(4, 5)...)
	j.commit("a.parquet", numbered(1, 2)...)
	j.commit("a.keyed", `{"id":1,"rev":5}`, `{"id":2,"rev":6}`, `{"id":3,"rev":1}`)
	requireSwitchesToPositionDeletes(j)
	j.commit("a.dropped", numbered(0, 1)...)
	require.Equal(t, 3, j.describe("a.avro").Formats["avro"].Files)
	for _, table := range []string{"a.avro", "a.parquet", "a.keyed", "a.dropped"} {
		j.run("verify", table)
		j.run("optimize", table, "--full")
	}
	for _, table := range []string{"a.avro", "a.parquet", "a.keyed"} {
		j.requireChangesGive(table)
	}
	j.requireIDs("a.avro", 5)
	j.requireIDs("a.dropped", 1)
	j.requireTable("a.keyed", `{"id":1,"rev":8}`, `{"id":3,"rev":1}`)
	require.Equal(t, [2]int{4, 2}, [2]int{j.describe("a.parquet").Rows, j.describe("a.parquet").Partitions})
}

// requireSwitchesToPositionDeletes updates a row that was stored as Avro, and waits for compaction to convert the rest.
func requireSwitchesToPositionDeletes(j *job) {
	j.run("config", "set", "table.a.keyed."+landParquet)
	j.commit("a.keyed", `{"id":1,"rev":8}`, `{"id":2,"rev":6}`)
	added := announced[events.FileAdded](j, events.KindFileAdded, "a.keyed")
	require.True(j.t, slices.ContainsFunc(added, func(file events.FileAdded) bool { return file.Content == "position-deletes" }))
	j.requireTable("a.keyed", `{"id":1,"rev":8}`, `{"id":3,"rev":1}`)

	j.run("config", "set", "table.a.keyed.self-optimizing.enabled=true", "table.a.keyed.self-optimizing.min-plan-interval=0")
	eventually(j.t, "the Avro files and equality deletes to go", func() bool {
		d := j.describe("a.keyed")
		return d.Formats["avro"].Files == 0 && d.DeleteFiles == 0
	})
}

// With KEEP_WAREHOUSE=NAME, what this version writes is added to the stored ones.
func TestWhatThisVersionWritesOpensWhole(t *testing.T) {
	t.Parallel()
	j, next := newJob(t), newJob(t)
	written, copied := j.newBucket(), next.newBucket()
	writeWarehouse(j)
	for key, data := range written.objects() {
		if copied.put(key, data); os.Getenv("KEEP_WAREHOUSE") != "" {
			path := filepath.Join(storedWarehouses, os.Getenv("KEEP_WAREHOUSE"), key)
			require.NoError(t, errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, data, 0o644)))
		}
	}
	requireOpensWholeAndWritesOn(next)
}

func TestWhatEachReleaseWroteOpensWhole(t *testing.T) {
	t.Parallel()
	folders, _ := filepath.Glob(storedWarehouses + "/*")
	require.NotEmpty(t, folders)
	for _, folder := range folders {
		t.Run(filepath.Base(folder), func(t *testing.T) {
			j := newJob(t)
			b := j.newBucket()
			b.load(folder)
			requireOpensWholeAndWritesOn(j)
			require.Contains(t, string(b.objects()["_lakemill/format.json"]), `"formatVersion":2`, "so that an earlier release refuses it")
		})
	}
}

func TestALaterWarehouseIsRefusedUntouched(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	b := j.newBucket()
	b.load(storedWarehouses + "/format-1")
	b.put("_lakemill/format.json", []byte(`{"formatVersion":99,"content":{}}`))
	before := b.objects()
	for _, args := range [][]string{{"up", "--http-port=0"}, {"table-writer"}, {"gateway", "--http-port=0"}, {"scan", "a.avro"}, {"tables"}} {
		j.fails(1, append(args, "--warehouse", j.warehouse), "format version 99", "upgrade lakemill")
	}
	require.Equal(t, before, b.objects())
}
