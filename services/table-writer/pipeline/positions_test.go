package pipeline

import (
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/job"
	"github.com/lakemill/lakemill/services/internal/control/lock"
	"github.com/lakemill/lakemill/services/internal/control/maintenance/compaction"
	"github.com/lakemill/lakemill/services/internal/control/service"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/deletion"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

const (
	keyedByID  = " hoodie.datasource.write.recordkey.field=id "
	byEquality = keyedByID + "hoodie.table.type=MERGE_ON_READ "
	byPosition = byEquality + "lakemill.write.format=parquet "
)

// keyedRig is a keyed table's stages and its compactor, as one writer has them, and a model of the table.
type keyedRig struct {
	*stagesOnStore
	random *rand.Rand
	// model has each key's row, and sent counts the events.
	model map[int]string
	sent  int

	// mu guards reads, which has the keys of the files that were read, and duringRewrite.
	mu    sync.Mutex
	reads []string
	// duringRewrite is called once, when a compaction stores its next file.
	duringRewrite func()
	// unreadable, unless it is empty, is the path of a file whose reads fail.
	unreadable string
}

var errUnreadable = errors.New("the file cannot be read")

func newKeyedRig(t *testing.T, seed uint64, words string) *keyedRig {
	r := &keyedRig{random: rand.New(rand.NewPCG(seed, 1)), model: map[int]string{}}
	r.stagesOnStore = newStagesOnStore(t, storetest.Faulty{Store: storetest.Dir(t), Around: r.around}, words)
	return r
}

func (r *keyedRig) around(op, key string, do func() error) error {
	var interruption func()
	r.mu.Lock()
	if op == "readat" {
		r.reads = append(r.reads, key)
	}
	if op == "put" && strings.Contains(key, "data/upkeep") {
		interruption = r.duringRewrite
		r.duringRewrite = nil
	}
	r.mu.Unlock()
	if op == "readat" && strings.HasSuffix(r.unreadable, key) {
		return errUnreadable
	}
	if interruption != nil {
		interruption()
	}
	return do()
}

// commit writes one batch as a new run would. It returns the data files that the commit has read.
func (r *keyedRig) commit(events ...string) (read []string) {
	files := r.table.Files()
	r.reads = nil
	require.NoError(r.t, r.tryCommit(events...))

	for _, file := range files {
		if file.IsData() && slices.ContainsFunc(r.reads, func(key string) bool { return strings.HasSuffix(file.FilePath(), key) }) {
			read = append(read, file.FilePath())
		}
	}
	return read
}

func (r *keyedRig) tryCommit(events ...string) error {
	head := r.table.Newest()
	state, err := commit.StateOf(head)
	require.NoError(r.t, err)
	r.planner = newPlanner(r.run.settings, 0, head, state)
	return r.write(strings.Join(events, "\n"))
}

func (r *keyedRig) upsert(id int) string {
	r.sent++
	r.model[id] = fmt.Sprintf(`{"id":%d,"part":%d,"sent":%d}`, id, r.random.IntN(3), r.sent)
	return r.model[id]
}

func (r *keyedRig) delete(id int) string {
	delete(r.model, id)
	return fmt.Sprintf(`{"id":%d,"_hoodie_is_deleted":true}`, id)
}

// change commits random upserts and deletes of keys below a number.
func (r *keyedRig) change(count, keys int) (read []string) {
	var events []string
	for range count {
		id := r.random.IntN(keys)
		if len(r.model) > 0 && r.random.IntN(4) == 0 {
			events = append(events, r.delete(id))
		} else {
			events = append(events, r.upsert(id))
		}
	}
	return r.commit(events...)
}

// compact runs a periodic compaction, or with asked `lakemill optimize`.
func (r *keyedRig) compact(asked bool) {
	shared := r.run.pipeline.shared
	compactor := compaction.New(compaction.Options{
		Env:       service.Env{Store: shared.Store, Locks: &lock.Providers{}, Log: shared.Log, Scratch: shared.Scratch},
		Committer: r.table.Committer,
		Gate:      &job.Gate{},
		Slots:     make(compaction.Slots, 1),
		Load:      r.table.Load,
		Committed: func() {},
		Follow:    r.run.pipeline.FollowCompaction,
	})
	var progress *task.Progress
	if asked {
		progress = &task.Progress{}
	}
	require.NoError(r.t, compactor.Compact(r.t.Context(), r.run.settings, progress))
}

func (r *keyedRig) set(words string) { r.run.settings = settingstest.Resolve(r.t, words).Table }

// swapIndexes gives the writer another store of indexes, and returns the one that it had.
func (r *keyedRig) swapIndexes(other *index.Store) *index.Store {
	shared := r.run.pipeline.shared
	if other == nil {
		other = index.NewStore(r.t.TempDir(), 16<<20, shared.Log)
		r.t.Cleanup(other.Close)
	}
	had := shared.Indexes
	shared.Indexes = other
	return had
}

func (r *keyedRig) requireModel() {
	r.t.Helper()
	r.table.RequireRows(slices.Sorted(maps.Values(r.model))...)
	require.EqualValues(r.t, len(r.model), commit.Rows(r.table.Newest().Current()))
}

// requireReadableByAll also holds that no delete file is left without its data file, and that each data file has few.
func (r *keyedRig) requireReadableByAll() {
	r.t.Helper()
	files := r.table.Files()
	byTarget := deletion.ByTarget(files)
	for _, file := range files {
		require.Equal(r.t, datafile.Parquet, file.Format())
		require.NotEqual(r.t, iceberg.EntryContentEqDeletes, file.ContentType())
		require.LessOrEqual(r.t, len(byTarget[file.FilePath()]), deletion.MostFiles)
		// By Iceberg's rules a delete file applies only in its own partition. Not every reader checks that, nor does scan.
		for _, deletes := range byTarget[file.FilePath()] {
			require.Equal(r.t, file.SpecID(), deletes.SpecID())
			require.Equal(r.t, file.Partition(), deletes.Partition())
		}
		delete(byTarget, file.FilePath())
	}
	require.Empty(r.t, byTarget)
}

// eagerCompaction merges and cuts files of a few rows.
const eagerCompaction = "self-optimizing.minor.trigger.file-count=3 self-optimizing.target-size=4000 self-optimizing.fragment-ratio=2 "

func TestUpdatesBesideCompactionReadNoDataFileAndLoseNoDelete(t *testing.T) {
	for seed, layout := range []string{"", "lakemill.partition-by=part", "hoodie.clustering.plan.strategy.sort.columns=part"} {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			r := newKeyedRig(t, uint64(seed), byPosition+eagerCompaction+layout)
			r.change(1500, 1500)
			for round := range 4 {
				require.Empty(t, r.change(1+r.random.IntN(200), 1500))
				if round == 2 {
					r.set(byPosition + eagerCompaction + "lakemill.partition-by=bucket(2,sent)")
					// The index has each row's partition values, so this commit builds it again.
					r.change(1, 1500)
				}
				var filesOfFirstPlan string
				r.duringRewrite = func() {
					filesOfFirstPlan = commit.WriteOf(storetest.Keys(t, r.table.Store, "_lakemill/writes/a/b/upkeep")[0])
					// That many commits merge the delete files which the plan knows.
					for range deletion.MostFiles + 1 {
						require.Empty(t, r.change(30, 1500))
					}
				}
				r.compact(true)
				require.Contains(t, r.table.Newest().Current().ManifestList, filesOfFirstPlan, "the rewrite did not start over")
				r.requireModel()
				r.requireReadableByAll()
			}
			require.Empty(t, r.change(1000, 1500))
			r.requireModel()
		})
	}
}

func TestAnIndexThatIsBehindOrMissingFindsTheRowsAgain(t *testing.T) {
	for seed, words := range []string{byPosition, byPosition + "hoodie.datasource.write.precombine.field=id ", keyedByID} {
		t.Run(words, func(t *testing.T) {
			t.Parallel()
			r := newKeyedRig(t, uint64(seed), words+eagerCompaction+"lakemill.partition-by=part")
			r.change(60, 60)
			var spare *index.Store
			for range 25 {
				switch r.random.IntN(8) {
				case 0:
					r.swapIndexes(nil)
				case 1, 2, 3:
					spare = r.swapIndexes(spare)
				}
				if r.random.IntN(3) == 0 {
					r.compact(r.random.IntN(2) == 0)
				} else {
					r.change(8, 60)
				}
				r.requireModel()
			}
		})
	}
}

func TestAnIndexWithAPartOfCommitsThatWereRolledBackIsBuiltAgain(t *testing.T) {
	r := newKeyedRig(t, 1, byPosition)
	r.commit(r.upsert(1), r.upsert(2))
	before := maps.Clone(r.model)
	known := r.table.Newest().CurrentSnapshotID

	behind := r.swapIndexes(nil)
	// An index stores so many keys before it has taken in the whole commit.
	var many []string
	for id := range 20_000 {
		many = append(many, r.upsert(id))
	}
	r.commit(many...)
	r.commit(r.upsert(-1))
	r.swapIndexes(behind)
	files := r.table.Files()
	r.unreadable = files[len(files)-1].FilePath()
	require.ErrorIs(t, r.tryCommit(r.upsert(-2)), errUnreadable)

	r.table.Impose(committest.SetBranch(catalog.MainBranch, known))
	r.model = before
	// These rows get the numbers that the rolled back ones had.
	r.commit(r.upsert(-5), r.upsert(-4), r.upsert(-3))
	r.commit(r.upsert(1))
	r.requireModel()
}

func TestCopyOnWriteReadsOnlyTheFilesThatItRewrites(t *testing.T) {
	r := newKeyedRig(t, 1, keyedByID)
	r.commit(r.upsert(1), r.upsert(9))
	r.commit(r.upsert(2), r.upsert(5), r.upsert(8))
	require.Len(t, r.commit(r.upsert(2)), 1)
	require.Len(t, r.commit(r.delete(8)), 1, "the index has followed the last rewrite")
	r.compact(true)
	r.commit(r.upsert(3), r.upsert(7))
	require.Len(t, r.commit(r.upsert(5)), 1, "the index has followed the compaction")
	r.requireModel()
}

func TestATableIsSwitchedBetweenItsKindsOfDeletes(t *testing.T) {
	r := newKeyedRig(t, 1, byEquality)
	r.change(100, 100)
	for _, words := range []string{byEquality, byPosition, keyedByID, byPosition, byEquality, byPosition} {
		r.set(words + "self-optimizing.major.trigger.duplicate-ratio=1")
		for range 2 {
			r.change(20, 100)
			r.requireModel()
		}
		if words == byPosition {
			r.compact(false)
			r.requireReadableByAll()
			require.Empty(t, r.change(20, 100))
			r.requireModel()
		}
	}
}

func TestDeletesThatAreRolledBackDuringARewriteAreNotCarriedOver(t *testing.T) {
	for _, carriedFirst := range []bool{false, true} {
		r := newKeyedRig(t, 1, byPosition)
		r.commit(r.upsert(1), r.upsert(2))
		r.commit(r.upsert(3))
		before := maps.Clone(r.model)
		planned := r.table.Newest().CurrentSnapshotID
		rollBack := func() { committest.Open(t, r.table.Store).Impose(committest.SetBranch(catalog.MainBranch, planned)) }
		r.duringRewrite = func() {
			r.commit(r.delete(2))
			if carriedFirst {
				// The compaction's next file is the one with the delete that it carries over.
				r.duringRewrite = rollBack
			} else {
				rollBack()
			}
		}
		r.compact(true)
		r.model = before
		r.requireModel()
		r.commit(r.upsert(2))
		r.requireModel()
	}
}

func TestAnUpdateReplacesAllTheRowsThatAnEngineGaveItsKey(t *testing.T) {
	for _, words := range []string{byPosition, keyedByID} {
		r := newKeyedRig(t, 1, words)
		r.commit(r.upsert(1), r.upsert(2), r.upsert(3))
		columns := r.table.Newest().Columns()
		require.NoError(t, r.table.Propose(r.table.Insert(datafile.Parquet, columns, committest.Row(1), committest.Row(1), committest.Row(2))))
		r.commit(r.upsert(1))
		r.compact(true)
		r.commit(r.delete(2))
		r.requireModel()
	}
}

func TestDeletesAreCarriedIntoAPartitionSpecThatOnlyTheRewriteHas(t *testing.T) {
	// The writer keeps the table's spec, or takes the id of the rewrite's spec for another one.
	for _, writerLayout := range []string{"", "lakemill.partition-by=bucket(2,sent)"} {
		t.Run(writerLayout, func(t *testing.T) {
			r := newKeyedRig(t, 1, byPosition)
			r.change(50, 50)
			r.change(10, 50)
			r.set(byPosition + "lakemill.partition-by=part")
			r.duringRewrite = func() {
				r.set(byPosition + writerLayout)
				r.change(10, 50)
			}
			r.compact(true)
			r.requireModel()
			r.requireReadableByAll()
		})
	}
}
