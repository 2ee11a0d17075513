package expiry

import (
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestWhatIsArchived(t *testing.T) {
	now := time.Now()
	m := &catalog.Metadata{CurrentSnapshotID: 10, Refs: map[string]catalog.Ref{"v1": {SnapshotID: 2, Type: catalog.Tag}}}
	for id := int64(1); id <= 10; id++ {
		made := now.Add(time.Duration(id-10) * time.Hour)
		fields := catalog.SnapshotFields{ID: id, Sequence: id, TimestampMS: made.UnixMilli()}
		m.Snapshots = append(m.Snapshots, catalog.NewSnapshot(fields, nil))
	}
	const day = 24 * time.Hour
	for _, c := range []struct {
		retention Retention
		announced int64
		want      []int64
	}{
		{Retention{KeepDuration: day, KeepCount: 1, MaxSnapshots: 100}, 10, nil},
		{Retention{KeepDuration: 330 * time.Minute, KeepCount: 1, MaxSnapshots: 100}, 10, []int64{1, 3, 4}},
		{Retention{KeepCount: 1, MaxSnapshots: 100}, 10, []int64{1, 3, 4, 5, 6, 7, 8, 9}},
		{Retention{KeepCount: 6, MaxSnapshots: 100}, 10, []int64{1, 3, 4}},
		{Retention{KeepCount: 1, MaxSnapshots: 100}, 3, []int64{1, 3}},
		{Retention{KeepDuration: day, KeepCount: 1, MaxSnapshots: 8}, 10, []int64{1, 3, 4, 5}},
	} {
		var got []int64
		for _, snapshot := range toArchive(m, c.retention, c.announced, now) {
			got = append(got, snapshot.ID)
		}
		require.Equal(t, c.want, got, "%+v", c.retention)
	}
}

// replacedOnce returns a table whose first data file was replaced by a second, and whose first snapshot is archived.
func replacedOnce(t *testing.T, files store.Store) (*committest.Table, *catalog.Table) {
	table := committest.Open(t, files)
	first := table.Append(1)
	change := table.Stage(2)
	change.Remove = []string{first}
	require.NoError(t, table.Finish(change))

	archiver := Archiver{Committer: table.Committer, Retention: Retention{KeepCount: 1, MaxSnapshots: 2}}
	head, err := archiver.Archive(t.Context(), table.Newest(), 2)
	require.NoError(t, err)
	require.Len(t, head.Snapshots, 1)
	return table, head
}

func TestAReplacedFileStaysForTheKeepDurationAndTheGrace(t *testing.T) {
	table, head := replacedOnce(t, storetest.Dir(t))
	cleaner := Cleaner{Committer: table.Committer}
	dataFilesAfter := func(age time.Duration) []string {
		retention := Retention{KeepDuration: time.Hour, Grace: time.Hour}
		require.NoError(t, cleaner.DeleteExpired(t.Context(), head, retention, time.Now().Add(age)))
		return storetest.Keys(t, table.Store, "a/b/data/")
	}
	require.Len(t, dataFilesAfter(90*time.Minute), 2)
	require.Len(t, dataFilesAfter(150*time.Minute), 1)
	require.Equal(t, []int64{2}, table.IDs())
}

func TestCleaningThatFailedHalfwayIsFinishedByTheNextCall(t *testing.T) {
	files := storetest.Dir(t)
	table, head := replacedOnce(t, files)
	later := time.Now().Add(time.Minute)
	keepsLists := storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error {
		if op == "delete" && strings.Contains(key, "-list") {
			return assert.AnError
		}
		return do()
	}}
	failing := Cleaner{Committer: committest.Open(t, keepsLists).Committer}
	require.ErrorIs(t, failing.DeleteExpired(t.Context(), head, Retention{}, later), assert.AnError)
	before := storetest.Keys(t, files, "a/b/metadata/writer0")

	next := Cleaner{Committer: table.Committer}
	require.NoError(t, next.DeleteExpired(t.Context(), head, Retention{}, later))
	require.Len(t, storetest.Keys(t, files, "a/b/metadata/writer0"), len(before)-1)
	require.Equal(t, []int64{2}, table.IDs())
}

func TestOrphanRemovalLeavesArchivedSnapshotsAndWritesUnderWay(t *testing.T) {
	table, _ := replacedOnce(t, storetest.Dir(t))
	underWay := table.Stage(3)
	before := storetest.Keys(t, table.Store, "a/b/")
	require.NoError(t, table.Store.Put(t.Context(), "a/b/data/stray", store.Bytes(nil)))

	cleaner := Cleaner{Committer: table.Committer}
	require.NoError(t, cleaner.RemoveOrphans(t.Context(), time.Hour))
	require.Contains(t, storetest.Keys(t, table.Store, "a/b/"), "a/b/data/stray")
	require.NoError(t, cleaner.RemoveOrphans(t.Context(), 0))
	require.Equal(t, before, storetest.Keys(t, table.Store, "a/b/"))
	require.NoError(t, table.Finish(underWay))
}
