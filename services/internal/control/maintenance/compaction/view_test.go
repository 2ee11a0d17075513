package compaction

import (
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/view"
)

const (
	landsAvro = " lakemill.write.format=avro "
	// onlyFolds keeps the Parquet files, so that their deletes are folded.
	onlyFolds = " self-optimizing.fragment-ratio=1000000000 self-optimizing.major.trigger.duplicate-ratio=1 "
)

func (r *rig) view() *catalog.Table {
	loaded, err := new(view.Loader).Load(r.T.Context(), r.Store, r.Newest())
	require.NoError(r.T, err)
	return loaded
}

// idsOf reads a view, and requires that every engine could.
func (r *rig) idsOf(loaded *catalog.Table) []int64 {
	files, err := loaded.LiveFiles(r.T.Context(), loaded.Current())
	require.NoError(r.T, err)
	for _, file := range files {
		require.True(r.T, view.Takes(file), file.FilePath())
	}
	ids := []int64{}
	require.NoError(r.T, scan.Files(r.T.Context(), loaded, files, committest.Columns(), func(found []byte) error {
		word, _ := row.Word(found, 1)
		ids = append(ids, int64(word))
		return nil
	}))
	slices.Sort(ids)
	return ids
}

func (r *rig) requireView(ids ...int64) {
	r.T.Helper()
	require.Equal(r.T, append([]int64{}, ids...), r.idsOf(r.view()))
}

// duringRewrite calls change once, when the next compaction first reads a file.
func (r *rig) duringRewrite(change func()) {
	r.spy = func(op, _ string) {
		if op == "readat" {
			r.spy = func(string, string) {}
			change()
		}
	}
}

// clean expires all that it can, as if it were some time later.
func (r *rig) clean(grace, later time.Duration) {
	retention := expiry.Retention{Grace: grace, KeepCount: 1, MaxSnapshots: 1}
	head, err := expiry.Archiver{Committer: r.Committer, Retention: retention}.Archive(r.T.Context(), r.Newest(), math.MaxInt64)
	require.NoError(r.T, err)
	cleaner := expiry.Cleaner{Committer: r.Committer}
	require.NoError(r.T, cleaner.DeleteExpired(r.T.Context(), head, retention, time.Now().Add(later)))
	require.NoError(r.T, cleaner.RemoveOrphans(r.T.Context(), 0))
}

func TestTheViewHasTheRowsThatWerePlannedOn(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2, 3)
	r.Delete(2)
	planned := r.Newest().CurrentSnapshotID
	r.requireView()

	r.duringRewrite(func() {
		r.Delete(1)
		r.Append(4)
	})
	require.NoError(t, r.compact(convert, nil))
	require.Equal(t, []int64{3, 4}, r.IDs())
	r.requireView(1, 3)
	require.Equal(t, planned, r.view().CurrentSnapshotID)
}

func TestDeletesAloneMoveTheView(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2, 3)
	require.NoError(t, r.compact(convert+onlyFolds, nil))
	data := r.Files()[0].FilePath()

	require.NoError(t, r.Finish(r.StageDeleteAt(data, 0)))
	require.NoError(t, r.compact(convert+onlyFolds, nil))
	r.requireView(2, 3)

	r.Delete(3)
	require.NoError(t, r.compact(convert+onlyFolds, nil))
	r.requireView(2)
	require.Equal(t, data, r.Files()[0].FilePath())
}

func TestAPlanThatLeavesAvroInSomePartitionDoesNotMoveTheView(t *testing.T) {
	r := newRig(t)
	words := r.byTens() + landsAvro + "self-optimizing.minor.trigger.file-count=2"
	r.Append(1)
	require.NoError(t, r.compact(words, &task.Progress{}))
	r.Append(2)
	r.Append(11)
	require.NoError(t, r.compact(words, nil))
	require.Len(t, r.Files(), 2)
	r.requireView(1)

	require.NoError(t, r.compact(words+convert, nil))
	r.requireView(1, 2, 11)
}

func TestTheViewFollowsCommitsThatNeedNoConversion(t *testing.T) {
	r := newRig(t)
	const words = landsAvro + onlyFolds
	requireMove := func(ids ...int64) {
		t.Helper()
		require.True(t, viewMayMoveAsItIs(r.Newest(), settingstest.Resolve(t, words).Table))
		require.NoError(t, r.compact(words, nil))
		r.requireView(ids...)
		require.False(t, viewLags(r.Newest(), settingstest.Resolve(t, words).Table))
	}
	r.Append(1)
	require.NoError(t, r.compact(words, &task.Progress{}))
	converted := r.Newest().CurrentSnapshotID

	require.NoError(t, r.Propose(r.Insert(datafile.Parquet, committest.Columns(), committest.Row(2))))
	requireMove(1, 2)
	require.NoError(t, r.Propose(committest.SetBranch(catalog.MainBranch, converted)))
	requireMove(1)
	require.NoError(t, r.Propose(committest.SetColumns(committest.With(committest.Columns(), 2, "note", schema.String))))
	requireMove(1)
	require.NotNil(t, r.view().Columns().Find("note"))

	truncate := r.Begin()
	truncate.Columns = r.Head().Columns()
	truncate.Operation = commit.Delete
	truncate.Remove = []string{r.Files()[0].FilePath()}
	require.NoError(t, r.Finish(truncate))
	requireMove()

	version := r.Newest().Version
	require.NoError(t, r.compact(words, nil))
	require.Equal(t, version, r.Newest().Version, "a view that is up to date stays")
}

func TestTheViewKeepsItsColumnsThroughAChangeOfType(t *testing.T) {
	r := newRig(t)
	require.NoError(t, r.Finish(r.StageRows(committest.With(committest.Columns(), 2, "price", schema.Long), committest.Row(1, 10))))
	require.NoError(t, r.compact(convert, nil))
	require.NoError(t, r.Finish(r.StageRewrite(committest.With(committest.Columns(), 3, "price", schema.Double), committest.Row(1, 10.5))))
	r.clean(0, time.Minute)
	require.Equal(t, 2, r.view().Columns().Find("price").Last().ID)
	r.requireView(1)

	require.NoError(t, r.compact(convert, nil))
	require.Equal(t, 3, r.view().Columns().Find("price").Last().ID)
}

func TestATableThatEveryEngineReadsGetsNoView(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	require.NoError(t, r.compact(convert, nil))
	r.Impose(func(next *catalog.Metadata) { delete(next.Properties, view.Property) })
	require.NoError(t, r.Propose(r.Insert(datafile.Parquet, committest.Columns(), committest.Row(2))))
	require.NoError(t, r.compact("", &task.Progress{}))
	require.Len(t, r.Files(), 1)
	require.False(t, view.HasMoved(r.Newest()))

	require.NoError(t, r.compact(landsAvro, nil))
	r.requireView(1, 2)
}

func TestAViewsFilesStayUntilAGraceAfterItHasMovedOn(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	r.requireView()
	require.NoError(t, r.compact(convert, nil))
	first := r.view()
	require.NoError(t, r.Finish(r.StageRewrite(committest.Columns(), committest.Row(2))))
	r.Append(3)
	r.clean(time.Hour, 100*time.Hour)
	require.Equal(t, []int64{1}, r.idsOf(first), "the current version is kept at any age")
	require.Len(t, r.keys("a/b/data/"), 3, "cleaning goes on past the view")

	require.NoError(t, r.compact(convert, nil))
	r.clean(time.Hour, 30*time.Minute)
	require.Equal(t, []int64{1}, r.idsOf(first))

	retention := expiry.Retention{Grace: time.Hour}
	cleaner := expiry.Cleaner{Committer: r.Committer}
	require.NoError(t, cleaner.DeleteExpired(t.Context(), r.Newest(), retention, time.Now().Add(2*time.Hour)))
	require.Len(t, r.keys("a/b/data/"), 1)
	for _, key := range r.keys("a/b/read-optimized/") {
		require.Contains(t, key, "/00002-")
	}
	r.requireView(2, 3)
}

func TestTheViewDoesNotMoveToFilesThatWereCleanedMeanwhile(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	r.spy = func(op, key string) {
		if op == "put" && strings.Contains(key, "read-optimized") {
			r.spy = func(string, string) {}
			require.NoError(t, r.Finish(r.StageRewrite(committest.Columns(), committest.Row(2))))
			r.clean(0, time.Minute)
		}
	}
	require.NoError(t, r.compact(convert+"snapshot.keep.duration=0 lakemill.clean.grace=0", nil))
	require.False(t, view.HasMoved(r.Newest()))
	require.Empty(t, r.keys("a/b/read-optimized/"))
}

func TestATagOnThePlannedSnapshotDoesNotVouchForTheRewrittenFiles(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	require.NoError(t, r.Propose(committest.SetBranch("kept", r.Newest().CurrentSnapshotID)))
	r.spy = func(op, key string) {
		if op == "put" && strings.Contains(key, "read-optimized") {
			r.spy = func(string, string) {}
			require.NoError(t, r.Finish(r.StageRewrite(committest.Columns(), committest.Row(2))))
			r.clean(0, time.Minute)
		}
	}
	require.NoError(t, r.compact(convert+"snapshot.keep.duration=0 lakemill.clean.grace=0", nil))
	r.requireView()
}

func TestAFullRewriteMakesALostViewAgainAlsoWithNothingToRewrite(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	r.Delete(1)
	require.NoError(t, r.compact(convert, nil))
	require.NoError(t, r.compact(convert, nil))
	require.Empty(t, r.Files())
	for _, key := range r.keys("a/b/read-optimized/") {
		require.NoError(t, r.Store.Delete(t.Context(), key))
	}

	require.NoError(t, r.compact(convert, &task.Progress{Request: task.Request{Task: task.Optimize{Full: true}}}))
	r.requireView()
}

func TestOfTwoCompactorsTheEarlierPlanDoesNotTakeTheViewBack(t *testing.T) {
	r := newRig(t)
	r.Append(1)
	r.spy = func(op, key string) {
		if op == "put" && strings.Contains(key, "read-optimized") {
			r.spy = func(string, string) {}
			r.Append(2)
			require.NoError(t, r.compact(convert, nil))
		}
	}
	require.NoError(t, r.compact(convert, nil))
	r.requireView(1, 2)
}

func TestTheViewEqualsTheTableAtItsSnapshot(t *testing.T) {
	for seed := range uint64(4) {
		r := newRig(t)
		random := rand.New(rand.NewPCG(seed, 0))
		live := map[int64]bool{}
		rowsAt := map[int64][]int64{catalog.NoSnapshot: {}}
		note := func() {
			rowsAt[r.Newest().CurrentSnapshotID] = slices.AppendSeq([]int64{}, slices.Values(slices.Sorted(maps.Keys(live))))
		}
		change := func() {
			id := random.Int64N(12)
			if live[id] {
				r.Delete(id)
				delete(live, id)
			} else if !live[id+100] {
				r.Append(id, id+100)
				live[id] = true
				live[id+100] = true
			}
			note()
		}
		for range 12 {
			change()
			change()
			planned := r.Newest().CurrentSnapshotID
			r.duringRewrite(change)
			words := []string{convert, convert + onlyFolds, "self-optimizing.minor.trigger.file-count=3"}[random.IntN(3)]
			require.NoError(t, r.compact(words, nil))
			r.spy = func(string, string) {}
			note()
			if random.IntN(2) == 0 {
				r.clean(0, time.Minute)
			}

			loaded := r.view()
			require.Equal(t, rowsAt[loaded.CurrentSnapshotID], r.idsOf(loaded), "seed %d", seed)
			if strings.Contains(words, convert) {
				require.Equal(t, planned, loaded.CurrentSnapshotID, "seed %d", seed)
			}
		}
	}
}
