package removal

import (
	"context"
	"math/rand/v2"
	"path"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// between picks the ids from its first to its last number, and judges files by their bounds.
type between [2]int64

func (b between) has(id int64) bool { return b[0] <= id && id <= b[1] }

func (b between) Judge(file catalog.File) Verdict {
	low, _ := row.Word(datafile.BoundValue(schema.Long, file.LowerBoundValues()[1]), 0)
	high, _ := row.Word(datafile.BoundValue(schema.Long, file.UpperBoundValues()[1]), 0)
	switch {
	case int64(high) < b[0] || int64(low) > b[1]:
		return NoRow
	case b.has(int64(low)) && b.has(int64(high)):
		return EveryRow
	}
	return Unsure
}

func (between) Columns() []schema.Path { return []schema.Path{committest.Columns().Find("id")} }

func (b between) Picker(*schema.Field) func([]byte) (bool, error) {
	return func(r []byte) (bool, error) { return b.has(idOf(r)), nil }
}

func idOf(r []byte) int64 {
	id, _ := row.Word(r, 1)
	return int64(id)
}

// fixture is a table, with a second committer for the commits that come in a removal's way.
type fixture struct {
	*committest.Table
	other *committest.Table

	// mu guards reads, which counts the removal's reads of each file in the data folder, by name.
	mu    sync.Mutex
	reads map[string]int
}

func newFixture(t *testing.T) *fixture {
	dir := storetest.Dir(t)
	f := &fixture{other: committest.Open(t, dir), reads: map[string]int{}}
	f.Table = committest.Open(t, storetest.Faulty{Store: dir, Around: func(op, key string, do func() error) error {
		if (op == "get" || op == "readat") && strings.Contains(key, "/data/") {
			f.mu.Lock()
			f.reads[path.Base(key)]++
			f.mu.Unlock()
		}
		return do()
	}})
	return f
}

func (f *fixture) job(ids between, byPosition bool) Job {
	return Job{
		Committer:  f.Committer,
		Select:     func(context.Context, *catalog.Table) (Selector, error) { return ids, nil },
		ByPosition: byPosition,
		Format:     datafile.Parquet,
		TargetSize: 1 << 20,
		Scratch:    f.T.TempDir(),
	}
}

// run calls each of meanwhile in turn, just before an attempt to commit.
func (f *fixture) run(job Job, meanwhile ...func()) *commit.Change {
	policy := f.Policy
	policy.Hooks = func(context.Context, *catalog.Table, *commit.Change) (map[string]string, error) {
		if len(meanwhile) > 0 {
			meanwhile[0]()
			meanwhile = meanwhile[1:]
			_, err := f.Load(f.T.Context())
			return nil, err
		}
		return nil, nil
	}
	change := &commit.Change{Cause: events.CauseDelete}
	require.NoError(f.T, job.Run(f.T.Context(), commit.Transaction{Policy: policy, Change: change, Base: f.Newest(), Owner: f.Owner}))
	return change
}

// compact merges some data files, as the other committer.
func (f *fixture) compact(paths ...string) {
	change := f.other.Begin()
	change.Kind = commit.Compaction
	change.Operation = commit.Replace
	change.Remove = paths
	inputs := slices.DeleteFunc(f.other.Files(), func(file catalog.File) bool {
		return file.IsData() && !slices.Contains(paths, file.FilePath())
	})
	job := rewrite.Job{
		Store: f.other.Store, Table: f.other.Newest(), Write: change.Write, Columns: change.Columns, Spec: change.Spec,
		Format: datafile.Avro, TargetSize: 1 << 20, Scratch: f.T.TempDir(),
	}
	var err error
	change.Add, err = job.Run(f.T.Context(), inputs)
	require.NoError(f.T, err)
	require.NoError(f.T, f.other.Finish(change))
}

func TestOnlyFilesInDoubtAreRead(t *testing.T) {
	f := newFixture(t)
	f.Append(1, 2)
	edge := f.Append(3, 10)
	f.Append(11, 12)
	around := f.Append(4, 30)

	change := f.run(f.job(between{10, 20}, false))
	require.Len(t, f.reads, 2)
	require.Contains(t, f.reads, path.Base(edge))
	require.Contains(t, f.reads, path.Base(around))
	require.Len(t, change.Remove, 2)
	require.NotContains(t, change.Remove, around)
	require.Equal(t, []int64{1, 2, 3, 4, 30}, f.IDs())
}

func TestOnlyWhatChangedIsDoneAgain(t *testing.T) {
	f := newFixture(t)
	steady := f.Append(1, 10)
	compacted := []string{f.Append(2, 11), f.Append(3)}
	thinned := f.Append(4, 5, 12)

	var readsOfSteady int
	change := f.run(f.job(between{10, 20}, false),
		func() {
			readsOfSteady = f.reads[path.Base(steady)]
			f.compact(compacted...)
			f.other.Append(13)
		},
		func() { require.NoError(t, f.other.Finish(f.other.StageDeleteAt(thinned, 0))) })

	require.Equal(t, readsOfSteady, f.reads[path.Base(steady)])
	require.EqualValues(t, 3, change.RemovedRows)
	require.Equal(t, []int64{1, 2, 3, 5, 13}, f.IDs())
	require.Len(t, storetest.Keys(t, f.Store, "a/b/data/"+change.Write.Name()), 3, "the files of outdated edits are gone")
	require.Equal(t, []string{"plan3"}, plansOfManifests(t, f, change))
}

// A folded file has the sequence number of its plan, so it may not look newer than a removal that has never seen it.
func TestFoldingEqualityDeletesMeanwhileBringsNoRowBack(t *testing.T) {
	for _, byPosition := range []bool{false, true} {
		for _, deletedMeanwhile := range []bool{false, true} {
			f := newFixture(t)
			f.Append(1, 2, 3, 10)
			f.Delete(1)
			want := []int64{2, 3}
			f.run(f.job(between{10, 20}, byPosition), func() {
				if deletedMeanwhile {
					f.other.Delete(2)
					want = []int64{3}
				}
				f.foldEqualityDeletes()
			})
			require.Equal(t, want, f.IDs())
			require.False(t, slices.ContainsFunc(f.Files(), func(file catalog.File) bool { return len(file.EqualityFieldIDs()) > 0 }))
		}
	}
}

// foldEqualityDeletes replaces all delete files with one of positions for each data file, as the other committer.
func (f *fixture) foldEqualityDeletes() {
	head := f.other.Newest()
	files := f.other.Files()
	change := f.other.Begin()
	change.Kind = commit.Compaction
	change.Operation = commit.Replace
	job := rewrite.Job{Store: f.other.Store, Table: head, Write: change.Write, Format: datafile.Avro, Deletes: scan.NewDeletes(head, files)}
	for _, file := range files {
		if !file.IsData() {
			change.Remove = append(change.Remove, file.FilePath())
			continue
		}
		folded, err := job.Fold(f.T.Context(), file)
		require.NoError(f.T, err)
		change.Add = append(change.Add, folded)
		change.Needs = append(change.Needs, file.FilePath())
	}
	require.NoError(f.T, f.other.Finish(change))
}

func plansOfManifests(t *testing.T, f *fixture, change *commit.Change) (plans []string) {
	for _, key := range storetest.Keys(t, f.Store, "a/b/metadata/"+change.Write.Name()) {
		plan, _, _ := strings.Cut(strings.TrimPrefix(path.Base(key), change.Write.Name()), "-")
		plans = append(plans, plan)
	}
	return slices.Compact(plans)
}

func TestRandomRemovalsEqualAModel(t *testing.T) {
	for seed := range uint64(20) {
		dice := rand.New(rand.NewPCG(seed, 0))
		f := newFixture(t)
		model := []int64{}
		for range 12 {
			ids := []int64{dice.Int64N(30), dice.Int64N(30), dice.Int64N(30)}
			if dice.IntN(4) == 0 && len(model) > 0 {
				f.Delete(ids...)
				model = slices.DeleteFunc(model, func(id int64) bool { return slices.Contains(ids, id) })
			} else {
				f.Append(ids...)
				model = slices.Sorted(slices.Values(append(model, ids...)))
			}
			if dice.IntN(2) == 0 {
				model = f.removeAndCheck(between{ids[0], ids[0] + dice.Int64N(10)}, dice.IntN(2) == 0, model)
			}
		}
	}
}

// removeAndCheck holds a removal, its preview and its list of changes against the ids of the table. It returns those that stay.
func (f *fixture) removeAndCheck(ids between, byPosition bool, model []int64) []int64 {
	t := f.T
	leaving := slices.DeleteFunc(slices.Clone(model), func(id int64) bool { return !ids.has(id) })
	staying := slices.DeleteFunc(model, ids.has)
	before := f.Newest()
	job := f.job(ids, byPosition)
	touched, err := job.Preview(t.Context(), before)
	require.NoError(t, err)
	var previewed int64
	for _, file := range touched {
		previewed += file.Rows
	}
	require.EqualValues(t, len(leaving), previewed)

	require.EqualValues(t, len(leaving), f.run(job).RemovedRows)
	require.Equal(t, staying, f.IDs())
	head := f.Newest()
	if len(leaving) == 0 {
		require.Equal(t, before.LastSequence, head.LastSequence)
		return staying
	}

	var changed []int64
	version := scan.Version{Snapshot: head.Current(), Columns: committest.Columns()}
	require.NoError(t, scan.Changes(t.Context(), head, version, version.Columns, func(r []byte) error {
		changed = append(changed, idOf(r))
		return nil
	}))
	require.ElementsMatch(t, leaving, changed)
	files := f.Files()
	for _, deletes := range files {
		applies := func(data catalog.File) bool { return data.IsData() && head.MayApply(deletes, data) }
		require.True(t, deletes.IsData() || slices.ContainsFunc(files, applies), "%s applies to nothing", deletes.FilePath())
	}
	return staying
}
