package rest_test

import (
	"net/http"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

func TestACatalogThatIsUnfitIsRefusedAtTheStart(t *testing.T) {
	const tableRoute = "/v1/{prefix}/namespaces/{namespace}/tables/{table}"
	for config, refusal := range map[string]string{
		`{"overrides":{"nessie.is-nessie-catalog":"true"}}`:                          "is Nessie",
		`{"endpoints":["GET ` + tableRoute + `","POST ` + tableRoute + `/metrics"]}`: "takes no commits",
		`{"endpoints":["GET ` + tableRoute + `","POST ` + tableRoute + `"]}`:         "",
	} {
		outside := routes{configRoute: text(http.StatusOK, config), loadRoute: show(tableAt("file:///b"))}.open(t, catalog.Options{})
		caveats, err := outside.Connect(t.Context())
		assert.Empty(t, caveats)
		assert.True(t, load(t, outside).Exists(), "its tables can still be read")
		if refusal == "" {
			assert.NoError(t, err)
			continue
		}
		assert.ErrorContains(t, err, refusal)
		assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	}
}

func TestS3TablesComesWithACaveat(t *testing.T) {
	for _, warehouse := range []string{"arn:aws:s3tables:eu-west-1:123456789012:bucket/lake", "123456789012:s3tablescatalog/lake"} {
		caveats, err := routes{}.open(t, catalog.Options{Warehouse: warehouse}).Connect(t.Context())
		require.NoError(t, err)
		require.Len(t, caveats, 1)
		assert.Contains(t, caveats[0], "deletes unused files itself")
	}
}
