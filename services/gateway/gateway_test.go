package gateway

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/service/servicetest"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const (
	optimistic = "hoodie.write.concurrency.mode=optimistic_concurrency_control"
	tablePath  = "/v1/namespaces/a/tables/b"
	newTable   = `{"name":"b","schema":{"type":"struct","fields":[{"id":1,"name":"id","type":"long"}]}}`
	setOwner   = `"updates":[{"action":"set-properties","updates":{"owner":"me"}}]`
)

// client calls the routes of a gateway that has a warehouse and a bus of its own.
type client struct {
	t      *testing.T
	routes http.Handler
	files  store.Store
}

func start(t *testing.T, words string) client {
	t.Parallel()
	env := servicetest.Start(t, New(Options{}), words)
	return client{t: t, routes: env.HTTP.Routes, files: env.Store}
}

func (c client) send(r *http.Request) *httptest.ResponseRecorder {
	answer := httptest.NewRecorder()
	c.routes.ServeHTTP(answer, r)
	return answer
}

// expect sends a request such as "GET /v1/config", requires a status, and returns the answer's body.
func (c client) expect(status int, request, body string) string {
	c.t.Helper()
	method, path, _ := strings.Cut(request, " ")
	answer := c.send(httptest.NewRequest(method, path, strings.NewReader(body)))
	require.Equal(c.t, status, answer.Code, "%s: %s", request, answer.Body)
	return answer.Body.String()
}

func (c client) createTable() {
	c.expect(http.StatusOK, "POST /v1/namespaces", `{"namespace":["a"]}`)
	c.expect(http.StatusOK, "POST /v1/namespaces/a/tables", newTable)
}

func TestATableIsCreatedChangedAndDropped(t *testing.T) {
	c := start(t, optimistic)
	c.expect(http.StatusNotFound, "POST /v1/namespaces/a/tables", newTable)
	c.createTable()
	c.expect(http.StatusConflict, "POST /v1/namespaces/a/tables", newTable)
	require.Contains(t, c.expect(http.StatusOK, "GET /v1/namespaces/a/tables", ""), `"name":"b"`)

	const onSchema = `{"requirements":[{"type":"assert-current-schema-id","current-schema-id":%d}],` + setOwner + `}`
	c.expect(http.StatusConflict, "POST "+tablePath, fmt.Sprintf(onSchema, 7))
	require.NotContains(t, c.expect(http.StatusOK, "GET "+tablePath, ""), `"owner"`)
	c.expect(http.StatusOK, "POST "+tablePath, fmt.Sprintf(onSchema, 0))
	require.Contains(t, c.expect(http.StatusOK, "GET "+tablePath, ""), `"owner":"me"`)

	c.expect(http.StatusConflict, "DELETE /v1/namespaces/a", "")
	c.expect(http.StatusNoContent, "DELETE "+tablePath, "")
	c.expect(http.StatusNotFound, "GET "+tablePath, "")
	c.expect(http.StatusNoContent, "DELETE /v1/namespaces/a", "")
	c.expect(http.StatusNotFound, "GET /v1/namespaces/a", "")
}

func TestATableWithASingleWriterTakesNoCommitFromAnEngine(t *testing.T) {
	c := start(t, "hoodie.write.concurrency.mode=single_writer")
	c.createTable()
	require.Contains(t, c.expect(http.StatusForbidden, "POST "+tablePath, "{"+setOwner+"}"), "single writer")
}

func TestTheETagHoldsUntilTheNextCommit(t *testing.T) {
	c := start(t, "")
	writer := committest.Open(t, c.files)
	writer.Append(1)
	load := httptest.NewRequest(http.MethodGet, tablePath, nil)
	load.Header.Set("If-None-Match", `"other", W/`+c.send(load).Header().Get("ETag"))
	require.Equal(t, http.StatusNotModified, c.send(load).Code)
	writer.Append(2)
	require.Equal(t, http.StatusOK, c.send(load).Code)
}

func TestANamespacesPropertiesAreSetAndRemoved(t *testing.T) {
	c := start(t, "")
	const update = "POST /v1/namespaces/a/properties"
	c.expect(http.StatusNotFound, update, `{}`)
	c.expect(http.StatusOK, "POST /v1/namespaces", `{"namespace":["a"],"properties":{"old":"1"}}`)
	c.expect(http.StatusUnprocessableEntity, update, `{"updates":{"x":"1"},"removals":["x"]}`)
	c.expect(http.StatusBadRequest, update, `{"updates":{"location":"/elsewhere"}}`)
	require.JSONEq(t, `{"updated":[],"removed":[],"missing":[]}`, c.expect(http.StatusOK, update, `{}`))
	require.JSONEq(t, `{"updated":["new"],"removed":["old"],"missing":["never"]}`,
		c.expect(http.StatusOK, update, `{"updates":{"new":"2"},"removals":["old","never","old"]}`))
	require.JSONEq(t, fmt.Sprintf(`{"namespace":["a"],"properties":{"new":"2","location":%q}}`, c.files.URL("a")),
		c.expect(http.StatusOK, "GET /v1/namespaces/a", ""))
}

func TestListsComeInPagesThatLeaveOutWhatWasDropped(t *testing.T) {
	c := start(t, "")
	for _, name := range []string{"a", "b", "c", "d"} {
		c.expect(http.StatusOK, "POST /v1/namespaces", `{"namespace":["`+name+`"]}`)
	}
	c.expect(http.StatusNoContent, "DELETE /v1/namespaces/b", "")
	require.JSONEq(t, `{"namespaces":[["a"],["c"]],"next-page-token":"c"}`, c.expect(http.StatusOK, "GET /v1/namespaces?pageSize=2", ""))
	require.JSONEq(t, `{"namespaces":[["d"]],"next-page-token":null}`, c.expect(http.StatusOK, "GET /v1/namespaces?pageToken=c", ""))
	c.expect(http.StatusBadRequest, "GET /v1/namespaces?pageSize=0", "")
}

func TestABadBodyIsRefused(t *testing.T) {
	c := start(t, "")
	c.expect(http.StatusBadRequest, "POST /v1/namespaces", `{"namespace":`)
	c.expect(http.StatusRequestEntityTooLarge, "POST /v1/namespaces", strings.Repeat(" ", largestBody+1))
}

func TestACommitThatMayHaveHappenedIsNeverAClientError(t *testing.T) {
	for _, cause := range []error{commit.ErrStale, commit.ErrInvalid, catalog.ErrNoTable, badRequest("no")} {
		status, _ := classify(cause)
		assert.Less(t, status, http.StatusInternalServerError, cause)
		status, kind := classify(fault.New(fault.Unknown, cause, ""))
		assert.Equal(t, http.StatusInternalServerError, status, cause)
		assert.Equal(t, "CommitStateUnknownException", kind, cause)
	}
}
