package e2e

// Erasures before and after the other things that happen to a table.

import (
	"context"
	"net/http"
	"strings"
	"sync"
	"testing"

	"github.com/johannesboyne/gofakes3"
	"github.com/johannesboyne/gofakes3/backend/s3mem"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/pkg/hook"
)

// A column that comes again after a rewind has a new field id, and the undone snapshots have the old one.
func TestEraseReachesTheCommitsThatARewindHasUndone(t *testing.T) {
	t.Parallel()
	for name, first := range map[string]string{"new column": `{"user":"ana"}`, "widened column": `{"user":"ana","to":{"n":1}}`} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.up()
			j.commit("a.b", first)
			target := read[events.Commit](j, "log", "a.b")[0]
			j.commit("a.b", `{"user":"zzelda","to":{"n":1.5}}`, `{"user":"bo","to":{"n":2.5}}`)
			j.run(rewindTo("a.b", target, "--yes")...)
			j.flush("a.b")
			before := j.history("a.b")

			require.Equal(t, 1, j.erase("a.b", "row.to.n == 1.5").Rows)
			require.Empty(t, j.traces(person))
			j.requireHistory("a.b", before)
			j.run("verify", "a.b")
		})
	}
}

func TestEraseFindsWhatADeleteHasLeft(t *testing.T) {
	t.Parallel()
	for name, expire := range map[string]bool{"in snapshots": false, "once those have expired": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			j := newJob(t)
			j.up("lakemill.partition-by=user", mergeOnRead, recordKey+"user")
			j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
			j.run("optimize", "a.b")
			j.run("delete", "a.b", "--yes", "--where", personsEmail)
			j.commit("a.b", eventOf("bo", 1, ""))
			if expire {
				j.run("config", "set", "snapshot.keep.duration=0")
				j.run("optimize", "a.b", "--full")
			}

			require.Empty(t, j.erase("a.b", personsEmail).Unreached)
			require.Empty(t, j.traces(person))
			j.run("delete", "a.b", "--yes", "--where", `row.user == "bo"`)
			require.Len(t, read[object](j, "scan", "a.b"), 1)
			j.run("verify", "a.b")
		})
	}
}

func TestEraseOfAPausedTableKeepsTheMessagesThatWait(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", eventOf("ana", 1, ""), eventOf(person, 1, ""))
	j.run("pause", "a.b")
	j.send("a.b", eventOf("bo", 1, ""))

	require.Contains(t, j.erase("a.b", personsEmail).unreached(), "uncommitted messages of a.b (1)")
	require.Empty(t, j.traces(person))
	j.run("resume", "a.b")
	j.flush("a.b")
	require.Equal(t, 2, j.describe("a.b").Rows)
}

func TestEraseNamesTheFailuresThatMayQuoteAValue(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up()
	j.commit("a.b", eventOf("ana", 1, ""))
	j.serveHook("says.no", func(context.Context, hook.Request) (map[string]string, error) { return nil, hook.Refuse("not zzelda") })
	j.run("config", "set", "table.a.b.qbeast.preCommitHook.h=says.no")
	j.send("a.b", eventOf(person, 1, ""))
	j.awaitState("a.b", "failed")
	j.run("config", "unset", "table.a.b.qbeast.preCommitHook.h")
	j.flush("a.b")

	report := j.erase("a.b", personsEmail)
	requireTraceIn(t, j.traces(person), "lakemill.failure")
	require.Contains(t, report.unreached(), "the texts of failures")
}

func TestEraseSparesTheMessagesThatARewindOfItsSourceNeeds(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	store := j.gateTo(gofakes3.New(s3mem.New()).Server())
	j.up("table.a.source.lakemill.route-by=event.to")
	j.commit("a.source", eventOf(person, 1, `,"to":"a.b"`), eventOf("ana", 1, `,"to":"a.source"`))
	target := ask[events.Commit](j, "log", "a.source")[0]
	j.commit("a.source", eventOf("bo", 1, `,"to":"a.source"`))

	// The erasure stores its record once it has searched.
	searched, rewound := make(chan struct{}), make(chan struct{})
	hold := sync.OnceFunc(func() {
		close(searched)
		select {
		case <-rewound:
		case <-t.Context().Done():
		}
	})
	store.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		if r.Method == http.MethodPut && strings.Contains(r.URL.Path, "/erasing/") {
			hold()
		}
		pass(w)
	})
	erasing := spawn(t, j.command("erase", "a.b", "--where", personsEmail, "--yes"))
	select {
	case <-searched:
	case <-j.ctx().Done():
		t.Fatal("the erasure has not begun: " + erasing.stderr.String())
	}
	j.run("pause", "a.source")
	j.run(rewindTo("a.source", target, "--yes")...)
	close(rewound)
	erasing.wait()

	j.run("resume", "a.source")
	j.flush("a.source")
	require.Len(t, ask[object](j, "scan", "a.source"), 2)
	require.Contains(t, erasing.stdout.String(), "a rewind came in between")
	j.erase("a.b", personsEmail)
	require.Empty(t, j.traces(person))
}
