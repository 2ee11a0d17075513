package scan_test

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

func TestEqualityDeletesPastTheLimitOfKeys(t *testing.T) {
	table, random, live := committest.Open(t, storetest.Dir(t)), rand.New(rand.NewPCG(3, 4)), []int64{}
	for range 12 {
		var added, deleted []int64
		for range 8 {
			added, deleted = append(added, random.Int64N(40)), append(deleted, random.Int64N(40))
		}
		table.Append(added...)
		table.Delete(deleted...)
		live = slices.DeleteFunc(append(live, added...), func(id int64) bool { return slices.Contains(deleted, id) })
	}
	require.NotEmpty(t, live)
	for _, limit := range []int{1, 5, 20, 1000} {
		files := table.Files()
		deletes, found := scan.NewDeletes(table.Newest(), files), []int64{}
		deletes.LimitKeys(limit)
		for _, file := range slices.DeleteFunc(files, func(f catalog.File) bool { return !f.IsData() }) {
			require.NoError(t, deletes.File(t.Context(), file, committest.Columns(), func(r []byte) error {
				id, _ := row.Word(r, 1)
				found = append(found, int64(id))
				return nil
			}))
		}
		require.Equal(t, live, found, limit)
	}
}
