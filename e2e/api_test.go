package e2e

import (
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"maps"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

const optimistic = "hoodie.write.concurrency.mode=optimistic_concurrency_control"

// api calls a process's HTTP port.
type api struct {
	t      testing.TB
	url    string
	header http.Header
	client *http.Client
}

type response struct {
	status int
	header http.Header
	text   string
}

func (j *job) upWithAPI(settings ...string) api { return api{t: j.t, url: j.up(settings...).httpURL()} }

func (a api) with(name, value string) api {
	if a.header = a.header.Clone(); a.header == nil {
		a.header = http.Header{}
	}
	a.header.Set(name, value)
	return a
}

// do takes a route such as "GET /v1/config".
func (a api) do(route, body string) response {
	a.t.Helper()
	method, path, _ := strings.Cut(route, " ")
	request, err := http.NewRequest(method, a.url+path, strings.NewReader(body))
	require.NoError(a.t, err)
	maps.Copy(request.Header, a.header)
	request.Host = a.header.Get("Host")
	reply, err := cmp.Or(a.client, http.DefaultClient).Do(request)
	require.NoError(a.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	require.NoError(a.t, err)
	return response{reply.StatusCode, reply.Header, string(text)}
}

func (a api) ok(route, body string) object {
	a.t.Helper()
	r := a.do(route, body)
	require.Contains(a.t, []int{http.StatusOK, http.StatusNoContent}, r.status, "%s: %s", route, r.text)
	return parseLines[object](a.t, cmp.Or(r.text, "{}"))[0]
}

// refuses requires an error in the protocol's form, which has all the words.
func (a api) refuses(status int, route, body string, words ...string) {
	a.t.Helper()
	r := a.do(route, body)
	require.Equal(a.t, status, r.status, "%s %.300s: %s", route, body, r.text)
	require.Equal(a.t, json.Number(strconv.Itoa(status)), parseLines[object](a.t, r.text)[0]["error"].(object)["code"])
	for _, word := range words {
		require.Contains(a.t, r.text, word)
	}
}

func tableRoute(table string) string {
	return "/v1/namespaces/" + strings.Replace(table, ".", "/tables/", 1)
}

func (a api) metadata(table string) object {
	a.t.Helper()
	return a.ok("GET "+tableRoute(table), "")["metadata"].(object)
}

func updates(all ...string) string {
	return `{"requirements":[],"updates":[` + strings.Join(all, ",") + `]}`
}

// moveRef is the update for a rollback, a tag or a branch.
func moveRef(name, kind string, snapshot any) string {
	return fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":%q,"type":%q,"snapshot-id":%v}`, name, kind, snapshot)
}

// alter gives the body of a commit whose schema is the table's, with one piece of its JSON replaced.
func (a api) alter(table, old, now string) string {
	a.t.Helper()
	metadata := a.metadata(table)
	schemas := metadata["schemas"].([]any)
	current, err := json.Marshal(schemas[slices.IndexFunc(schemas, func(s any) bool { return s.(object)["schema-id"] == metadata["current-schema-id"] })])
	require.NoError(a.t, err)
	require.Contains(a.t, string(current), old)
	return updates(`{"action":"add-schema","schema":`+strings.Replace(string(current), old, now, 1)+`}`, `{"action":"set-current-schema","schema-id":-1}`)
}
