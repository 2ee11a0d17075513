//go:build interop

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestInteropTheDownstreamExampleInNode(t *testing.T) {
	t.Parallel()
	runDownstreamExample(t, `"9007199254740993"`, "node", "../docs/examples/node/downstream.js")
}

func TestInteropTheCommandsOfTheChangesPage(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	url := j.up().httpURL()
	j.commit("shop.orders", `{"id":7,"total":0.5}`)
	commands := strings.ReplaceAll(strings.Join(codeBlocks(t, "../docs/changes.md"), ""), "http://127.0.0.1:8181", url)
	out := shell(t, j.dir, commands, "LAKEMILL_NATS="+j.url, "PATH="+filepath.Dir(binary)+":"+os.Getenv("PATH")).succeeds()
	require.Equal(t, 2, strings.Count(out, `{"op":"insert","row":{"id":8,"total":12.5},"snapshotId":"`), out)
	require.NotContains(t, out, `"id":7`)
	require.Len(t, readLines(t, filepath.Join(j.dir, "rows.jsonl")), 1)
}

func TestInteropTheChangesOfPyIcebergsCommits(t *testing.T) {
	t.Run("through the gateway", func(t *testing.T) {
		t.Parallel()
		j, _ := realJob(t)
		url := j.up(optimistic, landParquet, "hoodie.table.services.enabled=false").httpURL()
		followPyIceberg(j.follow(url), url)
	})
	t.Run("in SeaweedFS", func(t *testing.T) {
		t.Parallel()
		j, _ := realJob(t)
		j.useSeaweedFS()
		followPyIceberg(j.follow(j.up(optimistic, landParquet, "hoodie.table.services.enabled=false").httpURL()), j.catalog.url)
	})
}

func followPyIceberg(f *followers, catalogURL string) {
	py := pyicebergOn(f.job, catalogURL)
	f.commit("a.b", `{"id":1,"v":"a"}`, `{"id":2,"v":"a"}`, `{"id":3,"v":"a"}`, `{"id":3,"v":"a"}`)
	f.catchUp()

	// PyIceberg writes the file again without the row.
	py(`table.delete("id = 1")`)
	f.expect(`delete {"id":1,"v":"a"}`)
	added := f.run("scan", "a.b", "--json", "--added", f.after.snapshotID)
	require.Equal(f.t, `{"id":1,"v":"a","_hoodie_is_deleted":true}`+"\n", added)
	target := f.after.snapshotID

	py(`table.overwrite(pa.table({"id": [2], "v": ["b"]}), overwrite_filter="id = 2")`)
	f.expect(`delete {"id":2,"v":"a"}`, `insert {"id":2,"v":"b"}`)

	// In an outside catalog, no commit tells of the rollback yet.
	api{t: f.t, url: catalogURL}.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", target)))
	f.commit("a.b", `{"id":4}`)
	f.expect(`delete {"id":2,"v":"b"}`, `insert {"id":2,"v":"a"}`, `insert {"id":4}`)

	py(`table.update_schema().delete_column("v").commit(); table.append(pa.table({"id": [5]}))`)
	require.Len(f.t, f.catchUp(), 7)
}

func TestInteropAnUpsertReplacesAnEnginesRowOfItsKeyInAnotherPartition(t *testing.T) {
	for name, settings := range map[string][]string{
		"copy-on-write":    nil,
		"equality deletes": {mergeOnRead},
		"position deletes": {mergeOnRead, landParquet},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j, _ := realJob(t)
			keyed := []string{optimistic, "table.a.b.hoodie.datasource.write.recordkey.field=id", "table.a.b.lakemill.partition-by=land"}
			f := j.follow(j.up(append(keyed, settings...)...).httpURL())
			j.commit("a.b", `{"id":1,"land":"no"}`, `{"id":2,"land":"no"}`)
			f.catchUp()
			pyicebergOn(j, f.gateway.URL)(`table.append(pa.table({"id": [1, 2], "land": ["se", "se"]}))`)
			f.expect(`insert {"id":1,"land":"se"}`, `insert {"id":2,"land":"se"}`)
			j.commit("a.b", `{"id":1,"land":"dk"}`)
			f.expect(`upsert {"id":1,"land":"dk"}`)
			j.commit("a.b", `{"id":2,"_hoodie_is_deleted":true}`)
			f.expect(`delete {"id":2}`)
		})
	}
}
