package e2e

import (
	"fmt"
	"maps"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// Every value of the person to erase has this word. It sorts last, so that it is in the bounds of each file with her.
const (
	person       = "zzelda"
	personsEmail = `row.email == "zzelda@a.io"`
)

type erasure struct {
	Matched, Resumed                                                bool
	Rows, Keys, Rejects, Tombstones, Messages, FileEvents, Replicas int
	Stored                                                          string
	Unreached                                                       []string
}

func (j *job) erase(table, where string) erasure {
	j.t.Helper()
	return ask[erasure](j, "erase", table, "--where", where, "--yes")[0]
}

func eventOf(user string, rev int, more string) string {
	return fmt.Sprintf(`{"user":%q,"email":"%[1]s@a.io","rev":%d,"qty":%[2]d%s}`, user, rev, more)
}

// history has the rows of each snapshot of a table that are not the person's, by the snapshot's id.
func (j *job) history(table string) map[string][]string {
	history := map[string][]string{}
	for _, commit := range read[events.Commit](j, "log", table) {
		lines := strings.Split(j.run("scan", table, "--snapshot", commit.SnapshotID, "--json", "--warehouse", j.warehouse), "\n")
		history[commit.SnapshotID] = slices.Sorted(slices.Values(slices.DeleteFunc(lines, func(line string) bool {
			return strings.Contains(line, person)
		})))
	}
	return history
}

func (j *job) requireHistory(table string, before map[string][]string) {
	j.t.Helper()
	after := j.history(table)
	maps.DeleteFunc(after, func(snapshot string, _ []string) bool { return before[snapshot] == nil })
	require.Equal(j.t, before, after)
}

func requireTraceIn(t *testing.T, traces []string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		require.True(t, slices.ContainsFunc(traces, func(place string) bool { return strings.Contains(place, part) }), "%s in %v", part, traces)
	}
}

func TestEraseLeavesNoTraceInAnyKindOfTable(t *testing.T) {
	t.Parallel()
	keyed := []string{recordKey + "user", ordering + "rev"}
	for name, kind := range map[string]struct{ settings, places []string }{
		"plain":         {nil, nil},
		"plain Avro":    {[]string{mergeOnRead, "lakemill.partition-by=user"}, []string{"read-optimized", "file-added", "partition-stats"}},
		"deduplicated":  {[]string{"lakemill.dedupe-by=email,rev"}, []string{".sst"}},
		"copy-on-write": {keyed, []string{".sst", "_lakemill/deleted"}},
		"position deletes": {
			append([]string{mergeOnRead, landParquet, "lakemill.partition-by=truncate(1,user)"}, keyed...), []string{".sst", "_lakemill/deleted"},
		},
		"equality deletes": {append([]string{mergeOnRead}, keyed...), []string{".sst", "_lakemill/deleted"}},
		"keys by partition": {
			append([]string{mergeOnRead, "hoodie.datasource.write.partitionpath.field=user"}, keyed...), []string{".sst", "file-added"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			checkErasure(newJob(t), kind.settings, kind.places)
		})
	}
}

func checkErasure(j *job, settings, places []string) {
	t := j.t.(*testing.T)
	isKeyed := slices.Contains(settings, recordKey+"user")
	settings = append(settings, "lakemill.column.qty=long", "lakemill.on-mismatch=reject", "lakemill.snapshot.max-count=4",
		"lakemill.transform.require.sane=!has(event.rev) || event.rev < 100", "self-optimizing.min-plan-interval=3600000")
	up := j.up(settings...)
	j.commit("a.b", eventOf("ana", 1, ""))
	j.commit("a.b", eventOf("bo", 1, ""), eventOf(person, 1, ""), eventOf("zed", 1, ""), eventOf("zoe", 1, ""))
	j.commit("a.b", eventOf("zoe", 2, ""), eventOf(person, 100, ""), eventOf("bo", 100, ""), "not JSON")
	j.run("optimize", "a.b")
	j.commit("a.b", eventOf(person, 2, `,"note":"zzelda was here"`)+"\n"+eventOf("cy", 1, ""))
	if isKeyed {
		// These have her key, and do not match.
		j.commit("a.b", `{"user":"zzelda","rev":3,"_hoodie_is_deleted":true}`, `{"user":"bo","rev":3,"_hoodie_is_deleted":true}`)
		j.commit("a.b", `{"user":"zzelda","rev":4,"email":"new@a.io"}`, eventOf("zed", 2, ""), `{"user":"zzelda","rev":5,"qty":"zzelda"}`)
	}
	j.commit("a.b", eventOf("di", 1, ""))
	eventually(t, "an archive", func() bool { return len(j.filesUnder("_lakemill/log/a/b/*")) > 0 })
	// A stop writes the index to its files.
	up.stop()
	up = j.up(settings...)
	before := j.history("a.b")
	requireTraceIn(t, j.traces(person), append(places, "b/data/", "b/metadata/", "_lakemill/rejects", "bus/", events.IngestStream)...)

	// This one still waits for its commit.
	j.send("a.b", eventOf(person, 6, ""))
	report := j.erase("a.b", personsEmail)
	require.Empty(t, j.traces(person))
	require.NotContains(t, up.stdout.String()+up.stderr.String(), person)
	require.Contains(t, up.stderr.String(), "task=erase")
	require.FileExists(t, strings.TrimPrefix(report.Stored, "file://"))
	require.Equal(t, map[bool]int{true: 1, false: 3}[isKeyed], report.Rows)
	require.Len(t, report.Unreached, 1)
	require.Contains(t, report.Unreached[0], "rejects that cannot be parsed or judged (1)")

	j.requireHistory("a.b", before)
	require.Len(t, read[object](j, "rejects", "list", "a.b"), 2)
	require.Equal(t, 2, j.awaitState("a.b", "ok").Rejects)
	rows := len(read[object](j, "scan", "a.b"))
	require.Equal(t, rows, j.describe("a.b").Rows)
	j.run("verify", "a.b")
	j.run("audit", "a.b")
	log := j.requireAnnounced("a.b")
	require.True(t, slices.ContainsFunc(log, func(c events.Commit) bool { return c.Cause == events.CauseErase && c.RemovedRows > 0 }))

	// The table goes on: the others' keys and deletes are remembered, and hers are not.
	j.commit("a.b", eventOf("ana", 1, ""), eventOf("bo", 1, ""), eventOf(person, 1, ""))
	remembers := isKeyed || slices.Contains(settings, "lakemill.dedupe-by=email,rev")
	require.Len(t, read[object](j, "scan", "a.b"), rows+map[bool]int{true: 1, false: 3}[remembers])
}

func TestEraseAsksFirstAndChangesNothingUntilThen(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
	erase := []string{"erase", "a.b", "--where", personsEmail}
	before := j.traces(person)

	require.Contains(t, j.run(append(erase, "--dry-run")...), "would erase 1 row")
	j.fails(2, erase, "would erase 1 row", "--yes")
	j.fails(2, []string{"erase", "a.b", "--yes"}, "--where")
	j.fails(2, []string{"erase", "a.b", "--yes", "--where", "row.mail == 'x'"}, "there is no column row.mail")
	j.fails(1, []string{"erase", "a.b", "--yes", "--where", "1 / (row.rev - 1) == 0"}, "cannot judge")
	require.False(t, j.erase("a.b", `row.email == "nobody"`).Matched)
	j.run(append([]string{"config", "set"}, refusing("a.b")...)...)
	j.fails(1, append(erase, "--yes"), "refused")
	j.stopRefusing("a.b")
	j.run("config", "set", "gc.enabled=false")
	j.fails(1, append(erase, "--yes"), "gc.enabled=false")

	require.Equal(t, before, j.traces(person))
	require.Len(t, read[events.Commit](j, "log", "a.b"), 1)
}

func TestEraseFindsValuesUnderFormerTypesAndInRescued(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", `{"id":1,"name":"ana"}`, `{"id":42,"name":"zzelda"}`, `{"id":"u-7","name":"zzelda"}`, `{"id":[1],"name":"bo"}`)
	j.run("retype", "a.b", "id", "string")
	j.commit("a.b", `{"id":"u-8","name":"cy"}`)
	before := j.history("a.b")

	report := j.erase("a.b", `row.id in ["42", "u-7"]`)
	require.Equal(t, 2, report.Rows)
	require.Empty(t, report.Unreached)
	require.Empty(t, j.traces(person))
	j.requireHistory("a.b", before)

	j.run("retype", "a.b", "id", "long")
	require.Contains(t, strings.Join(j.erase("a.b", "row.id == 1").Unreached, "\n"), "row._rescued.contains")
	require.Equal(t, 1, j.erase("a.b", `row._rescued.contains("u-8")`).Rows)
	require.Empty(t, j.traces("u-8"))
}

func TestEraseReachesBranchesAndTags(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a := j.upWithAPI(optimistic)
	j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
	first := j.describe("a.b").SnapshotID
	a.ok("POST "+tableRoute("a.b"), updates(moveRef("kept", "tag", first), moveRef("side", "branch", first)))
	j.commit("a.b", eventOf("bo", 1, ""))
	j.run("optimize", "a.b", "--full")
	j.run("config", "set", "snapshot.keep.duration=0", "lakemill.clean.grace=0")
	eventually(t, "cleaning", func() bool { return len(j.filesUnder("a/b/data")) == 2 })

	j.erase("a.b", personsEmail)
	require.Empty(t, j.traces(person))
	require.Len(t, read[object](j, "scan", "a.b", "--snapshot", first), 1)
	a.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", first)))
	require.Equal(t, 1, j.describe("a.b").Rows)
	j.run("verify", "a.b")
}

func TestEraseReachesARoutedTablesSource(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(byGroup)
	j.commit("a.source", eventOf("ana", 1, `,"group":0`), eventOf(person, 1, `,"group":0`), eventOf("bo", 1, `,"group":1`))
	j.send("a.source", eventOf(person, 2, `,"group":0`))

	require.Equal(t, 2, j.erase("a.g0", personsEmail).Rows)
	require.Empty(t, j.traces(person))
	require.Empty(t, j.filesUnder("_lakemill/routed/a/source/*a.g0*"))
	j.commit("a.source", eventOf("cy", 1, `,"group":0`))
	require.Equal(t, 2, j.describe("a.g0").Rows)
}

func TestEraseReachesTheIndexOfEveryReplica(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.start("config-resolver", j.config(recordKey+"user"))
	j.start("failure-monitor")
	writer := func(name string) *process {
		return j.start("table-writer", "--data", filepath.Join(j.dir, "data", name))
	}
	// Each of the three has the table for a time, and so an index of it.
	for i, name := range []string{"one", "two", "three"} {
		only := writer(name)
		j.commit("a.b", eventOf(person, i, ""))
		j.commit("a.other", eventOf("ana", i, ""))
		only.stop()
	}
	requireTraceIn(t, j.traces(person), "data/one", "data/two", "data/three")

	writer("one")
	two := writer("two")
	require.Equal(t, 2, j.erase("a.b", personsEmail).Replicas)
	for _, place := range j.traces(person) {
		require.Contains(t, place, "data/three")
	}
	requireTraceIn(t, j.traces("ana"), "data/one", "data/two")
	two.stop()
	writer("three")
	require.Empty(t, j.traces(person))
}

func TestEraseOfAMirrorWaitsForItsBucket(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	bucket := j.newKVBucket(jetstream.KeyValueConfig{Storage: jetstream.MemoryStorage})
	j.up(mirrorsB)
	bucket.put("ana", `{"n":1}`, person, `{"n":2}`)
	j.flush("a.b")
	erase := []string{"erase", "a.b", "--where", `row._key == "zzelda"`, "--yes"}
	j.fails(1, erase, "purge their keys from the bucket")

	require.NoError(t, bucket.Purge(j.ctx(), person))
	require.Contains(t, j.run(erase...), "which is yours")
	require.Empty(t, j.traces(person))
	require.Equal(t, 1, j.describe("a.b").Rows)
}

func TestEraseSparesWhatAnEngineMayYetCommit(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
	data, err := os.ReadFile(j.filesUnder("a/b/data")[0])
	require.NoError(t, err)
	for _, name := range []string{"engine.parquet", "upkeep-0-7-1.parquet"} {
		require.NoError(t, os.WriteFile(filepath.Join(j.warehouse, "a/b/data", name), data, 0o600))
	}

	require.Contains(t, strings.Join(j.erase("a.b", personsEmail).Unreached, "\n"), "an engine's files that no snapshot has (1)")
	require.Equal(t, []string{"warehouse/a/b/data/engine.parquet"}, j.traces(person))
}

func TestEraseInAnOutsideCatalogMovesTheHistoryToTheArchive(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	other := j.useSecondLakemill()
	theirs := api{t: t, url: j.catalog.url}
	j.up("self-optimizing.enabled=false")
	j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
	first := ask[description](j, "describe", "a.b")[0].SnapshotID
	j.commit("a.b", eventOf("bo", 1, ""))
	theirs.ok("POST "+tableRoute("a.b"), updates(moveRef("kept", "tag", first)))
	j.fails(1, []string{"erase", "a.b", "--yes", "--where", personsEmail}, "a branch or a tag: kept")
	theirs.ok("POST "+tableRoute("a.b"), updates(`{"action":"remove-snapshot-ref","ref-name":"kept"}`))

	require.Equal(t, 1, j.erase("a.b", personsEmail).Rows)
	require.Empty(t, j.traces(person))
	require.Empty(t, other.traces(person))
	require.Len(t, theirs.metadata("a.b")["snapshots"], 1)
	require.Len(t, ask[object](j, "scan", "a.b", "--snapshot", first), 1)
	j.commit("a.b", eventOf("cy", 1, ""))
	require.Len(t, ask[object](j, "scan", "a.b"), 3)
}

func TestEraseWinsBesideShardsAndCompaction(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up("lakemill.shards=2", optimistic, mergeOnRead, "lakemill.commit.interval=20ms", "self-optimizing.min-plan-interval=20",
		"self-optimizing.minor.trigger.file-count=3", "lakemill.snapshot.max-count=8")
	publisher := j.publishSteadily("a.b", 1, ".0", ".1")
	for round := range 2 {
		j.send("a.b.1", eventOf(person, round, ""))
		j.awaitCommits("a.b", 10)
		require.Equal(t, 1, j.erase("a.b", personsEmail).Rows)
	}
	sent := publisher.end()
	j.flush("a.b")
	j.requireIDs("a.b", sent)
	require.Empty(t, j.traces(person))
	j.run("verify", "a.b")
	j.requireAnnounced("a.b")
}

// The rows that lead to a key are gone before its other traces are, so an erasure must remember the key.
func TestAnErasureThatIsCutOffAtAnyStepFinishesWhenRunAgain(t *testing.T) {
	t.Parallel()
	steps := []string{"PUT /rejects/", "PUT /deleted/", "PUT -snapshot", "DELETE /metadata/v", "DELETE /data/", "PUT /erased/"}
	for _, step := range steps {
		t.Run(step, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			bucket := lakeBucket{s3mem.New()}
			store := j.gateTo(gofakes3.New(bucket.backend).Server())
			settings := []string{recordKey + "user", ordering + "rev", mergeOnRead, "self-optimizing.enabled=false"}
			up := j.up(settings...)
			j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
			j.commit("a.b", `{"user":"zzelda","rev":2,"_hoodie_is_deleted":true}`, `{"user":"zzelda","rev":"x"}`)
			j.commit("a.b", `{"user":"zzelda","rev":3}`, eventOf("bo", 1, ""))

			require.NotEmpty(t, bucket.traces(t, person))

			method, part, _ := strings.Cut(step, " ")
			store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
				pass(w)
				if r.Method == method && strings.Contains(r.URL.Path, part) {
					up.kill()
				}
			})
			first := spawn(t, j.command("erase", "a.b", "--where", personsEmail, "--yes"))
			up.wait()
			first.kill()
			store.set(nil)
			j.up(settings...)
			require.Contains(t, strings.Join(j.status().Warnings, "\n"), "an erasure of a.b has not finished")

			require.True(t, j.erase("a.b", personsEmail).Resumed)
			require.Empty(t, j.status().Warnings)
			require.Empty(t, append(j.traces(person), bucket.traces(t, person)...))
			require.Len(t, ask[object](j, "scan", "a.b"), 2)
			require.Zero(t, j.awaitState("a.b", "ok").Rejects)
			j.run("verify", "a.b")
		})
	}
}
