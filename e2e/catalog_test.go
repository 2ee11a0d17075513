package e2e

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

func TestAnOutsideCatalogKeepsTheTables(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	other := j.useSecondLakemill()
	theirs := api{t: t, url: j.catalog.url}
	theirs.ok("POST /v1/namespaces", `{"namespace":["team"]}`)
	theirs.ok("POST /v1/namespaces/team/tables", `{"name":"private",`+oneColumn+`}`)
	up := j.up("lakemill.partition-by=group", "snapshot.keep.duration=0", "lakemill.clean.grace=0", "self-optimizing.enabled=false", "lakemill.write.format=avro")
	j.commit("a.b", append(numbered(0, 3), "not json")...)
	j.commit("a.b", `{"id":3,"group":0,"n":1}`)
	j.commit("a.b", `{"id":4,"group":0,"n":1.5}`)
	j.run("optimize", "a.b", "--full")
	require.NoError(t, checkIDs(ask[object](j, "scan", "a.b"), 5))
	other.requireIDs("a.b", 5)
	require.Len(t, ask[object](j, "rejects", "list", "a.b"), 1)
	require.Len(t, ask[object](j, "tables"), 1, "the team's other table is none of lakemill's")
	require.Empty(t, j.filesUnder("a"))
	eventually(t, "archiving and cleaning", func() bool {
		return len(theirs.metadata("a.b")["snapshots"].([]any)) == 1 && len(other.filesUnder("a/b/data")) == 3
	})
	require.Len(t, j.requireAnnounced("a.b"), 4)
	require.Contains(t, j.run("describe", "a.b", "--sql", "trino"), j.catalog.url)
	api{t: t, url: up.httpURL()}.refuses(404, "GET /v1/config", "", j.catalog.url)

	// Without the flag, lakemill makes no second table.
	up.stop()
	j.env = nil
	j.up()
	j.send("a.b", numbered(5, 6)...)
	j.fails(1, []string{"flush", "a.b"}, "is in the catalog at", "--catalog")
	j.commit("a.own", "{}")
}

func TestAWarehouseTableIsNotMadeAgainOutside(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	up := j.up()
	j.commit("a.b", numbered(0, 3)...)
	up.stop()
	j.useSecondLakemill()
	j.up()
	j.fails(1, []string{"flush", "a.b"}, "the warehouse's own catalog")
}

func TestACommitThatLandsLateKeepsItsFiles(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	j.up("hoodie.table.services.enabled=false")
	j.commit("a.b", numbered(0, 3)...)
	for round, landsAt := range []int32{1, 2, 4} {
		// The first request gets a 504, and reaches the catalog just before a later one.
		var posts atomic.Int32
		var held atomic.Pointer[[]byte]
		j.catalog.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
			if r.Method != http.MethodPost || posts.Add(1) > landsAt {
				pass(w)
				return
			}
			body, _ := io.ReadAll(r.Body)
			if held.CompareAndSwap(nil, &body); posts.Load() == landsAt {
				r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(*held.Load())), int64(len(*held.Load()))
				pass(httptest.NewRecorder())
			}
			w.WriteHeader(http.StatusGatewayTimeout)
		})
		j.commit("a.b", numbered(3+3*round, 6+3*round)...)
		require.Greater(t, posts.Load(), landsAt)
		j.requireIDs("a.b", 6+3*round)
	}
	j.run("verify", "a.b")
	j.requireAnnounced("a.b")
}

func TestTokensForTheCatalog(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useSecondLakemill()
	var mu sync.Mutex
	var issued, oldest, refused int
	j.catalog.set(func(w http.ResponseWriter, r *http.Request, pass func(http.ResponseWriter)) {
		mu.Lock()
		defer mu.Unlock()
		n, _ := strconv.Atoi(strings.TrimPrefix(r.Header.Get("Authorization"), "Bearer token"))
		switch {
		case r.URL.Path == "/v1/oauth/tokens" && r.FormValue("grant_type")+r.FormValue("client_id")+r.FormValue("client_secret")+r.FormValue("scope") == "client_credentialsmes:1all":
			issued++
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprintf(w, `{"access_token":"token%d","token_type":"bearer","expires_in":1}`, issued)
		case n > oldest:
			pass(w)
		default:
			refused++
			w.WriteHeader(http.StatusUnauthorized)
		}
	})
	look := func(change func()) { mu.Lock(); defer mu.Unlock(); change() }
	up := j.start("up", j.config("lakemill.commit.interval=20ms"), "--catalog-credential", "me:s:1", "--catalog-scope", "all")
	p := j.publishSteadily("a.b", 1)
	eventually(t, "tokens to be renewed", func() (renewed bool) { look(func() { renewed = issued >= 3 }); return renewed })
	look(func() { assert.Zero(t, refused); oldest = issued })
	j.awaitCommits("a.b", 3)
	sent := p.end()
	j.flush("a.b")
	require.Empty(t, announced[events.Failure](j, events.KindFailure, "a.b"), "a token that is dropped early fails nothing")
	require.NoError(t, checkIDs(read[object](j, "scan", "a.b", "--catalog-token", "token1000"), sent))
	up.stop()

	start := []string{"up", "--warehouse", j.warehouse, "--http-port", "0"}
	j.fails(1, start, "401", "--catalog-token")
	require.NotContains(t, j.fails(1, append(start, "--catalog-credential", "me:wrong"), "gives no token", "--catalog-credential").stderr, "wrong")
	j.fails(2, append(start, "--catalog", "127.0.0.1:1"), "URL")
	j.fails(2, append(start, "--catalog-sigv4-region", "eu-west-1"), "need --catalog-sigv4")
	j.fails(2, append(start, "--catalog", "", "--catalog-vended-credentials"), "need --catalog")
}

func TestWhatACatalogCannotPromiseIsSaidAtTheStart(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	j.useCatalog(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprintf(w, `{"overrides":{"nessie.is-nessie-catalog":"%t"}}`, r.FormValue("warehouse") == "")
	}))
	j.fails(1, []string{"up", "--warehouse", j.warehouse, "--http-port", "0"}, "is Nessie", "rejects and commit events would be lost")
	j.start("up", "--catalog-warehouse", "arn:aws:s3tables:eu-west-1:123456789012:bucket/lake").says("S3 Tables deletes unused files itself")
}
