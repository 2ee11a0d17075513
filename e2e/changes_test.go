package e2e

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/client"
)

// followers keeps two copies of the table a.b: one by ?after=, and one by ?snapshot= for each commit.
type followers struct {
	*job
	gateway         client.Gateway
	after, byCommit tableCopy
	// taken counts the commits that byCommit has.
	taken int
}

func (j *job) follow(gatewayURL string) *followers {
	return &followers{job: j, gateway: client.Gateway{URL: gatewayURL}, after: tableCopy{snapshotID: "0"}}
}

// catchUp requires that the copies come to equal the table, and returns the changes that ?after= gave, as "op row".
func (f *followers) catchUp() (words []string) {
	f.t.Helper()
	changes, err := f.after.take(f.t, func() (*client.Changes, error) { return f.gateway.ChangesAfter(f.ctx(), "a.b", f.after.snapshotID) })
	require.NoError(f.t, err)
	for _, commit := range read[events.Commit](f.job, "log", "a.b")[f.taken:] {
		_, err := f.byCommit.take(f.t, func() (*client.Changes, error) { return f.gateway.ChangesOf(f.ctx(), "a.b", commit.SnapshotID) })
		require.NoError(f.t, err)
		f.taken++
	}
	rows := f.scanned("a.b")
	require.ElementsMatch(f.t, rows, f.after.texts(), "the copy by ?after=")
	require.ElementsMatch(f.t, rows, f.byCommit.texts(), "the copy by ?snapshot=")
	for _, change := range changes {
		words = append(words, fmt.Sprintf("%s %s", change.Op, change.Row))
	}
	return words
}

func (f *followers) expect(changes ...string) {
	f.t.Helper()
	require.ElementsMatch(f.t, changes, f.catchUp())
}

// requireChangesGive applies all that `lakemill changes` has for a table since its first commit.
func (j *job) requireChangesGive(table string) {
	j.t.Helper()
	var copied tableCopy
	for _, change := range read[events.Change](j, "changes", table, "--after=0") {
		copied.apply(j.t, change)
	}
	require.ElementsMatch(j.t, j.scanned(table), copied.texts())
}

// scanned returns the JSON of each row of a table.
func (j *job) scanned(table string) []string {
	return strings.FieldsFunc(j.run("scan", table, "--json"), func(c rune) bool { return c == '\n' })
}

func TestTheChangesOfAKeyedTable(t *testing.T) {
	t.Parallel()
	for name, settings := range map[string][]string{
		"copy-on-write":    nil,
		"equality deletes": {mergeOnRead},
		"position deletes": {mergeOnRead, landParquet},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			const hudi = "table.a.b.hoodie.datasource.write."
			a := j.upWithAPI(append(settings, hudi+"recordkey.field=id", hudi+"partitionpath.field=land", "hoodie.table.services.enabled=false")...)
			f := j.follow(a.url)
			j.commit("a.b", `{"id":1,"land":"no","v":1}`, `{"id":1,"land":"se","v":1}`, `{"id":2,"land":"no","v":1}`)
			require.Len(t, f.catchUp(), 3)
			first := f.after.snapshotID

			// The key is unique only within its partition.
			j.commit("a.b", `{"id":1,"land":"no","v":2}`, `{"id":2,"land":"no","_hoodie_is_deleted":true}`,
				`{"id":9,"land":"no","_hoodie_is_deleted":true}`)
			f.catchUp()
			lines := `{"op":"delete","key":["id","land"],"row":{"id":2,"land":"no"}}` + "\n" +
				`{"op":"upsert","key":["id","land"],"row":{"id":1,"land":"no","v":2},"snapshotId":"` + f.after.snapshotID + "\"}\n"
			answer := a.do("GET /changes/a.b?after="+first, "")
			require.Equal(t, lines, answer.text)
			require.Equal(t, `["id","land"]`, answer.header.Get(events.RecordKeyHeader))
			require.Equal(t, lines, j.run("changes", "a.b", "--after", first))
			require.Equal(t, lines, j.run("changes", "a.b", "--snapshot", f.after.snapshotID, "--warehouse", j.warehouse))

			j.run("optimize", "a.b", "--full")
			f.expect()
			j.commit("a.b", `{"id":3,"land":"no","v":0.5}`)
			f.expect(`insert {"id":3,"land":"no","v":0.5}`)
			j.run("delete", "a.b", "--yes", "--where", "row.id == 3")
			f.expect(`delete {"id":3,"land":"no","v":0.5}`)
			j.run("pause", "a.b")
			j.run("rewind", "a.b", "--yes", "--force", "--to", first)
			f.expect(`delete {"id":1,"land":"no","v":2}`, `insert {"id":1,"land":"no","v":1}`, `insert {"id":2,"land":"no","v":1}`)
		})
	}
}

func TestChangesFollowRollbacksAndColumns(t *testing.T) {
	t.Parallel()
	for _, outside := range []bool{false, true} {
		t.Run(fmt.Sprint("outside=", outside), func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			if outside {
				j.useSecondLakemill()
			}
			engine := j.upWithAPI(optimistic, "hoodie.table.services.enabled=false")
			f := j.follow(engine.url)
			if outside {
				engine.url = j.catalog.url
			}
			j.commit("a.b", `{"id":1,"v":1}`, `{"id":2}`, `{"id":2}`)
			f.expect(`insert {"id":1,"v":1}`, `insert {"id":2}`, `insert {"id":2}`)
			target := f.after.snapshotID
			j.commit("a.b", `{"id":2}`)
			f.expect(`insert {"id":2}`)

			// A commit that is undone before a copy takes it is never given by ?after=.
			j.commit("a.b", `{"id":3}`)
			engine.ok("POST "+tableRoute("a.b"), updates(moveRef("main", "branch", target)))
			f.expect(`delete {"id":2}`)

			j.run("retype", "a.b", "v", "string")
			f.expect(`delete {"id":1,"v":1}`, `insert {"id":1,"v":"1"}`)
			engine.ok("POST "+tableRoute("a.b"), engine.alter("a.b", `"name":"v"`, `"name":"w"`))
			j.commit("a.b", `{"id":4}`)
			f.expect(`delete {"id":1,"v":"1"}`, `insert {"id":1,"w":"1"}`, `insert {"id":4}`)
		})
	}
}

func TestTheChangesOfAMirrorOfPostgres(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	f := j.follow(j.up(mirrorsPostgres, "lakemill.commit.interval=10ms").httpURL())
	narrow := object{"columns": []segmentColumn{{1, "id", "long"}}}
	wide := object{"columns": []segmentColumn{{1, "id", "long"}, {2, "added", "int"}}}
	j.sendCopy(1, "long", "0\n1\n")
	f.expect(`insert {"id":0}`, `insert {"id":1}`)
	require.Empty(t, api{t: t, url: f.gateway.URL}.do("HEAD /changes/a.b", "").header.Values(events.RecordKeyHeader))

	j.commitSegment(object{"kind": "copy", "load": 2, "shape": narrow}, "1\n")
	f.expect()
	j.commitSegment(object{"kind": "copy", "load": 2, "shape": narrow, "index": 1, "last": true}, "2\n")
	f.expect(`delete {"id":0}`, `insert {"id":2}`)

	j.commitSegment(object{"kind": "alter", "load": 2, "before": narrow, "shape": wide, "defaults": object{"2": "7"}}, "")
	f.expect(`delete {"id":1}`, `delete {"id":2}`, `insert {"id":1,"added":7}`, `insert {"id":2,"added":7}`)
	j.commitSegment(object{"kind": "alter", "load": 2, "before": wide, "shape": narrow}, "")
	f.expect(`insert {"id":1}`, `insert {"id":2}`, `delete {"id":1,"added":7}`, `delete {"id":2,"added":7}`)
}

func TestChangesAreGoneAfterAnErasureOrADrop(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	open := api{t: t, url: j.start("up", "--http-read-token=read", "--http-ingest-token=ingest").httpURL()}
	a := open.with("Authorization", "Bearer read")
	j.commit("a.b", `{"id":1}`, `{"id":2}`)
	open.refuses(401, "GET /changes/a.b", "")
	open.with("Authorization", "Bearer ingest").refuses(403, "GET /changes/a.b", "")
	before := a.do("GET /changes/a.b", "").header.Get(events.SnapshotIDHeader)

	j.run("erase", "a.b", "--yes", "--where", "row.id == 1")
	a.refuses(410, "GET /changes/a.b?after=0", "", "erased")
	a.refuses(410, "GET /changes/a.b?after="+before, "", "erased", "load the table again")
	for _, commit := range read[events.Commit](j, "log", "a.b")[:3] {
		a.refuses(410, "GET /changes/a.b?snapshot="+commit.SnapshotID, "", "erased")
	}
	j.fails(4, []string{"changes", "a.b", "--after", before}, "erased", "`lakemill changes a.b`")
	j.fails(2, []string{"changes", "a.b", "--after", ""}, "not a snapshot id")
	j.fails(1, []string{"changes", "a.b", "--snapshot", "7"}, "lakemill log a.b")
	loaded := ask[events.Change](j, "changes", "a.b")
	require.Len(t, loaded, 1)
	require.JSONEq(t, `{"id":2}`, string(loaded[0].Row))
	require.Empty(t, j.run("changes", "a.b", "--after", loaded[0].SnapshotID))

	j.run("drop", "a.b", "--yes")
	a.refuses(404, "GET /changes/a.b?after="+loaded[0].SnapshotID, "", "NoSuchTableException")
	j.commit("a.b", `{"id":3}`)
	a.refuses(410, "GET /changes/a.b?after="+loaded[0].SnapshotID, "", "dropped")
}

func TestTheDownstreamExampleInGo(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "downstream")
	built, err := exec.Command("go", "build", "-o", program, "../docs/examples/downstream").CombinedOutput()
	require.NoError(t, err, string(built))
	runDownstreamExample(t, "9007199254740993", program)
}

// runDownstreamExample takes a program that keeps a copy in a file through kills, a delete, a rewind and an erasure.
// largeID is how it writes a number that a double cannot hold.
func runDownstreamExample(t *testing.T, largeID string, command ...string) {
	j := newJob(t)
	url := j.start("up", "--http-read-token=read", j.config("table.a.b.hoodie.datasource.write.recordkey.field=who.id")).httpURL()
	file := filepath.Join(j.dir, "copy.jsonl")
	start := func() *process {
		cmd := exec.Command(command[0], append(command[1:], "a.b", file)...)
		cmd.Env = environment("LAKEMILL_NATS="+j.url, "LAKEMILL_URL="+url, "LAKEMILL_HTTP_READ_TOKEN=read")
		return spawn(t, cmd)
	}
	awaitCopy := func() {
		t.Helper()
		want := strings.Fields(strings.ReplaceAll(strings.Join(j.scanned("a.b"), "\n"), "9007199254740993", largeID))
		slices.Sort(want)
		eventually(t, fmt.Sprint("a copy with ", want), func() bool {
			text, _ := os.ReadFile(file) // it may not be there yet
			_, rows, _ := strings.Cut(string(text), "\n")
			return slices.Equal(want, slices.Sorted(strings.FieldsSeq(rows)))
		})
	}
	event := func(id, v int) string { return fmt.Sprintf(`{"who":{"id":%d},"v":%d}`, id, v) }

	j.commit("a.b", event(1, 1), event(2, 1), event(3, 1), event(9007199254740993, 1))
	first := j.describe("a.b").SnapshotID
	consumer := start()
	awaitCopy()
	j.commit("a.b", event(1, 2), event(9007199254740993, 2), `{"who":{"id":2},"_hoodie_is_deleted":true}`)
	awaitCopy()
	consumer.kill()

	j.commit("a.b", event(4, 1))
	j.run("delete", "a.b", "--yes", "--where", "row.who.id == 3")
	consumer = start()
	awaitCopy()
	j.run("pause", "a.b")
	j.run("rewind", "a.b", "--yes", "--force", "--to", first)
	awaitCopy()
	j.run("resume", "a.b")
	j.run("erase", "a.b", "--yes", "--where", "row.who.id == 1")
	awaitCopy()
	consumer.says("erased")
}
