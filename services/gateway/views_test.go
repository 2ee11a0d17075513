package gateway

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const (
	landsAvro = "lakemill.write.format=avro " + optimistic
	viewPath  = tablePath + "_ro"
)

// listed returns the names on one page of the namespace's tables.
func (c client) listed(query string) (names []string) {
	var page struct{ Identifiers []identifier }
	require.NoError(c.t, json.Unmarshal([]byte(c.expect(http.StatusOK, "GET /v1/namespaces/a/tables"+query, "")), &page))
	for _, each := range page.Identifiers {
		names = append(names, each.Name)
	}
	return names
}

func TestAViewIsListedAndLoadedAndTakesNoChange(t *testing.T) {
	c := start(t, landsAvro)
	c.expect(http.StatusNotFound, "GET "+viewPath, "")
	c.createTable()
	c.expect(http.StatusOK, "POST /v1/namespaces/a/tables", `{"name":"c","schema":{"type":"struct","fields":[{"id":1,"name":"id","type":"long"}]}}`)
	require.Equal(t, []string{"b", "c", "b_ro", "c_ro"}, c.listed(""))
	require.Equal(t, []string{"b", "c", "b_ro"}, c.listed("?pageSize=3"))
	require.Equal(t, []string{"c_ro"}, c.listed("?pageToken=c"))

	c.expect(http.StatusNoContent, "HEAD "+viewPath, "")
	c.expect(http.StatusNotFound, "HEAD "+viewPath+"_ro", "")
	require.Contains(t, c.expect(http.StatusOK, "GET "+viewPath, ""), `/a/b/read-optimized/empty"`, "it does not share the table's location")
	load := httptest.NewRequest(http.MethodGet, viewPath, nil)
	load.Header.Set("If-None-Match", c.send(load).Header().Get("ETag"))
	require.Equal(t, http.StatusNotModified, c.send(load).Code)

	require.Contains(t, c.expect(http.StatusForbidden, "POST "+viewPath, "{"+setOwner+"}"), "a.b_ro is a read-only view")
	require.Contains(t, c.expect(http.StatusForbidden, "DELETE "+viewPath+"?purgeRequested=true", ""), "a.b_ro is a read-only view")
	require.Contains(t, c.expect(http.StatusBadRequest, "POST "+tablePath,
		`{"updates":[{"action":"set-properties","updates":{"lakemill.view":"mine"}}]}`), "lakemill.view")

	require.NotEmpty(t, storetest.Keys(t, c.files, "a/b/read-optimized/"))
	c.expect(http.StatusNoContent, "DELETE "+tablePath+"?purgeRequested=true", "")
	c.expect(http.StatusNotFound, "GET "+viewPath, "")
	require.Equal(t, []string{"c", "c_ro"}, c.listed(""))
	require.Empty(t, storetest.Keys(t, c.files, "a/b/read-optimized/"))
}

func TestARealTableHidesTheViewOfItsName(t *testing.T) {
	c := start(t, landsAvro)
	committest.Open(t, c.files).Append(1)
	c.expect(http.StatusOK, "POST /v1/namespaces/a/tables", `{"name":"b_ro","schema":{"type":"struct","fields":[{"id":1,"name":"real","type":"long"}]}}`)
	require.Contains(t, c.expect(http.StatusOK, "GET "+viewPath, ""), `"real"`)
	require.Equal(t, []string{"b", "b_ro", "b_ro_ro"}, c.listed(""))
	require.Contains(t, c.expect(http.StatusOK, "GET /page/data/tables/a.b", ""), `"hidden":true`)
	c.expect(http.StatusOK, "POST "+viewPath, "{"+setOwner+"}")

	c.expect(http.StatusNoContent, "DELETE "+viewPath, "")
	require.NotContains(t, c.expect(http.StatusOK, "GET "+viewPath, ""), `"real"`)
}

func TestAParquetTableHasAViewOnlyOnceItHasAvro(t *testing.T) {
	c := start(t, "")
	c.createTable()
	c.expect(http.StatusNotFound, "GET "+viewPath, "")
	require.Equal(t, []string{"b"}, c.listed(""))
	committest.Open(t, c.files).Append(1)
	c.expect(http.StatusOK, "GET "+viewPath, "")
}
