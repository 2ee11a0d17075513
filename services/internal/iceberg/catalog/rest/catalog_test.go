package rest_test

import (
	"encoding/json"
	"io"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// A proxy before the catalog may repeat a commit, and pass on only the refusal of the repeat.
func TestARefusedCommitIsSettledByReadingTheTableBack(t *testing.T) {
	files := storetest.Dir(t)
	table := committest.Open(t, files)
	table.Append(1)
	before := table.Newest()
	table.Append(2)
	after := table.Newest()

	commitAndRead := func(readBack *catalog.Table) error {
		var refused atomic.Bool
		server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			shown := before
			if refused.Load() {
				shown = readBack
			}
			switch {
			case r.URL.Path == "/v1/config":
				_, _ = io.WriteString(w, "{}")
			case r.Method == http.MethodPost || shown == nil:
				refused.Store(true)
				w.WriteHeader(http.StatusForbidden)
			default:
				answer := map[string]any{"metadata-location": shown.MetadataLocation, "metadata": shown.Metadata}
				assert.NoError(t, json.NewEncoder(w).Encode(answer))
			}
		}))
		defer server.Close()
		outside, err := rest.Open(catalog.Options{URL: server.URL}, files)
		require.NoError(t, err)
		base, err := outside.Load(t.Context(), committest.Name, nil)
		require.NoError(t, err)
		_, err = outside.Commit(t.Context(), base, after.Metadata)
		require.Error(t, err)
		return err
	}
	require.Equal(t, fault.Permanent, fault.ClassOf(commitAndRead(before)), "the table is unchanged")
	require.ErrorIs(t, commitAndRead(after), catalog.ErrConflict, "the caller then looks for its snapshot")
	require.Equal(t, fault.Unknown, fault.ClassOf(commitAndRead(nil)), "the table cannot be read")
}

func TestACommitHasTheCatalogDeleteOldMetadataFilesUnlessTheOwnerObjects(t *testing.T) {
	const property = "write.metadata.delete-after-commit.enabled"
	for _, c := range []struct {
		properties map[string]string
		want       []rest.Update
	}{
		{nil, []rest.Update{{Action: rest.SetProperties, Updates: map[string]string{property: "true"}}}},
		{map[string]string{property: "false"}, []rest.Update{}},
		{map[string]string{"gc.enabled": "false"}, []rest.Update{}},
	} {
		table := tableAt("file:///b")
		table.Properties = c.properties
		outside := routes{loadRoute: show(table), commitRoute: func(w http.ResponseWriter, r *http.Request) {
			assert.Equal(t, c.want, decode[rest.CommitRequest](t, r).Updates)
			show(table)(w, r)
		}}.open(t, catalog.Options{})
		base := load(t, outside)
		_, err := outside.Commit(t.Context(), base, base.Clone())
		require.NoError(t, err)
	}
}
