package expiry

import (
	"math"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func hours(count float64) *int64 { return new(int64(count * float64(time.Hour.Milliseconds()))) }

// hourly returns ten snapshots in a line, an hour apart. The last is current, and made now.
func hourly(now time.Time, refs map[string]catalog.Ref) *catalog.Metadata {
	m := &catalog.Metadata{CurrentSnapshotID: 10, Refs: refs}
	for id := int64(1); id <= 10; id++ {
		made := now.Add(time.Duration(id-10) * time.Hour)
		fields := catalog.SnapshotFields{ID: id, ParentID: new(id - 1), Sequence: id, TimestampMS: made.UnixMilli()}
		m.Snapshots = append(m.Snapshots, catalog.NewSnapshot(fields, nil))
	}
	return m
}

func TestABranchKeepsWhatItsOwnRetentionSays(t *testing.T) {
	now := time.Now()
	for _, c := range []struct {
		name string
		ref  catalog.Ref
		stay []int64
	}{
		{"audit", catalog.Ref{SnapshotID: 6}, []int64{6, 10}},
		{"audit", catalog.Ref{SnapshotID: 6, MinSnapshotsToKeep: new(3)}, []int64{4, 5, 6, 10}},
		{"audit", catalog.Ref{SnapshotID: 6, MaxSnapshotAgeMS: hours(5.5)}, []int64{5, 6, 10}},
		{"audit", catalog.Ref{SnapshotID: 3, MaxSnapshotAgeMS: new(int64(math.MaxInt64))}, []int64{1, 2, 3, 10}},
		{"main", catalog.Ref{SnapshotID: 10, MinSnapshotsToKeep: new(2)}, []int64{9, 10}},
		{"main", catalog.Ref{SnapshotID: 10, MaxSnapshotAgeMS: hours(2.5)}, []int64{8, 9, 10}},
	} {
		m := hourly(now, map[string]catalog.Ref{c.name: c.ref})
		dropUnlessNamed(m, toArchive(m, Retention{KeepCount: 1, MaxSnapshots: 100}, 10, now))
		var stay []int64
		for _, snapshot := range m.Snapshots {
			stay = append(stay, snapshot.ID)
		}
		assert.Equal(t, c.stay, stay, c.name)
	}
}

func TestOnlyRefsPastTheirAgeExpire(t *testing.T) {
	now := time.Now()
	require.Equal(t, []string{"old"}, expiredRefs(hourly(now, map[string]catalog.Ref{
		"old":     {SnapshotID: 2, MaxRefAgeMS: hours(7)},
		"young":   {SnapshotID: 4, MaxRefAgeMS: hours(7)},
		"forever": {SnapshotID: 1},
		"main":    {SnapshotID: 9, MaxRefAgeMS: hours(0.5)},
	}), now))
}

// replaceAll commits a file with one id in place of all others, and returns the snapshot's id.
func replaceAll(t *testing.T, table *committest.Table, id int) int64 {
	require.NoError(t, table.Finish(table.StageRewrite(committest.Columns(), committest.Row(id))))
	return table.Newest().CurrentSnapshotID
}

// expireAll archives and cleans with no retention but a grace, some time from now.
func expireAll(t *testing.T, table *committest.Table, grace, later time.Duration) *catalog.Table {
	retention := Retention{Grace: grace, KeepCount: 1, MaxSnapshots: 100}
	head, err := Archiver{Committer: table.Committer, Retention: retention}.Archive(t.Context(), table.Newest(), math.MaxInt64)
	require.NoError(t, err)
	cleaner := Cleaner{Committer: table.Committer}
	require.NoError(t, cleaner.DeleteExpired(t.Context(), head, retention, time.Now().Add(later)))
	require.NoError(t, cleaner.RemoveOrphans(t.Context(), 0))
	return head
}

func TestTheFilesOfWhatARefKeepsStayAndThoseOfAnExpiredTagGo(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(0)
	var snapshots []int64
	for id := range 5 {
		snapshots = append(snapshots, replaceAll(t, table, id))
	}
	table.Impose(func(next *catalog.Metadata) {
		next.Refs["expired"] = catalog.Ref{SnapshotID: snapshots[0], Type: catalog.Tag, MaxRefAgeMS: new(int64(1))}
		next.Refs["audit"] = catalog.Ref{SnapshotID: snapshots[2], Type: catalog.Branch, MinSnapshotsToKeep: new(2)}
	})
	time.Sleep(20 * time.Millisecond) // a snapshot can be dated a little ahead

	head := expireAll(t, table, 0, time.Minute)
	require.NotContains(t, head.Refs, "expired")
	require.Len(t, head.Snapshots, 3)
	var needed []string
	for _, id := range []int64{snapshots[1], snapshots[2], snapshots[4]} {
		files, err := head.LiveFiles(t.Context(), head.Snapshot(id))
		require.NoError(t, err)
		key, err := head.Key(files[0].FilePath())
		require.NoError(t, err)
		needed = append(needed, key)
	}
	require.ElementsMatch(t, needed, storetest.Keys(t, table.Store, "a/b/data/"))
}
