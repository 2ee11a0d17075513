package rest_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/platform/web"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const (
	configRoute = "GET /v1/config"
	loadRoute   = "GET /v1/namespaces/a/tables/b"
	createRoute = "POST /v1/namespaces/a/tables"
	commitRoute = "POST /v1/namespaces/a/tables/b"
)

// routes are those of a stand-in for a catalog. Its configuration is empty unless they have configRoute.
type routes map[string]http.HandlerFunc

func (all routes) serve(t *testing.T) (url string) {
	mux := http.NewServeMux()
	for route, handler := range all {
		mux.Handle(route, handler)
	}
	if all[configRoute] == nil {
		mux.Handle(configRoute, text(http.StatusOK, "{}"))
	}
	server := httptest.NewServer(mux)
	t.Cleanup(server.Close)
	return server.URL
}

// open returns a client of the stand-in, whose warehouse is a new directory.
func (all routes) open(t *testing.T, options catalog.Options) catalog.External {
	options.URL = all.serve(t)
	opened, err := rest.Open(options, storetest.Dir(t))
	require.NoError(t, err)
	return opened
}

func text(status int, body string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

func problem(status int, kind, message string) http.HandlerFunc {
	return func(w http.ResponseWriter, _ *http.Request) { web.Refuse(w, status, kind, message) }
}

var noTable = problem(http.StatusNotFound, "NoSuchTableException", "")

// show answers with a table. more are further members of the answer, as JSON.
func show(m *catalog.Metadata, more ...string) http.HandlerFunc {
	metadata, _ := json.Marshal(m)
	members := append([]string{`"metadata-location":"somewhere"`, `"metadata":` + string(metadata)}, more...)
	return text(http.StatusOK, "{"+strings.Join(members, ",")+"}")
}

// tableAt has one snapshot, whose id is 101.
func tableAt(location string) *catalog.Metadata {
	return committest.WithSnapshot(catalog.NewMetadata(location), 101)
}

func decode[T any](t *testing.T, r *http.Request) (body T) {
	assert.NoError(t, json.NewDecoder(r.Body).Decode(&body))
	return body
}

func load(t *testing.T, from catalog.Reader) *catalog.Table {
	table, err := from.Load(t.Context(), committest.Name, nil)
	require.NoError(t, err)
	return table
}
