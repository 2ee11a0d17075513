package erasure

import (
	"context"
	"fmt"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// multiples finds the ids that a number divides.
type multiples struct {
	table *committest.Table
	of    int64
}

func (m multiples) erases(id int64) bool { return id%m.of == 0 }

func (multiples) MayHold(catalog.File) bool { return true }

func (m multiples) Find(ctx context.Context, file Stored) (positions []int64, err error) {
	var position int64
	err = scan.File(ctx, m.table.Head(), file.File, committest.Columns(), func(r []byte) error {
		if m.erases(idOf(r)) {
			positions = append(positions, position)
		}
		position++
		return nil
	})
	return positions, err
}

func idOf(r []byte) int64 {
	word, _ := row.Word(r, 1)
	return int64(word)
}

// erase takes every step, and calls between after each of the first three.
func erase(t *testing.T, finder multiples, between func()) (removedRows int64) {
	table := finder.table
	ctx := t.Context()
	e, err := New(ctx, Options{Committer: table.Committer, Policy: table.Policy, Scratch: t.TempDir()}, table.Newest())
	require.NoError(t, err)
	_, err = e.Search(ctx, finder)
	require.NoError(t, err)
	between()
	removedRows, err = e.EraseLive(ctx, finder)
	require.NoError(t, err)
	between()

	var replaced []string
	_, err = e.EraseHistory(ctx, finder, History{Replacing: func(_ context.Context, keys []string) error {
		replaced = keys
		return nil
	}})
	require.NoError(t, err)
	between()
	require.NoError(t, e.DeleteVersions(ctx))
	_, err = e.Sweep(ctx, replaced)
	require.NoError(t, err)
	return removedRows
}

// history has the ids of each snapshot that can be read, in order.
func history(t *testing.T, table *committest.Table) map[int64][]int64 {
	head := table.Newest()
	all := map[int64][]int64{}
	require.NoError(t, head.History(t.Context(), 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		ids := []int64{}
		files, err := head.LiveFiles(t.Context(), snapshot)
		if err == nil {
			err = scan.Files(t.Context(), head, files, committest.Columns(), func(r []byte) error {
				ids = append(ids, idOf(r))
				return nil
			})
		}
		if err == nil {
			all[snapshot.ID] = slices.Sorted(slices.Values(ids))
		}
		return true, nil
	}))
	return all
}

// changeAtRandom makes one commit of any kind, or archives.
func changeAtRandom(t *testing.T, dice *rand.Rand, table *committest.Table) {
	head := table.Newest()
	data := slices.DeleteFunc(table.Files(), func(file catalog.File) bool { return !file.IsData() })
	some := head.Snapshots[dice.IntN(len(head.Snapshots))].ID
	switch choice := dice.IntN(9); {
	case choice == 0:
		table.Delete(dice.Int64N(30), dice.Int64N(30))
	case choice == 1 && len(data) > 0:
		// One delete file for two data files, as an engine writes it.
		table.DeleteAt(map[string]int64{data[0].FilePath(): 0, data[len(data)-1].FilePath(): 1})
	case choice == 2 && len(data) > 0:
		require.NoError(t, table.Finish(table.StageDeleteAt(data[dice.IntN(len(data))].FilePath(), dice.Int64N(3))))
	case choice == 3:
		require.NoError(t, table.Finish(table.StageRewrite(committest.Columns(), committest.Row(dice.IntN(30)), committest.Row(dice.IntN(30)))))
	case choice == 4:
		table.Impose(table.Insert(datafile.Parquet, committest.Columns(), committest.Row(dice.IntN(30)), committest.Row(dice.IntN(30))))
	case choice == 5:
		table.Impose(committest.SetBranch([]string{catalog.MainBranch, "side"}[dice.IntN(2)], some))
	case choice == 6:
		archiver := expiry.Archiver{Committer: table.Committer, Retention: expiry.Retention{KeepCount: 2, MaxSnapshots: 3}}
		_, err := archiver.Archive(t.Context(), head, math.MaxInt64)
		require.NoError(t, err)
	default:
		table.Append(dice.Int64N(30), dice.Int64N(30), dice.Int64N(30), dice.Int64N(30))
	}
}

func randomTable(t *testing.T, dice *rand.Rand) *committest.Table {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(0, 1, 2, 3)
	for range 14 {
		changeAtRandom(t, dice, table)
	}
	return table
}

// requireGone reads each stored data file and equality delete file, whether or not a snapshot has it.
func requireGone(t *testing.T, finder multiples) {
	for _, key := range storetest.Keys(t, finder.table.Store, "a/b/data/") {
		data, _, err := finder.table.Store.Get(t.Context(), key)
		require.NoError(t, err)
		format := map[bool]datafile.Format{true: datafile.Parquet, false: datafile.Avro}[data[0] == 'P']
		require.NoError(t, datafile.Read(format, store.Bytes(data), committest.Columns(), func(r []byte) error {
			require.False(t, r[0] != row.End && finder.erases(idOf(r)), key)
			return nil
		}))
	}
}

func TestEachSnapshotKeepsExactlyItsOtherRows(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 0))
			table := randomTable(t, dice)
			// The second erasure meets a history that the first has changed.
			for _, of := range []int64{5, 3} {
				finder := multiples{table, of}
				before := history(t, table)
				rows := table.IDs()
				removed := erase(t, finder, func() {})

				after := history(t, table)
				for snapshot, ids := range before {
					require.Contains(t, after, snapshot)
					require.ElementsMatch(t, slices.DeleteFunc(ids, finder.erases), after[snapshot])
				}
				require.EqualValues(t, len(rows)-len(table.IDs()), removed)
				require.ElementsMatch(t, slices.DeleteFunc(rows, finder.erases), table.IDs())
				requireGone(t, finder)
				requireTotalsFit(t, table.Newest())
				changeAtRandom(t, dice, table)
			}
		})
	}
}

func requireTotalsFit(t *testing.T, head *catalog.Table) {
	for _, snapshot := range head.Snapshots {
		files, err := head.LiveFiles(t.Context(), snapshot)
		require.NoError(t, err)
		if totals, stated := snapshot.Summary().Totals(); stated {
			require.Equal(t, catalog.TotalsOf(files), totals)
		}
	}
}

// A cleaner in another process may have loaded the table at any earlier step.
func TestACleanerWithAnEarlierVersionTakesNothingThatIsStillNeeded(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			dice := rand.New(rand.NewPCG(seed, 1))
			table := randomTable(t, dice)
			finder := multiples{table, 3}
			before := history(t, table)
			rows := table.IDs()

			other := committest.Open(t, table.Store)
			cleaner := expiry.Cleaner{Committer: other.Committer}
			loaded := other.Newest()
			clean := func() {
				// An erasure that has deleted what the cleaner reads may fail its round.
				_ = cleaner.DeleteExpired(t.Context(), loaded, expiry.Retention{}, time.Now().Add(time.Minute))
			}
			erase(t, finder, func() {
				if dice.IntN(2) == 0 {
					clean()
					loaded = other.Newest()
				}
			})
			clean()
			require.NoError(t, cleaner.DeleteExpired(t.Context(), other.Newest(), expiry.Retention{}, time.Now().Add(time.Minute)))
			require.NoError(t, cleaner.RemoveOrphans(t.Context(), 0))

			require.ElementsMatch(t, slices.DeleteFunc(rows, finder.erases), table.IDs())
			after := history(t, table)
			for _, ref := range table.Newest().Refs {
				require.Contains(t, after, ref.SnapshotID)
			}
			for snapshot, ids := range after {
				if known := before[snapshot]; known != nil {
					require.ElementsMatch(t, slices.DeleteFunc(known, finder.erases), ids)
				}
			}
			requireGone(t, finder)
		})
	}
}

func TestDeletesThatCommitDuringAnErasureAreKept(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	path := table.Append(3, 4, 5)
	other := committest.Open(t, table.Store)
	other.Owner = commit.OwnerMaintenance
	deleted := false
	table.Policy.Hooks = func(context.Context, *catalog.Table, *commit.Change) (map[string]string, error) {
		if !deleted {
			deleted = true
			// Compaction gives the deletes that it folds the sequence number of its plan.
			change := other.StageDeleteAt(path, 2)
			change.Add[0].Sequence = 1
			require.NoError(t, other.Finish(change))
		}
		return map[string]string{}, nil
	}
	erase(t, multiples{table, 3}, func() {})
	require.Equal(t, []int64{4}, table.IDs())
}

func TestAnEnginesSummaryLosesItsPartitions(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	name := func(next *catalog.Metadata) {
		summary := next.Current().Summary()
		summary["partitions.id=3"] = "added-records=1"
		next.Snapshots[len(next.Snapshots)-1] = catalog.NewSnapshot(next.Current().SnapshotFields, summary)
	}
	for id := range int64(2) {
		table.Append(3, id+1)
		table.Impose(name)
	}
	archiver := expiry.Archiver{Committer: table.Committer, Retention: expiry.Retention{KeepCount: 1, MaxSnapshots: 2}}
	_, err := archiver.Archive(t.Context(), table.Newest(), math.MaxInt64)
	require.NoError(t, err)

	erase(t, multiples{table, 3}, func() {})
	for _, key := range storetest.Keys(t, table.Store, "") {
		data, _, err := table.Store.Get(t.Context(), key)
		require.NoError(t, err)
		require.NotContains(t, string(data), "partitions.id", key)
	}
}

func TestAMissingLiveFileStopsAnErasureBeforeAnyChange(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	key, err := table.Newest().Key(table.Append(3, 4))
	require.NoError(t, err)
	require.NoError(t, table.Store.Delete(t.Context(), key))
	e, err := New(t.Context(), Options{Committer: table.Committer}, table.Newest())
	require.NoError(t, err)
	_, err = e.Search(t.Context(), multiples{table, 3})
	require.ErrorContains(t, err, "is missing")
}

// An outside catalog takes such a file from an engine.
func TestAFileOutsideTheTablesFolderIsCountedAndLeftAlone(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(3, 5)
	change := table.Stage(3, 4)
	key, err := table.Newest().Key(change.Add[0].FilePath())
	require.NoError(t, err)
	data, _, err := table.Store.Get(t.Context(), key)
	require.NoError(t, err)
	const elsewhere = "imports/rows"
	require.NoError(t, table.Store.Put(t.Context(), elsewhere, store.Bytes(data)))
	summary := datafile.Summary{Rows: 2, Bytes: int64(len(data))}
	change.Add[0], err = catalog.NewFile(table.Store.URL(elsewhere), change.Add[0].Format(), table.Spec, nil, summary)
	require.NoError(t, err)
	require.NoError(t, table.Finish(change))

	e, err := New(t.Context(), Options{Committer: table.Committer}, table.Newest())
	require.NoError(t, err)
	found, err := e.Search(t.Context(), multiples{table, 3})
	require.NoError(t, err)
	require.Equal(t, Found{LiveRows: 2, StoredRows: 2, Files: 2, Elsewhere: 1}, found)

	erase(t, multiples{table, 3}, func() {})
	require.ElementsMatch(t, []int64{4, 5}, table.IDs())
	require.Equal(t, []string{elsewhere}, storetest.Keys(t, table.Store, "imports/"))
}
