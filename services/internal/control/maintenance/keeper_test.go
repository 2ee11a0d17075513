package maintenance

import (
	"cmp"
	"log/slog"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// rig is a table with a writer, and a keeper whose rounds the test calls.
type rig struct {
	*committest.Table
	keeper *Maintainer
	// spy sees the keeper's calls of the store before they happen.
	spy func(op, key string)
}

func newRig(t *testing.T) *rig {
	files, b := storetest.Dir(t), bustest.Connect(t, bustest.Server(t))
	r := &rig{Table: committest.Open(t, files), spy: func(string, string) {}}
	watched := storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error { r.spy(op, key); return do() }}
	env := service.Env{Bus: b, Store: watched, Locks: &lock.Providers{}, Log: slog.New(slog.DiscardHandler), Metrics: prometheus.NewRegistry(), Scratch: t.TempDir()}
	r.keeper = NewScheduler(env, nil, &job.Gate{}, Inline).Keeper(committest.Open(t, watched).Committer, &outbox.Outbox{Bus: b})
	return r
}

func (r *rig) compact(words string, o *task.Progress) error {
	return (&compactor{Maintainer: r.keeper}).compact(r.T.Context(), settingstest.Resolve(r.T, words).Table, o)
}

func (r *rig) tidy(words string) {
	_, err := (&historian{Maintainer: r.keeper}).round(r.T.Context(), settingstest.Resolve(r.T, words).Table)
	require.NoError(r.T, err)
}

func (r *rig) amend(edit func(*catalog.Metadata)) {
	_, err := r.Amend(r.T.Context(), nil, func(_ *catalog.Table, next *catalog.Metadata) (bool, error) { edit(next); return true, nil })
	require.NoError(r.T, err)
}

func (r *rig) keys(prefix string) []string { return storetest.Keys(r.T, r.Store, prefix) }

func (r *rig) byTens() string {
	r.Spec = partition.Spec{Fields: []partition.Field{{SourceID: 1, ID: 1000, Name: "id_trunc_10", Transform: "truncate[10]"}}}
	return " lakemill.partition-by=truncate(10,id) "
}

const (
	convert = " self-optimizing.rewrite-all-avro=true "
	atOnce  = " snapshot.keep.duration=0 lakemill.clean.grace=0 "
)

func TestAppendsDoNotDisturbARewrite(t *testing.T) {
	r, reads := newRig(t), 0
	r.Append(1, 2)
	r.spy = func(op, key string) {
		if op == "readat" {
			reads++
			r.Append(10)
		}
	}
	require.NoError(t, r.compact(convert, nil))
	require.Equal(t, 1, reads)
	require.Equal(t, []int64{1, 2, 10}, r.IDs())
	require.Equal(t, commit.Replace, r.Newest().Current().Summary()["operation"])
}

func TestARewriteThatLosesARaceChangesNothing(t *testing.T) {
	r := newRig(t)
	path := r.Append(1, 2)
	r.spy = func(op, _ string) {
		if op == "readat" {
			r.spy = func(string, string) {}
			c := r.Stage(1)
			c.Remove = []string{path}
			require.NoError(t, r.Finish(c))
		}
	}
	require.NoError(t, r.compact(convert, nil))
	require.Equal(t, []int64{1}, r.IDs())
	require.Len(t, r.keys("a/b/data/upkeep"), 1, "only the second plan's file is there")
}

func TestDeletesAreFoldedIn(t *testing.T) {
	r := newRig(t)
	const avro = "write.format.default=avro self-optimizing.major.trigger.duplicate-ratio=0.3"
	many, few := r.Append(0, 1, 2, 3), r.Append(10, 11, 12, 13)
	require.NoError(t, r.Finish(r.StageDeleteAt(many, 0, 1)))
	require.NoError(t, r.Finish(r.StageDeleteAt(few, 0)))
	require.NoError(t, r.compact(avro, nil))
	require.Equal(t, []int64{2, 3, 11, 12, 13}, r.IDs())
	require.Len(t, r.Files(), 3, "the file with few deletes stays, with its delete file")

	r.Delete(2, 12)
	r.Append(2)
	require.NoError(t, r.compact(avro, &task.Progress{}))
	require.Equal(t, []int64{2, 3, 11, 13}, r.IDs())
	require.Len(t, r.Files(), 1)
}

func TestADamagedFileStaysAndTheRestGoesOn(t *testing.T) {
	r := newRig(t)
	words := r.byTens() + convert
	r.Append(1)
	damaged := r.Append(2)
	r.Append(11)
	require.NoError(t, os.Truncate(strings.TrimPrefix(damaged, "file://"), 100))
	require.ErrorContains(t, r.compact(words, nil), damaged)
	var formats []string
	for _, file := range r.Files() {
		formats = append(formats, string(file.Format()))
	}
	require.ElementsMatch(t, []string{"avro", "parquet", "parquet"}, formats)
}

func TestPartitionStatisticsSpareTheManifests(t *testing.T) {
	for _, enabled := range []bool{true, false} {
		r, manifests := newRig(t), 0
		words := r.byTens() + "hoodie.metadata.enable=" + map[bool]string{true: "true", false: "false"}[enabled]
		for id := range int64(6) {
			r.Append(7*id, 7*id)
		}
		require.NoError(t, r.compact(words, nil))
		r.spy = func(op, key string) {
			if op == "get" && strings.Contains(key, "-added") {
				manifests++
			}
		}
		require.NoError(t, r.compact(words, nil))
		require.Equal(t, map[bool]int{false: 6}[enabled], manifests, "a plan by a new keeper")

		r.Append(-5)
		head, err := r.keeper.committer.Load(t.Context())
		require.NoError(t, err)
		manifests = 0
		got, err := partitionstats.Read(t.Context(), head)
		require.NoError(t, err)
		require.Equal(t, partitionstats.Of(head, r.Files()), got)
		require.Equal(t, map[bool]int{true: 1, false: 7}[enabled], manifests, "what describe reads")
	}
}

func TestWhatIsArchived(t *testing.T) {
	now, m := time.Now(), &catalog.Metadata{CurrentSnapshotID: 10, Refs: map[string]catalog.Ref{"v1": {SnapshotID: 2, Type: "tag"}}}
	for id := int64(1); id <= 10; id++ {
		m.Snapshots = append(m.Snapshots, catalog.NewSnapshot(catalog.SnapshotFields{ID: id, Sequence: id, TimestampMS: now.Add(time.Duration(id-10) * time.Hour).UnixMilli()}, nil))
	}
	for _, c := range []struct {
		words     string
		announced int64
		want      []int64
	}{
		{"", 10, nil},
		{"snapshot.keep.duration=330min", 10, []int64{1, 3, 4}},
		{"snapshot.keep.duration=0", 10, []int64{1, 3, 4, 5, 6, 7, 8, 9}},
		{"snapshot.keep.duration=0 snapshot.keep.min-count=6", 10, []int64{1, 3, 4}},
		{"snapshot.keep.duration=0", 3, []int64{1, 3}},
		{"lakemill.snapshot.max-count=8", 10, []int64{1, 3, 4, 5}},
	} {
		var got []int64
		for _, snapshot := range toArchive(m, settingstest.Resolve(t, c.words).Maintenance, c.announced, now) {
			got = append(got, snapshot.ID)
		}
		require.Equal(t, c.want, got, c.words)
	}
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
		atOnce: true, atOnce + "gc.enabled=false": false, atOnce + "hoodie.clean.automatic=false": false, atOnce + "hoodie.archive.automatic=false": false,
		atOnce + "hoodie.clean.async=true": false, "snapshot.keep.duration=0": false, "lakemill.snapshot.max-count=2 lakemill.clean.grace=0": false,
	} {
		r := setUp()
		r.tidy(words)
		require.Len(t, r.IDs(), 15)
		require.Len(t, r.keys("a/b/data/"), map[bool]int{true: 1, false: 16}[cleaned], words)
		require.Len(t, r.keys("a/b/metadata/writer0"), map[bool]int{true: 0, false: 30}[cleaned], words)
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
		c.Add[0], err = catalog.NewFile(r.Store.URL("a/bc/theirs.avro"), "avro", r.Spec, nil, datafile.Summary{Rows: 1, Bytes: int64(len(data))})
		require.NoError(t, cmp.Or(err, r.Finish(c), r.compact(convert, nil)))
		r.tidy(atOnce + "clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0")
		require.Len(t, r.keys("a/bc/"), 1)
	})
	t.Run("orphans", func(t *testing.T) {
		r := setUp()
		underWay := r.Stage(99)
		require.NoError(t, r.Store.Put(t.Context(), "a/b/data/stray", store.Bytes(nil)))
		for i, words := range []string{"", "clean-orphan-file.enabled=true", "clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0"} {
			r.tidy("lakemill.snapshot.max-count=2 " + words)
			require.Equal(t, i < 2, slices.Contains(r.keys("a/b/data/"), "a/b/data/stray"))
		}
		require.NoError(t, r.Finish(underWay))
		require.Len(t, r.IDs(), 16)
		require.Len(t, r.keys("a/b/data/"), 17, "archived snapshots keep their files")
	})
}

// In an outside catalog nothing keeps an engine from rolling back behind a change of type.
func TestCompactionErasesNothingAfterARollbackBehindAChangeOfType(t *testing.T) {
	rolledBack := func(kind schema.Kind, value any) *rig {
		r := newRig(t)
		require.NoError(t, r.Finish(r.StageRows(committest.With(committest.Columns(), 2, "price", schema.Long), committest.Row(1, 10))))
		first := r.Newest().CurrentSnapshotID
		require.NoError(t, r.Finish(r.StageRewrite(committest.With(committest.Columns(), 3, "price", kind), committest.Row(1, value))))
		r.Impose(committest.SetBranch(catalog.MainBranch, first))
		return r
	}

	widened := rolledBack(schema.Double, 10.0)
	require.NoError(t, widened.compact(convert, nil))
	require.Equal(t, datafile.Parquet, widened.Files()[0].Format())
	require.NotNil(t, widened.Files()[0].LowerBoundValues()[3], "the value is under the new field id")
	widened.RequireRows(`{"id":1,"price":10}`)

	retyped := rolledBack(schema.String, "10")
	path := retyped.Files()[0].FilePath()
	require.ErrorContains(t, retyped.compact(convert, nil), "before price changed its type")
	require.Equal(t, path, retyped.Files()[0].FilePath())
}
