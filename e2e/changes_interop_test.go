//go:build interop

package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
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

// trinoUpdatesAndMerges follows tables by `lakemill changes`, with one copy by --after and one by --snapshot.
func trinoUpdatesAndMerges(t *testing.T, j *job, trino trino) {
	for name, settings := range map[string][]string{
		"plain":    {landParquet},
		"copied":   {recordKey + "id"},
		"equality": {recordKey + "id", mergeOnRead},
		"position": {recordKey + "id", mergeOnRead, landParquet},
	} {
		table := "followed." + name
		set := []string{"config", "set"}
		for _, setting := range append(settings, optimistic, "lakemill.partition-by=land", "self-optimizing.enabled=false") {
			set = append(set, "table."+table+"."+setting)
		}
		j.run(set...)

		after := "0"
		var copied, byCommit tableCopy
		expect := func(want ...string) {
			t.Helper()
			var got []string
			for _, change := range ask[events.Change](j, "changes", table, "--after", after) {
				copied.apply(t, change)
				got = append(got, fmt.Sprintf("%s %s", strings.ReplaceAll(string(change.Op), "upsert", "insert"), change.Row))
				after = change.SnapshotID
			}
			require.ElementsMatch(t, want, got, table)
		}
		j.commit(table, `{"id":1,"land":"no","v":1}`, `{"id":2,"land":"no","v":1}`, `{"id":3,"v":1}`)
		expect(`insert {"id":1,"land":"no","v":1}`, `insert {"id":2,"land":"no","v":1}`, `insert {"id":3,"v":1}`)

		// The row 2 is written again as it was.
		trino.query("UPDATE " + table + " SET v = IF(id = 1, 2, v) WHERE land = 'no'")
		expect(`delete {"id":1,"land":"no","v":1}`, `insert {"id":1,"land":"no","v":2}`)

		trino.query("MERGE INTO " + table + ` t USING (VALUES 1, 3, 4) s (id) ON t.id = s.id
			WHEN MATCHED AND s.id = 1 THEN DELETE
			WHEN MATCHED THEN UPDATE SET land = 'se'
			WHEN NOT MATCHED THEN INSERT (id, land, v) VALUES (s.id, 'dk', 1)`)
		expect(`delete {"id":1,"land":"no","v":2}`, `delete {"id":3,"v":1}`,
			`insert {"id":3,"land":"se","v":1}`, `insert {"id":4,"land":"dk","v":1}`)

		j.commit(table, `{"id":3,"land":"fi","v":3}`)
		trino.query("ALTER TABLE " + table + " EXECUTE optimize")
		expect(`insert {"id":3,"land":"fi","v":3}`)

		for _, commit := range ask[events.Commit](j, "log", table) {
			for _, change := range ask[events.Change](j, "changes", table, "--snapshot", commit.SnapshotID) {
				byCommit.apply(t, change)
			}
		}
		require.ElementsMatch(t, copied.texts(), byCommit.texts(), table)
		requireRows(t, objects(t, copied.texts()...), trino.query("SELECT * FROM "+table), false)
	}
}

func TestInteropPyIcebergMayNotRewriteAFileThatHasEqualityDeletes(t *testing.T) {
	t.Parallel()
	j, _ := realJob(t)
	up := j.up(optimistic, mergeOnRead, "table.a.b."+recordKey+"id")
	j.commit("a.b", `{"id":1}`, `{"id":2}`, `{"id":3}`)
	j.run("optimize", "a.b")
	j.commit("a.b", `{"id":2,"n":1}`)
	py := pyicebergOn(j, up.httpURL())
	const deleting = "try:\n    table.delete('id = 1')\nexcept Exception as refusal:\n    print(refusal)"
	require.Contains(t, py(deleting), "try again after: lakemill optimize a.b")
	j.requireTable("a.b", `{"id":1}`, `{"id":2,"n":1}`, `{"id":3}`)

	j.run("optimize", "a.b")
	require.Empty(t, py(deleting))
	j.requireTable("a.b", `{"id":2,"n":1}`, `{"id":3}`)
}
