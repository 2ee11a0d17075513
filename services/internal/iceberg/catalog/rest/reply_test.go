package rest_test

import (
	"errors"
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestEachCatalogsWayToSayThatATableIsMissing(t *testing.T) {
	for kind, message := range map[string]string{
		"NoSuchTableException":     "Table does not exist: a.b",
		"NoSuchNamespaceException": "Namespace does not exist: a",
		"TableNotFound":            "",
		"TableActionForbidden":     "Table not found or action can_get_metadata forbidden",
		"EntityNotFoundException":  "Entity Not Found",
		"NotFoundException":        "The specified table does not exist.",
	} {
		outside := routes{loadRoute: problem(http.StatusNotFound, kind, message)}.open(t, catalog.Options{})
		assert.False(t, load(t, outside).Exists(), kind)
	}
}

func TestNoOther404PassesForAMissingTable(t *testing.T) {
	for name, answer := range map[string]http.HandlerFunc{
		"a proxy's page":       text(http.StatusNotFound, "<h1>Not Found</h1>"),
		"a proxy's JSON":       text(http.StatusNotFound, `{"message":"no route","error":"Not Found"}`),
		"a missing warehouse":  problem(http.StatusNotFound, "NoSuchWarehouseException", ""),
		"a lost metadata file": problem(http.StatusNotFound, "NotFoundException", "Location does not exist: s3://lake/table/1.json"),
	} {
		_, err := routes{loadRoute: answer}.open(t, catalog.Options{}).Load(t.Context(), committest.Name, nil)
		assert.ErrorContains(t, err, "answers 404", name)
	}
}

func TestTheClassOfACommitThatFails(t *testing.T) {
	for name, c := range map[string]struct {
		answer http.HandlerFunc
		want   fault.Class
	}{
		"throttled by AWS":  {problem(http.StatusBadRequest, "ThrottlingException", "Rate exceeded"), fault.Retryable},
		"a wrong request":   {problem(http.StatusBadRequest, "ValidationException", ""), fault.Permanent},
		"an unknown action": {problem(http.StatusInternalServerError, "UnsupportedOperationException", ""), fault.Permanent},
		"not implemented":   {text(http.StatusNotImplemented, ""), fault.Permanent},
		"any other trouble": {problem(http.StatusInternalServerError, "RuntimeException", ""), fault.Unknown},
	} {
		outside := routes{loadRoute: show(tableAt("file:///b")), commitRoute: c.answer}.open(t, catalog.Options{})
		base := load(t, outside)
		_, err := outside.Commit(t.Context(), base, committest.WithSnapshot(base.Metadata, 102))
		require.Error(t, err, name)
		assert.Equal(t, c.want, fault.ClassOf(err), name)
		assert.Equal(t, c.want == fault.Permanent, errors.Is(err, catalog.ErrRefused), name)
	}
}
