package catalog_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const orders events.Table = "shop.orders"

type testWarehouse struct {
	catalog.FileCatalog
	t     *testing.T
	files store.Store
}

func newWarehouse(t *testing.T) testWarehouse {
	files := storetest.Dir(t)
	return testWarehouse{catalog.NewFileCatalog(files), t, files}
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
		table, err = w.Commit(w.t.Context(), table, withSnapshot(table.Metadata, 101+table.LastSequence))
		require.NoError(w.t, err)
	}
	return table
}

func withSnapshot(base *catalog.Metadata, id int64) *catalog.Metadata {
	next := base.Clone()
	if len(next.Schemas) == 0 {
		next.Schemas = []*catalog.Schema{catalog.NewSchema(schema.Stored{Root: committest.Columns()})}
		next.LastColumnID = 1
	}
	next.LastSequence++
	fields := catalog.SnapshotFields{ID: id, Sequence: next.LastSequence}
	next.Snapshots = append(next.Snapshots, catalog.NewSnapshot(fields, catalog.Summary{"operation": "append"}))
	next.SnapshotLog = append(next.SnapshotLog, catalog.SnapshotLogEntry{SnapshotID: id})
	committest.SetBranch(catalog.MainBranch, id)(next)
	return next
}

// without is the table as it is once some snapshots have left its metadata.
func without(table *catalog.Table, ids ...int64) *catalog.Table {
	next := table.Clone()
	for _, id := range ids {
		next.DropSnapshots(map[int64]bool{id: true})
	}
	return table.With(next)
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
	hint, _, err := w.files.Get(t.Context(), "shop/orders/metadata/version-hint.text")
	require.NoError(t, err)
	assert.Equal(t, "70", string(hint))
}

func TestTheSecondCommitOnOneVersionConflicts(t *testing.T) {
	w := newWarehouse(t)
	for range 2 { // The first round races to create the table.
		base := w.load(nil)
		winner := w.grow(base, 1)
		_, err := w.Commit(t.Context(), base, withSnapshot(base.Metadata, 999))
		require.ErrorIs(t, err, catalog.ErrConflict)
		require.Equal(t, winner.CurrentSnapshotID, w.load(nil).CurrentSnapshotID)
	}
}

func TestACommitToAVersionNumberThatWasCleanedAwayConflicts(t *testing.T) {
	w := newWarehouse(t)
	stale := w.grow(w.load(nil), 1)
	w.grow(stale, 3)
	require.NoError(t, w.files.Delete(t.Context(), catalog.VersionKey(orders, 1)))
	require.NoError(t, w.files.Delete(t.Context(), catalog.VersionKey(orders, 2)))
	_, err := w.Commit(t.Context(), stale, withSnapshot(stale.Metadata, 999))
	require.ErrorIs(t, err, catalog.ErrConflict)
	require.EqualValues(t, 104, w.load(stale).CurrentSnapshotID)
}

func TestADroppedTableLeavesOnlyItsPropertiesAndVersionNumberToTheNext(t *testing.T) {
	w := newWarehouse(t)
	old := w.grow(w.load(nil), 2)
	last := old.Clone()
	last.Properties[catalog.DroppedProperty] = "true"
	last.Properties["kept"] = "yes"
	dropped, err := w.Commit(t.Context(), old, last)
	require.NoError(t, err)
	require.False(t, w.load(old).Exists())
	require.NoError(t, w.Clear(t.Context(), dropped))
	require.Empty(t, storetest.Keys(t, w.files, "shop/orders/"))

	_, err = w.Commit(t.Context(), old, withSnapshot(old.Metadata, 999))
	require.ErrorIs(t, err, catalog.ErrConflict, "a writer that missed the drop must not bring the table back")

	again := w.grow(w.load(old), 1)
	assert.EqualValues(t, 4, again.Version)
	assert.NotEqual(t, old.UUID, again.UUID)
	assert.Len(t, again.Snapshots, 1)
	assert.Equal(t, "yes", again.Properties["kept"])
	names, err := catalog.OnceDropped(t.Context(), w.files)
	require.NoError(t, err)
	assert.Equal(t, map[events.Table]bool{orders: true}, names)
}

func TestUnreadableMetadataIsALastingErrorThatNamesTheFile(t *testing.T) {
	for _, content := range []string{`{"format-version":2,`, `{"format-version":2}`, `{"format-version":3}`} {
		w := newWarehouse(t)
		require.NoError(t, w.files.Put(t.Context(), catalog.VersionKey(orders, 1), store.Bytes([]byte(content))))
		_, err := w.Load(t.Context(), orders, nil)
		assert.ErrorContains(t, err, "v1.metadata.json")
		assert.Equal(t, fault.Permanent, fault.ClassOf(err))
	}
}

func TestHistoryGivesEachSnapshotOnceAndInOrderFromOverlappingSegments(t *testing.T) {
	w := newWarehouse(t)
	full := w.grow(w.load(nil), 6)
	require.NoError(t, full.Archive(t.Context(), w.files, full.Snapshots[0:3]))
	require.NoError(t, full.Archive(t.Context(), w.files, full.Snapshots[2:5]))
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
	w := newWarehouse(t)
	full := w.grow(w.load(nil), 3)
	table := without(full, 102)
	_, err := table.Landed(t.Context(), 999, 1)
	require.ErrorIs(t, err, catalog.ErrGap)

	require.NoError(t, full.Archive(t.Context(), w.files, full.Snapshots[1:2]))
	for id, want := range map[int64]bool{102: true, 103: true, 999: false} {
		landed, err := table.Landed(t.Context(), id, 1)
		require.NoError(t, err)
		assert.Equal(t, want, landed, id)
	}
}

func TestDiffSpellsAChangeInTheRESTProtocol(t *testing.T) {
	base := withSnapshot(withSnapshot(catalog.NewMetadata("/orders"), 101), 102)
	base.Properties = map[string]string{"same": "1", "changed": "1", "removed": "1"}
	next := withSnapshot(base, 103)
	next.Properties = map[string]string{"same": "1", "changed": "2"}
	next.DropSnapshots(map[int64]bool{101: true})
	request, err := json.Marshal(catalog.Diff(base, next))
	require.NoError(t, err)
	require.JSONEq(t, fmt.Sprintf(`{"requirements": [
		{"type": "assert-table-uuid", "uuid": %q},
		{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 102},
		{"type": "assert-current-schema-id", "current-schema-id": 0},
		{"type": "assert-last-assigned-field-id", "last-assigned-field-id": 1},
		{"type": "assert-default-spec-id", "default-spec-id": 0}
	], "updates": [
		{"action": "add-snapshot", "snapshot": {"snapshot-id": 103, "sequence-number": 3, "timestamp-ms": 0,
			"manifest-list": "", "schema-id": 0, "summary": {"operation": "append"}}},
		{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 103},
		{"action": "remove-snapshots", "snapshot-ids": [101]},
		{"action": "set-properties", "updates": {"changed": "2"}},
		{"action": "remove-properties", "removals": ["removed"]}
	]}`, base.UUID), string(request))
	require.Empty(t, catalog.Diff(base, base.Clone()).Updates)
}

func TestDiffAssertsWhatANewSchemaAndSpecWerePlannedOn(t *testing.T) {
	base := withSnapshot(catalog.NewMetadata("/orders"), 101)
	next := base.Clone()
	committest.SetColumns(committest.With(committest.Columns(), 2, "name", schema.String))(next)
	next.Specs = append(next.Specs, partition.Spec{ID: 1})
	next.DefaultSpecID = 1
	request := catalog.Diff(base, next)
	var actions []string
	for _, update := range request.Updates {
		actions = append(actions, update.Action)
	}
	assert.Equal(t, []string{"add-schema", "set-current-schema", "add-spec", "set-default-spec"}, actions)
	assert.Contains(t, request.Requirements, catalog.Requirement{Type: "assert-default-sort-order-id", SortOrderID: new(0)})
	assert.Contains(t, request.Requirements, catalog.Requirement{Type: "assert-last-assigned-partition-id", LastPartitionID: new(999)})
}
