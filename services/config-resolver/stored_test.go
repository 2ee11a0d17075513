package configresolver

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func TestSettingsAreReadFromTheWarehouseAlone(t *testing.T) {
	files := storetest.Dir(t)
	entries := []settings.Entry{{Table: "a.b", Key: "lakemill.source.stream", Value: "ORDERS"}}
	require.NoError(t, stored.Save(t.Context(), files, 0, &document{Entries: entries}))

	own, err := StoredSettings(t.Context(), files, "a.b")
	require.NoError(t, err)
	require.Equal(t, "ORDERS", own.SourceStream)
	other, err := StoredSettings(t.Context(), files, "a.c")
	require.NoError(t, err)
	require.Empty(t, other.SourceStream)
}
