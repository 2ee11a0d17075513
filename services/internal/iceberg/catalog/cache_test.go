package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestFoldReadsOnlyTheManifestsThatAreNew(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	cache := catalog.NewManifestCache[int64](1)
	filesRead := 0
	rowsByManifest := func() []int64 {
		rows, err := cache.Fold(t.Context(), table.Newest(), func(rows int64, file catalog.File) (int64, error) {
			filesRead++
			return rows + file.Count(), nil
		})
		require.NoError(t, err)
		return rows
	}
	require.Empty(t, rowsByManifest())

	first := table.Append(1)
	table.Append(2, 3)
	require.Equal(t, []int64{1, 2}, rowsByManifest())
	table.Append(4, 5, 6)
	require.Equal(t, []int64{1, 2, 3}, rowsByManifest())
	require.Equal(t, 3, filesRead)

	replacement := table.Stage(7, 8, 9, 10)
	replacement.Remove = []string{first}
	require.NoError(t, table.Finish(replacement))
	require.Equal(t, []int64{0, 2, 3, 4}, rowsByManifest(), "a removed file is not live")
	require.Equal(t, 4, filesRead)
}

func TestFoldKeepsNothingOfAManifestThatFailed(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 2)
	cache := catalog.NewManifestCache[int64](1)
	_, err := cache.Fold(t.Context(), table.Newest(), func(int64, catalog.File) (int64, error) { return 99, assert.AnError })
	require.ErrorIs(t, err, assert.AnError)

	rows, err := cache.Fold(t.Context(), table.Newest(), func(_ int64, file catalog.File) (int64, error) { return file.Count(), nil })
	require.NoError(t, err)
	require.Equal(t, []int64{2}, rows)
}
