package e2e

import (
	"crypto/rand"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// kindsOfTable has the settings of each way in which a table holds its rows. A key is the column id.
var kindsOfTable = map[string][]string{
	"plain":            nil,
	"plain as Avro":    {mergeOnRead},
	"dedupe-by":        {"lakemill.dedupe-by=id"},
	"copy-on-write":    {recordKey + "id", ordering + "rev"},
	"equality deletes": {recordKey + "id", ordering + "rev", mergeOnRead},
	"position deletes": {recordKey + "id", ordering + "rev", mergeOnRead, landParquet},
}

func idsIn(rows []object) []string {
	ids := []string{}
	for _, row := range rows {
		ids = append(ids, fmt.Sprint(row["id"]))
	}
	slices.Sort(ids)
	return ids
}

// requireOnly holds the rows of a.b, and its count of them, against a list of ids.
func (j *job) requireOnly(ids string) {
	j.t.Helper()
	require.Equal(j.t, ids, strings.Join(idsIn(read[object](j, "scan", "a.b")), " "))
	require.Equal(j.t, len(strings.Fields(ids)), j.describe("a.b").Rows)
}

func (j *job) lastWithCause(cause events.Cause) events.Commit {
	j.t.Helper()
	for _, commit := range slices.Backward(j.requireAnnounced("a.b")) {
		if commit.Cause == cause {
			return commit
		}
	}
	j.t.Fatalf("a.b has no commit with the cause %s", cause)
	return events.Commit{}
}

func TestDeleteRemovesRowsFromEachKindOfTable(t *testing.T) {
	t.Parallel()
	for name, settings := range kindsOfTable {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			up := j.up(append([]string{"self-optimizing.enabled=false"}, settings...)...)
			j.commit("a.b", `{"id":1,"rev":5,"n":1}`, `{"id":2,"rev":5,"n":2}`, `{"id":3,"rev":5}`)
			j.commit("a.b", `{"id":4,"rev":5,"n":2}`, `{"id":5,"rev":5,"n":3}`)
			keyed := slices.Contains(settings, recordKey+"id")
			if keyed {
				j.commit("a.b", `{"id":5,"rev":6,"n":4}`)
			}

			require.Contains(t, j.run("delete", "a.b", "--where", "row.n != 1", "--yes"), "deleted 3 rows")
			j.requireOnly("1 3")
			if slices.Contains(settings, mergeOnRead) && !slices.Contains(settings, landParquet) {
				require.Contains(t, j.run("describe", "a.b"), "a.b_ro: up to date")
			}
			commit := j.lastWithCause(events.CauseDelete)
			require.EqualValues(t, 3, commit.RemovedRows)
			require.Zero(t, commit.AddedRows)
			changes := read[object](j, "scan", "a.b", "--added", commit.SnapshotID)
			require.Equal(t, []string{"2", "4", "5"}, idsIn(changes))
			require.Equal(t, true, changes[0]["_hoodie_is_deleted"])
			if !keyed || !slices.Contains(settings, mergeOnRead) {
				require.Zero(t, j.describe("a.b").DeleteFiles)
			}

			// The index has forgotten the id 2, and still knows 1, whose file has changed.
			j.commit("a.b", `{"id":2,"rev":0}`)
			if keyed || name == "dedupe-by" {
				j.commit("a.b", `{"id":1,"rev":6}`)
			}
			j.requireOnly("1 2 3")
			require.NotContains(t, up.stderr.String(), "built the key index")
			j.run("verify", "a.b")
			j.run("audit", "a.b")

			j.run("delete", "a.b", "--where", "true", "--yes")
			j.requireOnly("")
			require.Zero(t, j.describe("a.b").DeleteFiles)
			j.commit("a.b", `{"id":1,"rev":0}`)
			j.requireOnly("1")
		})
	}
}

// The file is large enough to be searched by its columns, and the second delete meets the first one's position deletes.
func TestDeleteFindsRowsInALargeFile(t *testing.T) {
	t.Parallel()
	for _, kind := range []string{"plain", "position deletes"} {
		t.Run(kind, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.up(append([]string{"self-optimizing.enabled=false"}, kindsOfTable[kind]...)...)
			var lines []string
			for id := range 5 {
				padding := make([]byte, 100_000)
				_, _ = rand.Read(padding)
				lines = append(lines, fmt.Sprintf(`{"id":%d,"rev":1,"user":{"name":"u%d"},"padding":"%x"}`, id, id, padding))
			}
			j.commit("a.b", append(lines, `{"id":5,"rev":1}`)...)
			require.Contains(t, j.run("delete", "a.b", "--where", `row.user.name == "u1"`, "--yes"), "deleted 1 row")
			require.Contains(t, j.run("delete", "a.b", "--where", "row.id in [1, 3] || !has(row.user)", "--yes"), "deleted 2 rows")
			j.requireOnly("0 2 4")
		})
	}
}

func TestDeleteChangesNothingUnlessItIsSoundAndConfirmed(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.commit("a.b", numbered(0, 3)...)
	j.commit("a.b", numbered(3, 6)...)
	before := j.describe("a.b").SnapshotID

	dryRun := []string{"delete", "a.b", "--where", "row.id < 4", "--dry-run"}
	require.Contains(t, j.run(dryRun...), "would delete 4 rows: 1 file whole, and a part of 1 file")
	require.JSONEq(t, `{"table":"a.b","dryRun":true,"removedRows":4}`, j.run(append(dryRun, "--json")...))
	j.fails(2, []string{"delete", "a.b", "--where", "row.id < 4"}, "--yes")
	j.fails(2, []string{"delete", "a.b", "--yes"}, "--where")
	j.fails(2, []string{"delete", "a.b", "--where", "row.di == 1", "--yes"}, "a.b", "there is no column row.di")
	j.fails(2, []string{"delete", "a.b", "--where", "id = 1", "--yes"}, "row.id == 1")
	j.fails(1, []string{"delete", "a.b", "--where", "10 / (5 - row.id) > 0", "--yes"}, "cannot judge")
	require.Contains(t, j.run("delete", "a.b", "--where", "row.id == 77", "--yes"), "deleted 0 rows")
	j.run("config", "set", "qbeast.preCommitHook.keep=check", "qbeast.preCommitHook.keep.expr=removedFiles == 0")
	j.fails(1, []string{"delete", "a.b", "--where", "row.id == 1", "--yes"}, "keep")
	require.Equal(t, before, j.describe("a.b").SnapshotID)
	require.Len(t, j.filesUnder("a/b/data"), 2)

	j.run("config", "unset", "qbeast.preCommitHook.keep", "qbeast.preCommitHook.keep.expr")
	require.JSONEq(t, `{"table":"a.b","dryRun":false,"removedRows":1}`, j.run("delete", "a.b", "--where", "row.id == 1", "--yes", "--json"))
	up.says("task=delete")
}

func TestRowsLeaveATableInAnOutsideCatalog(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	j.up(append([]string{"data-expire.level=row", onlyWhenAsked}, keep90Days...)...)
	j.commit("a.b", aged(1, 100, ""), aged(2, 1, ""), aged(3, 1, ""))
	j.run("delete", "a.b", "--where", "row.id == 2", "--yes")
	j.run("optimize", "a.b")
	j.requireOnly("3")
}

func TestADeleteThatIsAskedForAgainSparesNewerRows(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.commit("a.b", `{"id":1}`, `{"id":2}`)
	request := []byte(`{"id":"same","where":"row.id > 1"}`)
	askUntilDone := func() {
		var reply struct {
			Done        bool
			Error       string
			RemovedRows int
		}
		eventually(t, "the delete to end", func() bool {
			message, err := j.js.Conn().Request("lakemill.request.order.a.b.delete", request, time.Second)
			return err == nil && json.Unmarshal(message.Data, &reply) == nil && reply.Done
		})
		require.Empty(t, reply.Error)
		require.Equal(t, 1, reply.RemovedRows)
	}
	askUntilDone()
	up.kill()
	j.up()
	j.commit("a.b", `{"id":3}`, `{"id":4}`)
	askUntilDone()
	j.requireOnly("1 3 4")
}

func TestDeleteWinsBesideShardsAndCompactionInAnotherProcess(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	settings := j.config(optimistic, mergeOnRead, "lakemill.shards=3", "lakemill.commit.interval=20ms",
		"self-optimizing.min-plan-interval=0", "self-optimizing.minor.trigger.file-count=2")
	j.start("config-resolver", settings)
	j.start("table-writer")
	j.start("avro-optimizer")
	publisher := j.publishSteadily("a.b", 10, "", ".1", ".2")
	j.awaitCommits("a.b", 10)

	// Each condition matches rows in the newest files, which are those that compaction takes next.
	const divisor = 4
	var seen [divisor][]string
	for remainder := range divisor - 1 {
		where := fmt.Sprintf("row.id %% %d == %d", divisor, remainder)
		seen[remainder] = idsIn(read[object](j, "scan", "a.b", "--where", where))
		j.run("delete", "a.b", "--where", where, "--yes")
	}
	published := publisher.end()
	j.flush("a.b")

	left := idsIn(read[object](j, "scan", "a.b"))
	require.Equal(t, left, slices.Compact(slices.Clone(left)))
	for _, id := range slices.Concat(seen[:]...) {
		_, found := slices.BinarySearch(left, id)
		require.False(t, found, "the id %s is still there", id)
	}
	require.Len(t, read[object](j, "scan", "a.b", "--where", "row.id % 4 == 3"), published/divisor)
	var removed int64
	for _, commit := range read[events.Commit](j, "log", "a.b") {
		removed += commit.RemovedRows
	}
	require.EqualValues(t, published-len(left), removed)
	j.run("audit", "a.b")
}
