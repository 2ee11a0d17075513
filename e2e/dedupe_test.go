package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestDuplicatesAreDroppedThroughKillsAndALostIndex(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	settings := []string{
		"table.a.*.lakemill.dedupe-by=id", "lakemill.commit.interval=30ms",
		"hoodie.table.type=MERGE_ON_READ", "self-optimizing.minor.trigger.file-count=4",
	}
	up := j.up(settings...)
	// Both publishers send the same ids, under message ids of their own.
	one := j.publishSteadily("a.b", 7, ".one")
	other := j.publishSteadily("a.b", 5, ".other")
	for kill := range 5 {
		j.awaitCommits("a.b", 3)
		time.Sleep(time.Duration(kill*kill) * time.Millisecond)
		up.kill()
		if kill == 2 {
			require.NoError(t, os.RemoveAll(filepath.Join(j.dir, "data")))
		}
		up = j.up(settings...)
	}
	sentByOne, sentByOther := one.end(), other.end()
	ids := max(sentByOne, sentByOther)
	j.flush("a.b")
	j.run("optimize", "a.b")
	j.commit("a.b", numbered(0, 10)...)
	j.requireIDs("a.b", ids)

	var rows, duplicates int64
	for _, c := range j.requireAnnounced("a.b") {
		rows += c.AddedRows
		duplicates += c.Duplicates
		require.Contains(t, []string{"append", "replace"}, c.Operation)
	}
	require.EqualValues(t, ids, rows)
	require.EqualValues(t, sentByOne+sentByOther+10, rows+duplicates)
	report := ask[object](j, "audit", "a.b")[0]
	require.Equal(t, fmt.Sprint(duplicates), fmt.Sprint(report["duplicates"]))
	require.Equal(t, "0", fmt.Sprint(report["missing"]))
	require.GreaterOrEqual(t, up.metric(`lakemill_duplicates_total{table="a.b"}`), 10.0)
}

func TestDuplicatesAreDroppedAcrossAWideningARetypeAndAReplay(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("table.a.b.lakemill.dedupe-by=id", "lakemill.commit.interval=1h")
	j.commit("a.b", `{"id":1,"n":1}`)
	j.commit("a.b", `{"id":1,"n":9}`, `{"id":2,"n":2.5}`, `{"id":"x","n":3}`, `{"id":"y","n":9}`)
	require.Len(t, j.rejectReasons("a.b"), 2)
	require.Contains(t, j.rejectReasons("a.b")[0], "part of the id in lakemill.dedupe-by")
	j.fails(1, []string{"retype", "a.b", "id", "double"}, "lakemill.dedupe-by")
	require.Contains(t, j.try("config", "set", "table.a.b.lakemill.dedupe-by=n").stderr, "no float or double")

	j.run("retype", "a.b", "id", "string")
	j.commit("a.b", `{"id":1,"n":9}`, `{"id":"2","n":9}`, `{"id":"y","n":4}`)
	require.Contains(t, j.run("rejects", "replay", "a.b"), "1 row landed, 0 rejects refused again, 1 duplicate dropped")

	var got []string
	for _, row := range read[object](j, "scan", "a.b") {
		got = append(got, fmt.Sprint(row["id"], "=", row["n"]))
	}
	require.ElementsMatch(t, []string{"1=1", "2=2.5", "x=3", "y=4"}, got)
	require.Contains(t, j.run("audit", "a.b"), "0 missing; 4 duplicates dropped")
}

func TestEachRoutedTableDropsItsOwnDuplicatesByAHashedID(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.env = []string{"LAKEMILL_HASH_KEY=" + hashKey}
	j.up("table.a.source.lakemill.route-by='a.' + event.kind", "lakemill.commit.interval=1h",
		"table.a.*.lakemill.dedupe-by=id", "table.a.*.lakemill.transform.hash=id")
	for round := range 2 {
		for _, kind := range []string{"x", "y", "source", "x"} {
			j.send("a.source", fmt.Sprintf(`{"id":"same","kind":%q,"round":%d}`, kind, round))
		}
		j.flush("a.source")
	}
	j.commit("a.source", `{"kind":"x"}`, `{"id":"marked","kind":"y","_hoodie_is_deleted":true}`)

	for table, count := range map[string]int{"a.x": 1, "a.y": 2, "a.source": 1} {
		rows := read[object](j, "scan", table)
		require.Len(t, rows, count, table)
		first := rows[slices.IndexFunc(rows, func(row object) bool { return row["id"] == hashOf("same") })]
		require.Equal(t, "0", fmt.Sprint(first["round"]), table)
	}
	require.Len(t, j.rejectReasons("a.x"), 1)
	require.Empty(t, j.rejectReasons("a.source"))
}

func TestRemovingDedupeByGivesTheDiskBack(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up("table.a.b.lakemill.dedupe-by=id")
	j.commit("a.b", numbered(0, 100)...)
	up.stop()
	indexFiles := func() []string {
		files, err := filepath.Glob(filepath.Join(j.dir, "data", "*", "index-0", "*.sst"))
		require.NoError(t, err)
		return files
	}
	withIDs := indexFiles()
	require.NotEmpty(t, withIDs)

	j.up()
	j.commit("a.b", numbered(0, 1)...)
	eventually(t, "the ids to be deleted", func() bool { return !slices.Contains(indexFiles(), withIDs[0]) })
}
