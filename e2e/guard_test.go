package e2e

import (
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestHTTPNeedsATokenOffLoopback(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	// These end before they listen.
	for _, name := range []string{"up", "gateway", "table-writer"} {
		j.fails(2, []string{name, "--warehouse", j.warehouse, "--http-host", "0.0.0.0"}, "--http-token", "--insecure")
	}
	j.fails(2, []string{"up", "--http-cert", "cert.pem"}, "--http-key")

	// The test server lends its certificate, and a client that trusts it.
	lender := httptest.NewTLSServer(nil)
	defer lender.Close()
	key, err := x509.MarshalPKCS8PrivateKey(lender.TLS.Certificates[0].PrivateKey)
	require.NoError(t, err)
	file := func(kind string, data []byte) string {
		return j.file(kind, string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data})))
	}
	up := j.start("up", "--http-token", "s3cret", "--http-cert", file("CERTIFICATE", lender.Certificate().Raw), "--http-key", file("PRIVATE KEY", key))
	a := api{t: t, url: up.httpURL(), client: lender.Client()}
	require.True(t, strings.HasPrefix(a.url, "https://"))
	for _, route := range []string{"GET /healthz", "GET /readyz"} {
		require.Equal(t, http.StatusOK, a.do(route, "").status)
	}
	for _, route := range []string{"GET /v1/config", "GET /metrics", "POST /v1/namespaces", "GET /"} {
		a.refuses(401, route, "", "NotAuthorizedException")
		a.with("Authorization", "Bearer s3cre").refuses(401, route, "")
	}
	a.with("Authorization", "bearer s3cret").ok("POST /v1/namespaces", `{"namespace":["a"]}`)
	j.commit("a.b", "{}")
	recipe := j.run("describe", "a.b", "--sql", "trino")
	require.Contains(t, recipe, "CATALOG_TOKEN")
	require.NotContains(t, recipe+up.stdout.String()+up.stderr.String(), "s3cret")
}

func TestAWebPageCannotWrite(t *testing.T) {
	t.Parallel()
	a := newJob(t).upWithAPI()
	for _, page := range []api{a.with("Origin", "https://example.com"), a.with("Origin", "null"), a.with("Origin", a.url), a.with("Sec-Fetch-Site", "cross-site")} {
		page.refuses(403, "POST /v1/namespaces", `{"namespace":["a"]}`, "web page")
		require.Empty(t, page.do("OPTIONS /v1/namespaces", "").header.Get("Access-Control-Allow-Origin"))
	}
	a.with("Host", "rebound.example.com").refuses(403, "GET /v1/namespaces", "", "localhost")
	require.Empty(t, a.with("Host", "localhost:1").ok("GET /v1/namespaces", "")["namespaces"])
}

func TestNothingLeavesTheWarehouse(t *testing.T) {
	t.Parallel()
	j := newJob(t)
	a, route := j.upWithAPI(optimistic), "POST "+tableRoute("a.b")
	j.commit("a.b", numbered(0, 2)...)
	j.commit("a.other", numbered(0, 1)...)
	own, before := "file://"+j.warehouse+"/a/b", a.do("GET "+tableRoute("a.b"), "").text
	for _, name := range []string{"..", "../x", "a/b", "_lakemill", "", "A", "a.b"} {
		a.refuses(400, "POST /v1/namespaces", fmt.Sprintf(`{"namespace":[%q]}`, name))
		if name != "_lakemill" {
			a.refuses(400, "POST /v1/namespaces/a/tables", fmt.Sprintf(`{"name":%q,%s}`, name, oneColumn))
		}
	}
	a.refuses(404, "GET /v1/namespaces/_lakemill/tables", "")
	a.refuses(404, "DELETE /v1/namespaces/a/tables/..%2F..%2F_lakemill", "")
	a.refuses(400, "POST /v1/namespaces", `{"namespace":["c"],"properties":{"location":"file:///elsewhere"}}`, "location")
	for _, location := range []string{"file://" + j.dir + "/elsewhere", own + "/../other", own + "x", "s3://other/a/b"} {
		a.refuses(400, "POST /v1/namespaces/a/tables", fmt.Sprintf(`{"name":"c","location":%q,%s}`, location, oneColumn), "location")
		a.refuses(400, route, updates(fmt.Sprintf(`{"action":"set-location","location":%q}`, location)), "location")
		a.refuses(400, route, updates(fmt.Sprintf(`{"action":"set-properties","updates":{"write.data.path":%q}}`, location)), "location")
	}

	// The other table's list is copied, so only its manifest lies elsewhere.
	theirs := a.metadata("a.other")["snapshots"].([]any)[0].(object)["manifest-list"].(string)
	require.NoError(t, os.Link(strings.TrimPrefix(theirs, "file://"), j.warehouse+"/a/b/metadata/copy.avro"))
	j.file("warehouse/a/b/metadata/junk.avro", "junk")
	for list, why := range map[string]string{
		theirs: "location", own + "/metadata/copy.avro": "location", own + "/metadata/none.avro": "no such object", own + "/metadata/junk.avro": "damaged",
	} {
		a.refuses(400, route, updates(fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"snapshot-id":7,"sequence-number":2,"timestamp-ms":1,"manifest-list":%q,"summary":{"operation":"append"}}}`, list)), why)
	}
	a.refuses(413, route, strings.Repeat(" ", 16<<20+1), "16 MiB")
	require.Equal(t, before, a.do("GET "+tableRoute("a.b"), "").text)
}
