package registry_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/registry"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func TestTheURLChoosesTheCatalog(t *testing.T) {
	warehouse := storetest.Dir(t)
	opened, err := registry.Open(catalog.Options{}, warehouse)
	require.NoError(t, err)
	assert.IsType(t, file.Catalog{}, opened)

	opened, err = registry.Open(catalog.Options{URL: "http://127.0.0.1:1/api/v1/", Token: "secret"}, warehouse)
	require.NoError(t, err)
	assert.Equal(t, catalog.Address{URL: "http://127.0.0.1:1/api", NeedsToken: true}, opened.(catalog.External).Address())

	_, err = registry.Open(catalog.Options{URL: "thrift://127.0.0.1:1"}, warehouse)
	assert.ErrorContains(t, err, "take a URL such as")
}
