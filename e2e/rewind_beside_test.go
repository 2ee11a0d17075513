package e2e

// Where a rewind meets hooks, purging, other subscribers, delete events and the warehouses of earlier releases.

import (
	"context"
	"net/http"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

func TestARewindGoesOnBesideASubscriberOfEverySubject(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", numbered(0, 1)...)
	target := j.lastCommit("a.b")
	j.commit("a.b", numbered(1, 3)...)
	_, err := j.conn.Subscribe(">", func(*nats.Msg) {})
	require.NoError(t, err)
	require.NoError(t, j.conn.Flush())

	j.run(rewindTo("a.b", target, "--yes")...)
	j.flush("a.b")
	j.requireIDs("a.b", 3)
}

func TestARewindIsRefusedWhatAPurgerThatStandsStillMayTake(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	store := j.fakeS3()
	j.up()
	j.commit("a.b", numbered(0, 1)...)
	target := j.lastCommit("a.b")
	j.commit("a.b", numbered(1, 3)...)
	last := j.lastCommit("a.b")

	// The purger stops between its last look for a rewind and its purge.
	var claimed, standing atomic.Bool
	release := make(chan struct{})
	store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		if request.Method == http.MethodPut && strings.Contains(request.URL.Path, "/purging/claim-") {
			claimed.Store(true)
		}
		isLook := request.Method == http.MethodGet && strings.HasSuffix(request.URL.Path, "/purging/stamp")
		if !isLook || !claimed.Load() || standing.Swap(true) {
			pass(w)
			return
		}
		select {
		case <-release:
		case <-t.Context().Done():
		}
		refuse(w, http.StatusNotFound, "NoSuchKey")
	})
	j.run("config", "set", "lakemill.ingest.keep=0")
	eventually(t, "the purger's last look", standing.Load)
	j.fails(1, rewindTo("a.b", target, "--yes"), "being purged", "no further than snapshot "+last.SnapshotID)

	close(release)
	eventually(t, "the purge", func() bool { return len(j.stored("lakemill.ingest.a.b")) == 0 })
	j.requireIDs("a.b", 3)
	require.Equal(t, last, j.lastCommit("a.b"))
}

func TestARewindThatAHookRefusesChangesNothingAndOneThatPassesIsTagged(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	var refusing atomic.Bool
	requests := j.serveHook("guard", func(_ context.Context, r hook.Request) (map[string]string, error) {
		if refusing.Load() && r.Operation == "overwrite" {
			return nil, hook.Refuse("not today")
		}
		return map[string]string{"saw": r.Operation}, nil
	})
	after := j.serveHook("after", func(context.Context, hook.Request) (map[string]string, error) { return map[string]string{}, nil })
	j.up("qbeast.preCommitHook.g=guard", "qbeast.postCommitHook.p=after", "lakemill.partition-by=group")
	j.commit("a.b", numbered(0, 1)...)
	target := j.lastCommit("a.b")
	targetFile := j.describe("a.b").FileList[0].Path
	j.run("config", "set", "lakemill.partition-by=later")
	j.commit("a.b", `{"id":1,"later":"x"}`)
	j.run("optimize", "a.b", "--full")
	last := j.lastCommit("a.b")

	refusing.Store(true)
	j.fails(1, rewindTo("a.b", target, "--yes"), "not today", "have the hook allow the operation overwrite")
	require.Equal(t, last, j.lastCommit("a.b"))
	require.Empty(t, j.filesUnder("_lakemill/holds/a/b"))
	j.commit("a.b", numbered(2, 3)...)
	j.requireIDs("a.b", 3)
	j.awaitState("a.b", "ok")

	refusing.Store(false)
	j.run("pause", "a.b")
	j.run(rewindTo("a.b", target, "--yes")...)
	rewound := j.lastCommit("a.b")
	require.Equal(t, "overwrite", rewound.CommitInfo.Tags["qbeast.preCommitHook.g.saw"])
	seen := requests()
	first := seen[len(seen)-1].Actions[0]
	require.Equal(t, "add "+targetFile, first.Action+" "+first.Path)
	eventually(t, "the post-commit hook", func() bool {
		seen := after()
		return len(seen) > 0 && seen[len(seen)-1].CommitID == rewound.CommitID
	})
	j.run("resume", "a.b")
	j.flush("a.b")
	j.requireIDs("a.b", 3)
	j.run("verify", "a.b")
}

func TestARewindWithAFilterOfDeletesUndoesWrongDeletes(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey + "id")
	j.commit("a.b", numbered(0, 4)...)
	target := j.lastCommit("a.b")
	j.commit("a.b", `{"id":0,"release":"2.4","_hoodie_is_deleted":true}`, `{"id":3,"release":"2.3","_hoodie_is_deleted":true}`,
		`{"id":1,"_hoodie_is_deleted":true}`, `{"id":2,"release":"2.4"}`)

	j.run("config", "set", `lakemill.transform.filter-deletes=event.release != "2.4"`)
	j.run(rewindTo("a.b", target, "--yes")...)
	j.flush("a.b")
	j.requireIDs("a.b", 3)
	require.EqualValues(t, 1, j.lastCommit("a.b").Filtered, "an update is not judged by it")
	reasons := j.rejectReasons("a.b")
	require.Len(t, reasons, 1)
	require.Contains(t, reasons[0], "the filter of deletes cannot judge")
	j.run("audit", "a.b")
	j.fails(2, []string{"config", "set", "table.a.mirror.lakemill.source.kv=prices"}, "filter-deletes")
}

func TestASnapshotOfTheFirstFormatCanBeATarget(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.newBucket().load(storedWarehouses + "/format-1")
	j.start("up")
	j.run("config", "set", "table.a.vital.lakemill.on-mismatch=rescue")
	j.run("resume")
	for table, event := range map[string]string{"a.avro": `{"id":7}`, "a.parquet": `{"id":7,"group":1}`, "a.keyed": `{"id":7,"rev":1}`} {
		log := read[events.Commit](j, "log", table)
		before := read[object](j, "scan", table)
		j.commit(table, event)
		after := read[object](j, "scan", table)
		j.run("optimize", table, "--full")

		j.run("pause", table)
		j.run(rewindTo(table, log[len(log)-1], "--yes")...)
		require.ElementsMatch(t, before, read[object](j, "scan", table))
		j.run("resume", table)
		j.flush(table)
		require.ElementsMatch(t, after, read[object](j, "scan", table))
		j.run("verify", table)
		if len(log) > 1 {
			// The messages of those commits went with the bus of that release.
			j.fails(1, rewindTo(table, log[0], "--yes", "--force"), "cannot be rewound", "no further than")
		}
	}
	j.commit("a.keyed", `{"id":2,"rev":6}`)
	j.requireTable("a.keyed", `{"id":1,"rev":6}`, `{"id":7,"rev":1}`)
}
