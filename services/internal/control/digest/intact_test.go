package digest

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestDamageToAQuietTablesMetadataIsFoundWithinAMinute(t *testing.T) {
	ctx := t.Context()
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	head := table.Head()
	var checks MetadataChecks
	checked := time.Now().Add(time.Hour)
	require.True(t, checks.isIntact(ctx, head, checked))

	require.NoError(t, table.Store.Put(ctx, file.VersionKey(head.Name, head.Version), store.Bytes([]byte("{damaged"))))
	require.True(t, checks.isIntact(ctx, head, checked.Add(time.Second)), "the store is not asked again so soon")
	require.False(t, checks.isIntact(ctx, head, checked.Add(time.Minute)))
	require.False(t, checks.isIntact(ctx, head, checked.Add(time.Minute+time.Second)), "a failed check does not count as one")
}
