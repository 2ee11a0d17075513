package remote_test

import (
	"bytes"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/remote"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/registry"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

// serve returns a warehouse, and a client that reads it over a bus.
func serve(t *testing.T) (store.Store, store.Reader) {
	files := storetest.Dir(t)
	tables, err := registry.Open(catalog.Options{}, files)
	require.NoError(t, err)
	b := bustest.Connect(t, bustest.Server(t))
	endpoints, err := b.Register(t.Context(), "service", "1.0.0", "")
	require.NoError(t, err)
	t.Cleanup(endpoints.Stop)
	require.NoError(t, remote.Serve(endpoints, tables))
	client, err := remote.Warehouse(t.Context(), b)
	require.NoError(t, err)
	return files, client.Files()
}

func TestAClientReadsWhatTheWarehouseHas(t *testing.T) {
	files, client := serve(t)
	// This takes several reads, and is larger than one message.
	content := bytes.Repeat([]byte("0123456789\n"), 900_000)
	require.NoError(t, files.Put(t.Context(), "a/b/file", store.Bytes(content)))

	whole, _, err := client.Get(t.Context(), "a/b/file")
	require.NoError(t, err)
	assert.True(t, bytes.Equal(content, whole))
	part := make([]byte, len(content)-3)
	require.NoError(t, client.ReadAt(t.Context(), "a/b/file", part, 3))
	assert.True(t, bytes.Equal(content[3:], part))

	assert.ErrorIs(t, client.ReadAt(t.Context(), "a/b/file", make([]byte, 2), int64(len(content)-1)), store.ErrTooShort)
	_, err = client.Stat(t.Context(), "a/b/other")
	assert.ErrorIs(t, err, store.ErrNotFound)
}

func TestTheStoredSettingsAreNotServed(t *testing.T) {
	files, client := serve(t)
	require.NoError(t, files.Put(t.Context(), "_lakemill/settings/1.json", store.Bytes([]byte("secret"))))
	for _, key := range []string{"_lakemill/settings/1.json", "/_Lakemill//SETTINGS/1.json"} {
		_, _, err := client.Get(t.Context(), key)
		assert.ErrorContains(t, err, "not served")
	}
}
