package e2e

import (
	"net/http"
	"os"
	"path/filepath"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"
)

func TestStatusShowsWhatItDoesNotKnowAsUnknown(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.commit("a.b", numbered(0, 3)...)
	j.awaitState("a.b", "ok")
	up.stop()

	requireUnknown := func(args ...string) {
		t.Helper()
		require.Regexp(t, `a\.b +unknown +\S+ +\? +\? +\? +\?\n`, j.run(args...))
		table := ask[struct{ Tables []object }](j, args...)[0].Tables[0]
		require.Subset(t, table, object{"state": "unknown", "rows": nil, "rejects": nil, "lastCommit": nil})
	}
	// With every service gone, nobody says where the warehouse is.
	requireUnknown("status", "--warehouse=")

	versions, err := filepath.Glob(filepath.Join(j.warehouse, "a/b/metadata/*.metadata.json"))
	require.NoError(t, err)
	require.NotEmpty(t, versions)
	for _, version := range versions {
		require.NoError(t, os.WriteFile(version, []byte("{damaged"), 0o644))
	}
	requireUnknown("status", "--warehouse", j.warehouse)
	require.Contains(t, j.run("status", "--warehouse", j.warehouse), "a.b: cannot be read")
}

func TestATableThatRejectsEveryEventIsNotOK(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.up(recordKey + "id")
	j.commit("a.b", `{"no":"key"}`)
	require.Contains(t, j.awaitState("a.b", "rejecting").Hint, "lakemill rejects list a.b")

	j.commit("a.b", numbered(0, 1)...)
	j.commit("a.b", `{"no":"key"}`)
	require.Equal(t, "ok", j.status().Tables[0].State, "one stray event")
	j.commit("a.b", unwanted(9)...)
	require.Equal(t, "rejecting", j.status().Tables[0].State)
	j.commit("a.b", numbered(1, 2)...)
	require.Equal(t, "ok", j.status().Tables[0].State)
}

func TestATableWhoseRouteWasRemovedWithMessagesUnreadIsNotOK(t *testing.T) {
	t.Parallel()
	route := []string{"config", "set", "lakemill.source.stream=ORDERS", "lakemill.source.route=orders.{x} -> a.{x}"}
	j := newJob(t)
	j.ordersStream(jetstream.StreamConfig{})
	j.up()
	j.run(route...)
	j.sendTo("orders.eu", numbered(0, 2)...)
	eventually(t, "the routed table", func() bool { return j.try("flush", "a.eu").status == 0 })
	j.run("config", "unset", "lakemill.source.stream", "lakemill.source.route")
	j.flush("a.eu")
	require.Empty(t, j.awaitState("a.eu", "ok").Notices, "nothing is unread")

	j.sendTo("orders.eu", numbered(2, 5)...)
	require.Contains(t, j.awaitState("a.eu", "detached").Error, "orders.eu on the stream ORDERS")
	j.run(route...)
	j.flush("a.eu")
	j.requireIDs("a.eu", 5)
	j.awaitState("a.eu", "ok")
}

func TestStatusKnowsNoTableWhileTheStoreIsAway(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	store := j.fakeS3()
	j.up()
	j.commit("a.b", numbered(0, 3)...)

	store.set(func(w http.ResponseWriter, _ *http.Request, _ func(http.ResponseWriter)) {
		refuse(w, http.StatusServiceUnavailable, "ServiceUnavailable")
	})
	printed := j.run("status")
	require.Regexp(t, `a\.b +unknown +\? +\? +\? +\? +\?\n`, printed)
	require.Contains(t, printed, "ServiceUnavailable")

	store.set(nil)
	require.Equal(t, 3, j.awaitState("a.b", "ok").Rows)
}
