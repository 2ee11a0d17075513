package e2e

import (
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestNarrowTokensAndTheLogOfWrites(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.start("up", "--http-token", "full-secret", "--http-read-token", "read-secret", "--http-ingest-token", "ingest-secret")
	anyone := api{t: t, url: up.httpURL(), client: http.DefaultClient}
	admin := anyone.with("Authorization", "Bearer full-secret")
	reader := anyone.with("Authorization", "Bearer read-secret")
	sender := anyone.with("Authorization", "Bearer ingest-secret")
	const table = "/v1/namespaces/a/tables/b"

	reader.refuses(403, "POST /ingest/a.b", `{"id":1}`, "can only read")
	require.Less(t, sender.do("POST /ingest/a.b", `{"id":0}`).status, 300)
	j.flush("a.b")
	j.requireIDs("a.b", 1)
	for _, route := range []string{"GET " + table, "GET /", "GET /metrics"} {
		require.Equal(t, http.StatusOK, reader.do(route, "").status, route)
		sender.refuses(403, route, "", "can only post events")
	}
	reader.refuses(403, "DELETE "+table, "")
	sender.refuses(403, "DELETE "+table, "")

	admin.ok("POST /v1/namespaces", `{"namespace":["made"],"properties":{"password":"property-secret"}}`)
	admin.refuses(403, "POST "+table, `{"requirements":[],"updates":[{"action":"set-properties","updates":{"k":"property-secret"}}]}`)
	require.Equal(t, http.StatusNoContent, admin.do("DELETE "+table, "").status)
	up.says("method=POST path=/v1/namespaces what=made status=200")
	up.says("what=set-properties status=403")
	up.says("method=DELETE path=" + table)
	require.NotContains(t, up.stdout.String()+up.stderr.String(), "-secret")
}

func TestWithStayUpAHaltPausesOnlyTheWriters(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.start("up", "--stay-up", j.config(failing("hoodie.streamer.failed_table_limit_enabled=true")...))
	a := api{t: t, url: up.httpURL(), client: http.DefaultClient}
	awaitHalts := func(count int) {
		const pausedServices = 2
		eventually(t, "the writers are paused", func() bool {
			return strings.Count(up.stderr.String(), "paused: the job is halted") == count*pausedServices
		})
	}
	j.commit("a.good", numbered(0, 1)...)
	j.misfit("a.b")
	awaitHalts(1)
	j.fails(3, []string{"status"}, "lakemill resume")
	a.ok("GET /v1/namespaces/a/tables/good", "")
	require.Equal(t, http.StatusOK, a.do("GET /", "").status)
	j.send("a.good", numbered(1, 2)...)
	j.requireIDs("a.good", 1)

	// With the cause still there, the job halts again.
	j.try("resume")
	awaitHalts(2)
	j.run("config", "set", "lakemill.on-mismatch=rescue")
	j.run("resume")
	j.flush("a.b")
	j.flush("a.good")
	j.requireIDs("a.b", 2)
	j.requireIDs("a.good", 2)
	require.Zero(t, up.metric("lakemill_panics_total"))
	up.stop()
}
