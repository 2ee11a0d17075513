package pipeline

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestALargeTableIsNotWidened(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 1<<60)
	for limit, want := range map[int64]bool{widenLimit: true, 10: false} {
		got, err := widens(t.Context(), table.Newest(), 1, limit)
		require.NoError(t, err)
		require.Equal(t, want, got)
	}
}

func TestAColumnWithAValueThatADoubleWouldRoundIsNotWidened(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1, 1<<60+1)
	got, err := widens(t.Context(), table.Newest(), 1, widenLimit)
	require.NoError(t, err)
	require.False(t, got)
}
