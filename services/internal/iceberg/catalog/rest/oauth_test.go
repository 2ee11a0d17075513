package rest_test

import (
	"io"
	"net/http"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

func TestASecretIsHiddenWhereAServerQuotesTheRequestForAToken(t *testing.T) {
	quote := func(w http.ResponseWriter, r *http.Request) {
		form, _ := io.ReadAll(r.Body)
		text(http.StatusBadGateway, string(form))(w, r)
	}
	outside := routes{"POST /v1/oauth/tokens": quote}.open(t, catalog.Options{Credential: "id:hunter2+a/b="})
	_, err := outside.Connect(t.Context())
	require.ErrorContains(t, err, "client_secret=***")
	require.NotContains(t, err.Error(), "hunter2")
}
