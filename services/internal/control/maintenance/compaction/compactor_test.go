package compaction

import (
	"log/slog"
	"os"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const convert = " self-optimizing.rewrite-all-avro=true "

// rig is a table with a writer, and the options of its compactors. They have a committer of their own, and one slot.
type rig struct {
	*committest.Table
	options Options
	// spy sees the compactor's calls of the store before they happen.
	spy func(op, key string)
}

func newRig(t *testing.T) *rig {
	files := storetest.Dir(t)
	r := &rig{Table: committest.Open(t, files), spy: func(string, string) {}}
	watched := storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error {
		r.spy(op, key)
		return do()
	}}
	committer := committest.Open(t, watched).Committer
	r.options = Options{
		Env:       service.Env{Store: watched, Locks: &lock.Providers{}, Log: slog.New(slog.DiscardHandler), Scratch: t.TempDir()},
		Committer: committer,
		Gate:      &job.Gate{},
		Slots:     make(Slots, 1),
		Load:      committer.Load,
		Committed: func() {},
	}
	return r
}

// compact runs a new compactor.
func (r *rig) compact(words string, progress *task.Progress) error {
	return New(r.options).Compact(r.T.Context(), settingstest.Resolve(r.T, words).Table, progress)
}

func (r *rig) keys(prefix string) []string { return storetest.Keys(r.T, r.Store, prefix) }

func TestAppendsDoNotDisturbARewrite(t *testing.T) {
	r := newRig(t)
	reads := 0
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
	for _, c := range []struct {
		enabled                    string
		readByPlan, readByDescribe int
	}{
		{enabled: "true", readByPlan: 0, readByDescribe: 1},
		{enabled: "false", readByPlan: 6, readByDescribe: 7},
	} {
		r := newRig(t)
		manifests := 0
		words := r.byTens() + "hoodie.metadata.enable=" + c.enabled
		for id := range int64(6) {
			r.Append(7*id, 7*id)
		}
		require.NoError(t, r.compact(words, nil))
		// A new committer has cached nothing, as after a restart.
		r.options.Committer = committest.Open(t, r.options.Store).Committer
		r.options.Load = r.options.Committer.Load
		r.spy = func(op, key string) {
			if op == "get" && strings.Contains(key, "-added") {
				manifests++
			}
		}
		require.NoError(t, r.compact(words, nil))
		require.Equal(t, c.readByPlan, manifests)

		r.Append(-5)
		head, err := r.options.Committer.Load(t.Context())
		require.NoError(t, err)
		manifests = 0
		got, err := partitionstats.Read(t.Context(), head)
		require.NoError(t, err)
		require.Equal(t, partitionstats.Of(head, r.Files()), got)
		require.Equal(t, c.readByDescribe, manifests)
	}
}

// In a REST catalog nothing keeps an engine from rolling back behind a change of type.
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

func (r *rig) byTens() string {
	r.Spec = partition.Spec{Fields: []partition.Field{{SourceID: 1, ID: 1000, Name: "id_trunc_10", Transform: "truncate[10]"}}}
	return " lakemill.partition-by=truncate(10,id) "
}
