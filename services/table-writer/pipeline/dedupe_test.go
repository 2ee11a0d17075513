package pipeline

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

const dedupeByID = " lakemill.dedupe-by=id "

// requireCounts compares the last commit's rows, duplicates and rejects.
func (r *keyedRig) requireCounts(rows, duplicates, rejected int) {
	r.t.Helper()
	summary := r.table.Newest().Current().Summary()
	require.EqualValues(r.t, rows, summary.Int(commit.SummaryRows), "rows")
	require.EqualValues(r.t, duplicates, summary.Int(commit.SummaryDuplicates), "duplicates")
	require.EqualValues(r.t, rejected, summary.Int(commit.SummaryRejected), "rejected")
}

// offer commits events with random ids below a number, of which the model keeps those that it lacks.
func (r *keyedRig) offer(count, ids int) {
	r.t.Helper()
	before := len(r.model)
	var events []string
	for range count {
		id := r.random.IntN(ids)
		first, known := r.model[id]
		events = append(events, r.upsert(id))
		if known {
			r.model[id] = first
		}
	}
	r.commit(events...)

	added := len(r.model) - before
	r.requireCounts(added, count-added, 0)
	summary := r.table.Newest().Current().Summary()
	require.Equal(r.t, commit.Append, summary["operation"])
	require.Zero(r.t, commit.RemovedFiles(summary))
	require.Zero(r.t, summary.Int("added-delete-files"))
}

func TestDroppingDuplicatesAgreesWithAPlainMap(t *testing.T) {
	layouts := []string{"", "hoodie.table.type=MERGE_ON_READ", "lakemill.partition-by=part hoodie.datasource.write.precombine.field=sent"}
	for seed, layout := range layouts {
		t.Run(layout, func(t *testing.T) {
			t.Parallel()
			r := newKeyedRig(t, uint64(seed), dedupeByID+eagerCompaction+layout)
			r.offer(10, 10)
			var spare *index.Store
			for step := range 40 {
				ids := 10 + 3*step
				switch r.random.IntN(8) {
				case 0:
					// The table moves to another replica, whose index is behind.
					spare = r.swapIndexes(spare)
				case 1:
					r.swapIndexes(nil)
				case 2:
					r.duringRewrite = func() { r.offer(10, ids) }
					r.compact(true)
					r.duringRewrite = nil
				case 3:
					if len(r.run.settings.PartitionBy) > 0 {
						break // the rig's deletes have no partition
					}
					id := r.random.IntN(ids)
					r.table.Delete(int64(id))
					delete(r.model, id)
				case 4:
					earlier := r.table.Newest().CurrentSnapshotID
					model := maps.Clone(r.model)
					r.offer(10, ids)
					r.table.Impose(committest.SetBranch(catalog.MainBranch, earlier))
					r.model = model
				}
				r.offer(1+r.random.IntN(30), ids)
				r.table.RequireRows(slices.Sorted(maps.Values(r.model))...)
			}
		})
	}
}

func TestABatchOfOnlyDuplicatesMovesTheCheckpointAndTouchesNoFile(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID)
	r.commit(`{"id":1,"v":"first"}`)
	require.Empty(t, r.commit(`{"id":1,"v":"late"}`, `{"id":1,"v":"later"}`), "no data file is read")
	r.requireCounts(0, 2, 0)
	require.Len(t, r.table.Files(), 1)
	state, err := commit.StateOf(r.table.Newest())
	require.NoError(t, err)
	require.EqualValues(t, 2, state.Checkpoints[0].Sequence)
	require.Nil(t, state.Key, "the table is not keyed")
}

func TestBatchesThatAreSealedTogetherSeeEachOthersIDs(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID)
	require.NoError(t, r.write(`{"id":3}{"id":1}{"id":3}{"id":2}`, `{"id":1}`, `{"id":2}{"id":4}`))
	require.Equal(t, []int64{1, 2, 3, 4}, r.table.IDs())
}

func TestWhatCountsAsAnID(t *testing.T) {
	for name, c := range map[string]struct {
		words                string
		events, rows         []string
		duplicates, rejected int
	}{
		"an event with none is rejected": {
			words:  dedupeByID,
			events: []string{`{"id":1}`, `{}`, `{"id":null}`, `{"id":1.5}`, `{"id":"x"}`, `{"id":[1]}`},
			rows:   []string{`{"id":1}`}, rejected: 5,
		},
		"several columns, one in a struct": {
			words:  "lakemill.dedupe-by=a,b.c",
			events: []string{`{"a":"x","b":{"c":"yz"}}`, `{"a":"xy","b":{"c":"z"}}`, `{"A":"x","b":{"c":"yz"}}`, `{"a":"x"}`},
			rows:   []string{`{"a":"x","b":{"c":"yz"}}`, `{"a":"xy","b":{"c":"z"}}`}, duplicates: 1, rejected: 1,
		},
		"a computed column": {
			words:  dedupeByID + "lakemill.transform.set.id=event.n%2",
			events: []string{`{"n":1}`, `{"n":2}`, `{"n":3}`},
			rows:   []string{`{"n":1,"id":1}`, `{"n":2,"id":0}`}, duplicates: 1,
		},
		"a rejected event does not claim its id": {
			words:  dedupeByID + "lakemill.transform.require.positive=event.n>0",
			events: []string{`{"id":1,"n":0}`, `{"id":1,"n":1}`},
			rows:   []string{`{"id":1,"n":1}`}, rejected: 1,
		},
		"the mark of a delete is a column like any other": {
			words:  dedupeByID,
			events: []string{`{"id":1,"_hoodie_is_deleted":true}`, `{"id":2,"_hoodie_is_deleted":false}`, `{"id":2,"_hoodie_is_deleted":true}`},
			rows:   []string{`{"id":1,"_hoodie_is_deleted":true}`, `{"id":2,"_hoodie_is_deleted":false}`}, duplicates: 1,
		},
	} {
		t.Run(name, func(t *testing.T) {
			r := newKeyedRig(t, 0, c.words)
			r.commit(c.events...)
			r.requireCounts(len(c.rows), c.duplicates, c.rejected)
			r.table.RequireRows(c.rows...)
		})
	}
}

func TestTheSettingCanComeChangeAndGoOnATableWithRows(t *testing.T) {
	r := newKeyedRig(t, 0, "")
	r.commit(`{"id":1,"other":1}`, `{"id":1,"other":2}`, `{"other":3}`)

	r.set(dedupeByID)
	r.commit(`{"id":1,"other":4}`, `{"id":2,"other":5}`)
	r.requireCounts(1, 1, 0)

	r.set("")
	r.commit(`{"id":2,"other":6}`, `{"id":3,"other":7}`)
	r.requireCounts(2, 0, 0)

	r.set(dedupeByID)
	r.commit(`{"id":3,"other":8}`)
	r.requireCounts(0, 1, 0)

	r.set("lakemill.dedupe-by=other")
	r.commit(`{"id":9,"other":3}`, `{"id":1,"other":4}`)
	r.requireCounts(1, 1, 0)
	require.EqualValues(t, 7, commit.Rows(r.table.Newest().Current()), "the duplicates from before the setting stay")
}

func TestNeitherCompactionNorNewPartitionsNorAnEnginesInsertRebuildTheIndexOfIDs(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID+"hoodie.table.type=MERGE_ON_READ")
	r.commit(`{"id":1}`)
	r.commit(`{"id":2}`)
	r.compact(true)
	require.Equal(t, datafile.Parquet, r.table.Files()[0].Format())
	require.Empty(t, r.commit(`{"id":1}`))

	require.NoError(t, r.table.Propose(r.table.Insert(datafile.Parquet, committest.Columns(), committest.Row(3))))
	r.set(dedupeByID + "lakemill.partition-by=bucket(2,id)")
	read := r.commit(`{"id":2}`, `{"id":3}`, `{"id":4}`)
	require.Len(t, read, 1)
	require.Contains(t, read[0], "engine")
	require.Equal(t, []int64{1, 2, 3, 4}, r.table.IDs())
}

func TestHooksSeeOnlyTheRowsThatStayAndAnInsertMeanwhileRefusesTheBatch(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID)
	r.commit(`{"id":1}`)
	insert := r.table.Insert(datafile.Parquet, committest.Columns(), committest.Row(2))
	r.run.policy.Optimistic = true
	r.run.policy.Hooks = func(_ context.Context, _ *catalog.Table, change *commit.Change) (map[string]string, error) {
		require.EqualValues(t, 1, change.Rows)
		require.EqualValues(t, 1, change.Add[0].Count())
		return nil, r.table.Propose(insert)
	}
	require.ErrorIs(t, r.tryCommit(`{"id":1}`, `{"id":2}`), commit.ErrStale)

	r.run.policy.Hooks = nil
	r.commit(`{"id":1}`, `{"id":2}`)
	r.requireCounts(0, 2, 0)
}

func TestARenamedIDFailsTheTableUntilTheSettingFollows(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID)
	r.commit(`{"id":1}`)
	renamed := r.table.Newest().Columns().Clone()
	renamed.Children[0].Name = "number"
	r.table.Impose(committest.SetColumns(renamed))

	err := r.tryCommit(`{"id":1}`)
	require.ErrorContains(t, err, "renamed to number")
	require.Equal(t, fault.Permanent, fault.ClassOf(err))

	r.set("lakemill.dedupe-by=number")
	r.commit(`{"number":1}`)
	r.requireCounts(0, 1, 0)
}

func TestTheRowsThatStayKeepTheOrderOfTheStream(t *testing.T) {
	r := newKeyedRig(t, 0, dedupeByID)
	var events, want []string
	for _, id := range r.random.Perm(50) {
		event := fmt.Sprintf(`{"id":%d}`, id)
		events = append(events, event, event)
		want = append(want, event)
	}
	r.commit(events...)

	var got []string
	head := r.table.Newest()
	require.NoError(t, scan.Files(t.Context(), head, r.table.Files(), head.Columns(), func(stored []byte) error {
		got = append(got, rowtest.JSON(head.Columns(), stored))
		return nil
	}))
	require.Equal(t, want, got)
}
