package maintenance

import (
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// age makes every snapshot so far older.
func (r *rig) age(by time.Duration) {
	r.amend(func(m *catalog.Metadata) {
		for i, snapshot := range m.Snapshots {
			older := *snapshot
			older.TimestampMS -= by.Milliseconds()
			m.Snapshots[i] = &older
		}
	})
}

func (r *rig) truncate() *catalog.Snapshot {
	change := r.Begin()
	change.Operation = commit.Delete
	change.Keyed = &commit.Keyed{Key: []int{1}, Truncated: true}
	for _, file := range r.Files() {
		change.Remove = append(change.Remove, file.FilePath())
	}
	require.NoError(r.T, r.Finish(change))
	return r.Newest().Current()
}

func (r *rig) changedRows(snapshot *catalog.Snapshot) (rows int) {
	version := scan.Version{Snapshot: snapshot, Columns: committest.Columns()}
	require.NoError(r.T, scan.Changes(r.T.Context(), r.Newest(), version, version.Columns, func([]byte) error {
		rows++
		return nil
	}))
	return rows
}

const keepAnHour = "snapshot.keep.duration=1h lakemill.clean.grace=0 " +
	"clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0"

func TestTheRowsThatATruncateRemovedStayForTheKeepDuration(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2)
	r.age(2 * time.Hour)
	truncate := r.truncate()
	r.tidy(keepAnHour)
	require.Equal(t, 2, r.changedRows(truncate))

	r.age(2 * time.Hour)
	r.tidy(keepAnHour)
	require.Empty(t, r.keys("a/b/data/"))
}

func TestTheRowsThatATruncateRemovedAfterARollbackStay(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2)
	first := r.Newest().CurrentSnapshotID
	require.NoError(t, r.compact(convert, nil))
	r.age(2 * time.Hour)
	require.NoError(t, r.Propose(committest.SetBranch(catalog.MainBranch, first)))
	truncate := r.truncate()
	r.tidy(keepAnHour)
	require.Equal(t, 2, r.changedRows(truncate))
}

func TestCleaning(t *testing.T) {
	setUp := func() *rig {
		r := newRig(t)
		for id := range int64(15) {
			r.Append(id)
		}
		require.NoError(t, r.compact("", nil))
		return r
	}
	for words, cleaned := range map[string]bool{
		atOnce:                                                 true,
		atOnce + "gc.enabled=false":                            false,
		atOnce + "hoodie.clean.automatic=false":                false,
		atOnce + "hoodie.archive.automatic=false":              false,
		atOnce + "hoodie.clean.async=true":                     false,
		"snapshot.keep.duration=0":                             false,
		"lakemill.snapshot.max-count=2 lakemill.clean.grace=0": false,
	} {
		r := setUp()
		r.tidy(words)
		require.Len(t, r.IDs(), 15)
		if cleaned {
			require.Len(t, r.keys("a/b/data/"), 1, words)
			require.Empty(t, r.keys("a/b/metadata/writer0"), words)
		} else {
			require.Len(t, r.keys("a/b/data/"), 16, words)
			require.Len(t, r.keys("a/b/metadata/writer0"), 30, words)
		}
		_, err := r.Store.Stat(t.Context(), file.VersionKey(committest.Name, 1))
		require.Equal(t, cleaned, err != nil, words)
		logged := 0
		require.NoError(t, r.Newest().History(t.Context(), 0, func(s *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
			logged++
			require.EqualValues(t, logged, s.Sequence)
			return true, nil
		}))
		require.Equal(t, 16, logged)
	}

	t.Run("the table's own gc.enabled", func(t *testing.T) {
		r := setUp()
		r.amend(func(m *catalog.Metadata) { m.Properties["gc.enabled"] = "false" })
		r.tidy(atOnce)
		require.Len(t, r.keys("a/b/data/"), 16)
	})
	t.Run("a tag keeps its files", func(t *testing.T) {
		r := setUp()
		tagged := r.Newest().Snapshots[2]
		r.amend(func(m *catalog.Metadata) { m.Refs["v1"] = catalog.Ref{SnapshotID: tagged.ID, Type: "tag"} })
		r.tidy(atOnce + "clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0")
		files, err := r.Newest().LiveFiles(t.Context(), r.Newest().Snapshot(tagged.ID))
		require.NoError(t, err)
		require.Len(t, files, 3)
		require.Len(t, r.keys("a/b/data/"), 4)
	})
	t.Run("nothing outside the folder", func(t *testing.T) {
		r := newRig(t)
		c := r.Stage(1)
		data, _, err := r.Store.Get(t.Context(), r.keys("a/b/data/")[0])
		require.NoError(t, err)
		require.NoError(t, r.Store.Put(t.Context(), "a/bc/theirs.avro", store.Bytes(data)))
		summary := datafile.Summary{Rows: 1, Bytes: int64(len(data))}
		c.Add[0], err = catalog.NewFile(r.Store.URL("a/bc/theirs.avro"), "avro", r.Spec, nil, summary)
		require.NoError(t, err)
		require.NoError(t, r.Finish(c))
		require.NoError(t, r.compact(convert, nil))
		r.tidy(atOnce + "clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0")
		require.Len(t, r.keys("a/bc/"), 1)
	})
	t.Run("orphans", func(t *testing.T) {
		r := setUp()
		underWay := r.Stage(99)
		require.NoError(t, r.Store.Put(t.Context(), "a/b/data/stray", store.Bytes(nil)))
		const enabled = "clean-orphan-file.enabled=true "
		for i, words := range []string{"", enabled, enabled + "clean-orphan-file.min-existing-time-minutes=0"} {
			r.tidy("lakemill.snapshot.max-count=2 " + words)
			require.Equal(t, i < 2, slices.Contains(r.keys("a/b/data/"), "a/b/data/stray"))
		}
		require.NoError(t, r.Finish(underWay))
		require.Len(t, r.IDs(), 16)
		require.Len(t, r.keys("a/b/data/"), 17, "archived snapshots keep their files")
	})
}
