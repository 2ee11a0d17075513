package preview

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestTheLatestRowsAreLiveAndWithinTheLimits(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	latest := func(limits Limits) string {
		head := table.Newest()
		found, err := Latest(t.Context(), head, limits)
		require.NoError(t, err)
		var words []string
		for _, r := range found.Rows {
			words = append(words, row.Cells(head.Columns(), r)[0])
		}
		if found.FromStart {
			words = append(words, "from the start")
		}
		return strings.Join(words, " ")
	}
	const plenty = 1 << 20
	require.Empty(t, latest(Limits{Rows: 4, RowBytes: plenty, Files: 9, FileBytes: plenty}))

	table.Append(1)
	middle := table.Append(2, 2, 2)
	table.Append(3)
	table.Append(4)
	table.DeleteAt(map[string]int64{middle: 0})
	table.Delete(3)
	require.Equal(t, "4 2 2 1", latest(Limits{Rows: 9, RowBytes: plenty, Files: 9, FileBytes: plenty}))
	require.Equal(t, "4 2 2", latest(Limits{Rows: 9, RowBytes: plenty, Files: 3, FileBytes: plenty}))
	require.Equal(t, "4 2", latest(Limits{Rows: 2, RowBytes: plenty, Files: 9, FileBytes: plenty}))

	table.Append(5, 6, 7, 8)
	require.Equal(t, "8 7", latest(Limits{Rows: 2, RowBytes: plenty, Files: 9, FileBytes: plenty}))
	require.Equal(t, "8", latest(Limits{Rows: 2, RowBytes: 1, Files: 9, FileBytes: plenty}))
	require.Equal(t, "6 5 from the start", latest(Limits{Rows: 2, RowBytes: plenty, Files: 9, FileBytes: 1}))
}
