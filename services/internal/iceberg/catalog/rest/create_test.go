package rest_test

import (
	"net/http"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func prepare(t *testing.T, outside catalog.External) (*catalog.Table, error) {
	return outside.Prepare(t.Context(), load(t, outside), tableAt(""))
}

func TestALocationIsNamedOnlyIfTheCatalogChoosesNone(t *testing.T) {
	likeGlue := func(namespace string) catalog.External {
		create := func(w http.ResponseWriter, r *http.Request) {
			location := decode[rest.CreateRequest](t, r).Location
			if location == "" {
				problem(http.StatusBadRequest, "InvalidInputException", "Location information cannot be null")(w, r)
				return
			}
			show(tableAt(location))(w, r)
		}
		return routes{loadRoute: noTable, createRoute: create, "GET /v1/namespaces/a": text(http.StatusOK, namespace)}.open(t, catalog.Options{})
	}

	table, err := prepare(t, likeGlue(`{"properties":{"location":"file:///theirs/a.db/"}}`))
	require.NoError(t, err)
	assert.Regexp(t, `^file:///theirs/a\.db/b\.\w+$`, table.Location)

	// Another namespace may have the same location, and a table that was renamed keeps its folder.
	namesake, err := prepare(t, likeGlue(`{"properties":{"location":"file:///theirs/a.db/"}}`))
	require.NoError(t, err)
	assert.NotEqual(t, table.Location, namesake.Location, "each would take the other's files for orphans")

	outside := likeGlue(`{"properties":{}}`)
	table, err = prepare(t, outside)
	require.NoError(t, err)
	assert.Contains(t, table.Location, outside.Records().URL("a/b."))
}

func TestATableThatSomeoneElseMadeFirstIsTaken(t *testing.T) {
	for _, status := range []int{http.StatusConflict, http.StatusBadRequest} {
		var asked atomic.Bool
		theirs := tableAt("file:///b")
		outside := routes{
			createRoute: func(w http.ResponseWriter, r *http.Request) {
				asked.Store(true)
				problem(status, "AlreadyExistsException", "")(w, r)
			},
			loadRoute: func(w http.ResponseWriter, r *http.Request) {
				if asked.Load() {
					show(theirs)(w, r)
					return
				}
				noTable(w, r)
			},
		}.open(t, catalog.Options{})
		table, err := prepare(t, outside)
		require.NoError(t, err)
		assert.Equal(t, theirs.UUID, table.UUID)
	}
}

func TestATableThatCannotBeMadeSaysWhy(t *testing.T) {
	_, err := prepare(t, routes{
		loadRoute:             noTable,
		"POST /v1/namespaces": problem(http.StatusForbidden, "ForbiddenException", "not yours"),
		createRoute:           problem(http.StatusNotFound, "NoSuchNamespaceException", ""),
	}.open(t, catalog.Options{}))
	assert.Regexp(t, "cannot create the namespace a: .* 403 not yours", err)

	hidden := routes{loadRoute: noTable, createRoute: problem(http.StatusConflict, "AlreadyExistsException", "")}
	_, err = prepare(t, hidden.open(t, catalog.Options{}))
	assert.Contains(t, fault.Hint(err), "let lakemill load the table")
}
