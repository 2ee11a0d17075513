package file_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const orders events.Table = "shop.orders"

type testWarehouse struct {
	file.Catalog
	t     *testing.T
	files store.Store
}

func newWarehouse(t *testing.T) testWarehouse {
	files := storetest.Dir(t)
	return testWarehouse{file.New(files), t, files}
}

func (w testWarehouse) load(known *catalog.Table) *catalog.Table {
	table, err := w.Load(w.t.Context(), orders, known)
	require.NoError(w.t, err)
	return table
}

// grow commits a number of snapshots. The id of each is 100 plus its sequence number.
func (w testWarehouse) grow(table *catalog.Table, commits int) *catalog.Table {
	for range commits {
		var err error
		table, err = w.Commit(w.t.Context(), table, committest.WithSnapshot(table.Metadata, 101+table.LastSequence))
		require.NoError(w.t, err)
	}
	return table
}

func TestATableExistsFromItsFirstCommit(t *testing.T) {
	w := newWarehouse(t)
	_, err := catalog.Read(t.Context(), w, orders)
	require.ErrorIs(t, err, catalog.ErrNoTable)

	first := w.grow(w.load(nil), 1)
	read, err := catalog.Read(t.Context(), w, orders)
	require.NoError(t, err)
	assert.Equal(t, first.UUID, read.UUID)
	assert.Equal(t, w.files.URL("shop/orders/metadata/v1.metadata.json"), read.MetadataLocation)
	names, err := w.Tables(t.Context())
	require.NoError(t, err)
	assert.Equal(t, []events.Table{orders}, names)
}

func TestLoadFindsTheNewestVersionWhateverWasKnown(t *testing.T) {
	w := newWarehouse(t)
	absent := w.load(nil)
	first := w.grow(absent, 1)
	recent := w.grow(first, 67)
	head := w.grow(recent, 2)
	for _, known := range []*catalog.Table{nil, absent, first, recent, head} {
		assert.EqualValues(t, 170, w.load(known).CurrentSnapshotID)
	}
	require.NoError(t, w.Hint(t.Context(), head))
	hint, _, err := w.files.Get(t.Context(), "shop/orders/metadata/version-hint.text")
	require.NoError(t, err)
	assert.Equal(t, "70", string(hint))
}

func TestTheSecondCommitOnOneVersionConflicts(t *testing.T) {
	w := newWarehouse(t)
	for range 2 { // The first round races to create the table.
		base := w.load(nil)
		winner := w.grow(base, 1)
		_, err := w.Commit(t.Context(), base, committest.WithSnapshot(base.Metadata, 999))
		require.ErrorIs(t, err, catalog.ErrConflict)
		require.Equal(t, winner.CurrentSnapshotID, w.load(nil).CurrentSnapshotID)
	}
}

func TestACommitToAVersionNumberThatWasCleanedAwayConflicts(t *testing.T) {
	w := newWarehouse(t)
	stale := w.grow(w.load(nil), 1)
	w.grow(stale, 3)
	require.NoError(t, w.files.Delete(t.Context(), file.VersionKey(orders, 1)))
	require.NoError(t, w.files.Delete(t.Context(), file.VersionKey(orders, 2)))
	_, err := w.Commit(t.Context(), stale, committest.WithSnapshot(stale.Metadata, 999))
	require.ErrorIs(t, err, catalog.ErrConflict)
	require.EqualValues(t, 104, w.load(stale).CurrentSnapshotID)
}

func TestADroppedTableLeavesOnlyItsPropertiesAndVersionNumberToTheNext(t *testing.T) {
	w := newWarehouse(t)
	old := w.grow(w.load(nil), 2)
	last := old.Clone()
	last.Properties[file.DroppedProperty] = "true"
	last.Properties["kept"] = "yes"
	dropped, err := w.Commit(t.Context(), old, last)
	require.NoError(t, err)
	require.False(t, w.load(old).Exists())
	require.NoError(t, w.Clear(t.Context(), dropped))
	require.Empty(t, storetest.Keys(t, w.files, "shop/orders/"))

	_, err = w.Commit(t.Context(), old, committest.WithSnapshot(old.Metadata, 999))
	require.ErrorIs(t, err, catalog.ErrConflict, "a writer that missed the drop must not bring the table back")

	again := w.grow(w.load(old), 1)
	assert.EqualValues(t, 4, again.Version)
	assert.NotEqual(t, old.UUID, again.UUID)
	assert.Len(t, again.Snapshots, 1)
	assert.Equal(t, "yes", again.Properties["kept"])
	names, err := file.OnceDropped(t.Context(), w.files)
	require.NoError(t, err)
	assert.Equal(t, map[events.Table]bool{orders: true}, names)
}

func TestUnreadableMetadataIsAPermanentErrorThatNamesTheFile(t *testing.T) {
	for _, content := range []string{`{"format-version":2,`, `{"format-version":2}`, `{"format-version":3}`} {
		w := newWarehouse(t)
		require.NoError(t, w.files.Put(t.Context(), file.VersionKey(orders, 1), store.Bytes([]byte(content))))
		_, err := w.Load(t.Context(), orders, nil)
		assert.ErrorContains(t, err, "v1.metadata.json")
		assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	}
}
