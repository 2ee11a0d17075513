package catalog_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// newTable has the snapshots 101, 102 and so on, with the sequence numbers 1, 2 and so on.
func newTable(files store.Store, snapshots int64) *catalog.Table {
	metadata := catalog.NewMetadata("/orders")
	for i := range snapshots {
		metadata = committest.WithSnapshot(metadata, 101+i)
	}
	return catalog.NewTable(files, catalog.Identity{Name: "shop.orders"}, metadata)
}

// without is the table as it is once some snapshots have left its metadata.
func without(table *catalog.Table, ids ...int64) *catalog.Table {
	next := table.Clone()
	for _, id := range ids {
		next.DropSnapshots(map[int64]bool{id: true})
	}
	return table.With(next)
}

func TestHistoryGivesEachSnapshotOnceAndInOrderFromOverlappingSegments(t *testing.T) {
	files := storetest.Dir(t)
	full := newTable(files, 6)
	require.NoError(t, full.Archive(t.Context(), files, full.Snapshots[0:3]))
	require.NoError(t, full.Archive(t.Context(), files, full.Snapshots[2:5]))
	table := without(full, 101, 103, 104) // 102 stays, as one with a tag does.
	all := []int64{101, 102, 103, 104, 105, 106}
	for after := range int64(7) {
		ids := []int64{}
		require.NoError(t, table.History(t.Context(), after, func(s *catalog.Snapshot, written *catalog.Schema) (bool, error) {
			assert.True(t, written.Root.Equal(committest.Columns()))
			ids = append(ids, s.ID)
			return true, nil
		}))
		assert.Equal(t, all[after:], ids)
	}
	assert.Equal(t, []catalog.SnapshotLogEntry{{SnapshotID: 105}, {SnapshotID: 106}}, table.SnapshotLog, "the log may have no holes")
}

func TestLandedSaysNoOnlyIfTheHistoryIsWhole(t *testing.T) {
	files := storetest.Dir(t)
	full := newTable(files, 3)
	table := without(full, 102)
	_, err := table.Landed(t.Context(), 999, 1)
	require.ErrorIs(t, err, catalog.ErrGap)

	require.NoError(t, full.Archive(t.Context(), files, full.Snapshots[1:2]))
	for id, want := range map[int64]bool{102: true, 103: true, 999: false} {
		landed, err := table.Landed(t.Context(), id, 1)
		require.NoError(t, err)
		assert.Equal(t, want, landed, id)
	}
}
