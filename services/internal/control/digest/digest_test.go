package digest

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestADigestFollowsItsTable(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	d, err := Read(t.Context(), table.Catalog, committest.Name)
	require.NoError(t, err)
	assert.False(t, d.Exists)
	assert.Nil(t, d.LastCommit)

	table.Append(1, 2)
	committest.Open(t, table.Store).Append(3)
	d, err = Read(t.Context(), table.Catalog, committest.Name)
	require.NoError(t, err)
	assert.True(t, d.Exists)
	assert.EqualValues(t, 3, d.Rows)
	assert.Equal(t, table.Newest().Current().Time(), *d.LastCommit)
}
