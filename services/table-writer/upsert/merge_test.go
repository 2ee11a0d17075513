package upsert_test

import (
	"fmt"
	"log/slog"
	"maps"
	"math/rand/v2"
	"runtime"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
	"github.com/lakemill/lakemill/services/table-writer/upsert"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

var (
	columns = committest.With(committest.With(committest.Columns(), 2, "version", schema.Long), 3, "text", schema.String)
	discard = slog.New(slog.DiscardHandler)
)

// unchanged is the text of an event that leaves the column text as it was.
const unchanged = "(unchanged)"

type event struct {
	op          rowbuild.Op
	id, version int
	text        string
}

func upserted(id, version int, text string) event { return event{rowbuild.Upsert, id, version, text} }

func (e event) json() string {
	return fmt.Sprintf(`{"id":%d,"version":%d,"text":%q}`, e.id, e.version, e.text)
}

func batchOf(events []event) rowbuild.Batch {
	batch := rowbuild.Batch{Rows: new(row.Buffer), Schema: columns, Unchanged: map[int][]int{}}
	for i, e := range events {
		batch.Ops = append(batch.Ops, e.op)
		switch {
		case e.op == rowbuild.Truncate:
			batch.Rows.Append(committest.Row())
		case e.text == unchanged:
			batch.Unchanged[i] = []int{2}
			batch.Rows.Append(committest.Row(e.id, e.version))
		case e.op == rowbuild.Upsert:
			batch.Rows.Append(committest.Row(e.id, e.version, e.text))
		default:
			batch.Rows.Append(committest.Row(e.id, e.version))
		}
	}
	return batch
}

// writer commits each batch by rewriting the table's one file. It tells the index nothing of where the rows are.
type writer struct {
	t        *testing.T
	table    *committest.Table
	settings settings.Table
	indexes  *index.Store
}

func newIndexes(t *testing.T) *index.Store {
	indexes := index.NewStore(t.TempDir(), 16<<20, discard)
	t.Cleanup(indexes.Close)
	return indexes
}

func newWriter(t *testing.T, ordering ...string) *writer {
	w := &writer{t: t, table: committest.Open(t, storetest.Dir(t)), indexes: newIndexes(t)}
	w.settings.RecordKey = []string{"id"}
	w.settings.MergeOnRead = true
	w.settings.Ordering = ordering
	w.settings.DeleteKeep = time.Hour
	return w
}

const ampleRoom = 1 << 30

// merge commits nothing. It also returns the rows that the table would have afterwards.
func (w *writer) merge(events ...event) (table *upsert.Table, outcome *upsert.Outcome, rows [][]byte) {
	ctx := w.t.Context()
	head := w.table.Newest()
	options := upsert.Options{Indexes: w.indexes, Committer: w.table.Committer, Settings: &w.settings, Log: discard}
	table, err := upsert.Open(ctx, head, commit.Shape{Columns: columns}, options)
	require.NoError(w.t, err)
	outcome, err = table.Merge(ctx, batchOf(events), ampleRoom)
	require.NoError(w.t, err)
	keeps := outcome.Keeps()
	require.NoError(w.t, scan.Files(ctx, head, w.table.Files(), columns, func(r []byte) error {
		if !outcome.Truncated && keeps(r) {
			rows = append(rows, slices.Clone(r))
		}
		return nil
	}))
	rows = append(rows, outcome.Rows...)
	require.Len(w.t, rows, int(outcome.LiveRows))
	return table, outcome, rows
}

// commit needs events that leave the table a row.
func (w *writer) commit(events ...event) {
	table, outcome, rows := w.merge(events...)
	change := w.table.StageRewrite(columns, rows...)
	change.Keyed = &commit.Keyed{Key: table.KeyIDs, Rows: outcome.LiveRows, Truncated: outcome.Truncated}
	if len(outcome.Deleted) > 0 {
		file, err := tombstones.Put(w.t.Context(), w.table.Store, change.Write, table.TupleSchema, outcome.Deleted, outcome.At)
		require.NoError(w.t, err)
		change.Keyed.TombstoneFile = file
	}
	require.NoError(w.t, w.table.Finish(change))
	require.NoError(w.t, outcome.Committed(w.table.Newest().Current(), &upsert.Placement{}))
}

// requireAfter compares the rows that the table would have after more events.
func (w *writer) requireAfter(events []event, want ...event) {
	w.t.Helper()
	_, _, rows := w.merge(events...)
	var wanted, got []string
	for _, r := range rows {
		got = append(got, rowtest.JSON(columns, r))
	}
	for _, e := range want {
		wanted = append(wanted, e.json())
	}
	require.ElementsMatch(w.t, wanted, got, "after %v", events)
}

func TestMergingAgreesWithAPlainMap(t *testing.T) {
	for seed, ordering := range [][]string{nil, {"version"}} {
		t.Run(fmt.Sprint("ordered by ", ordering), func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 1))
			w := newWriter(t, ordering...)
			// A second index misses the commits of the first, as when the table moves between replicas.
			replicas := []*index.Store{w.indexes, newIndexes(t)}
			latest := map[int]event{}
			for batch := range 10 {
				events := []event{upserted(100, 0, "keeps the table from being empty")}
				for i := range 12 {
					op := []rowbuild.Op{rowbuild.Upsert, rowbuild.Upsert, rowbuild.Delete}[random.IntN(3)]
					events = append(events, event{op, random.IntN(10) - 5, batch + random.IntN(6) - 7, fmt.Sprint(batch, "/", i)})
				}
				for _, e := range events {
					before, known := latest[e.id]
					if ordering == nil || !known || e.version >= before.version {
						latest[e.id] = e
					}
				}
				live := slices.DeleteFunc(slices.Collect(maps.Values(latest)), func(e event) bool { return e.op == rowbuild.Delete })
				w.indexes = replicas[random.IntN(2)]
				w.requireAfter(events, live...)
				w.commit(events...)
			}
		})
	}
}

func TestADeleteKeepsOutOlderRowsAlsoOnceTheIndexIsLost(t *testing.T) {
	w := newWriter(t, "version")
	other := upserted(2, 1, "other")
	w.commit(upserted(1, 1, "first"), other)
	w.commit(event{op: rowbuild.Delete, id: 1, version: 5})
	w.indexes = newIndexes(t)
	w.requireAfter([]event{upserted(1, 4, "late")}, other)
	w.requireAfter([]event{upserted(1, 5, "tie")}, upserted(1, 5, "tie"), other)

	w.settings.DeleteKeep = 0
	w.requireAfter([]event{upserted(1, 4, "late")}, upserted(1, 4, "late"), other)
}

func TestOnlyDeleteNowWinsAgainstAHigherOrderingValue(t *testing.T) {
	w := newWriter(t, "version")
	stored := upserted(1, 5, "stored")
	w.commit(stored)
	w.requireAfter([]event{{op: rowbuild.Delete, id: 1, version: 4}}, stored)
	w.requireAfter([]event{{op: rowbuild.DeleteNow, id: 1}})
	w.requireAfter([]event{{op: rowbuild.DeleteNow, id: 1}, upserted(1, 4, "late")})
}

func TestATruncateForgetsEveryRowAndOrderingValueBeforeIt(t *testing.T) {
	w := newWriter(t, "version")
	w.commit(upserted(1, 9, "stored"), upserted(2, 9, "stored"))
	w.commit(upserted(3, 9, "same batch"), event{op: rowbuild.Truncate}, upserted(1, 1, "new"))
	w.requireAfter([]event{upserted(2, 1, "new")}, upserted(1, 1, "new"), upserted(2, 1, "new"))
}

func TestAnUnchangedColumnTakesTheKeysEarlierValue(t *testing.T) {
	w := newWriter(t)
	w.commit(upserted(1, 1, "stored"))
	w.requireAfter([]event{upserted(1, 2, unchanged), upserted(1, 3, unchanged)}, upserted(1, 3, "stored"))
	w.requireAfter([]event{upserted(1, 2, "batch"), upserted(1, 3, unchanged)}, upserted(1, 3, "batch"))
	w.requireAfter([]event{upserted(2, 2, unchanged), {op: rowbuild.OldKeyGone, id: 1}}, upserted(2, 2, "stored"))

	// A change of key that comes a second time finds its values under the new key.
	w.requireAfter([]event{upserted(1, 2, unchanged), {op: rowbuild.OldKey, id: 9}}, upserted(1, 2, "stored"))
}

func TestThePlaceholderThatAnEarlierReleaseStoredIsNotCarriedOn(t *testing.T) {
	w := newWriter(t)
	w.commit(upserted(1, 1, debezium.Placeholder))
	_, _, rows := w.merge(upserted(1, 2, unchanged))
	require.Equal(t, `{"id":1,"version":2}`, rowtest.JSON(columns, rows[0]))
}

func TestReplacedRowsAreFoundInTheirFileAndAtTheirPosition(t *testing.T) {
	w := newWriter(t)
	w.settings.MergeOnRead = false
	require.NoError(t, w.table.Finish(w.table.StageRows(columns, committest.Row(1), committest.Row(9))))
	holder := w.table.StageRows(columns, committest.Row(4), committest.Row(5), committest.Row(6))
	require.NoError(t, w.table.Finish(holder))
	_, outcome, _ := w.merge(upserted(5, 1, "replaces"), event{op: rowbuild.Delete, id: 6}, upserted(7, 1, "new"))

	require.Len(t, outcome.Holders, 1)
	require.Equal(t, holder.Add[0].FilePath(), outcome.Holders[0].File.FilePath())
	require.ElementsMatch(t, []int64{1, 2}, outcome.Holders[0].Positions)
}

// heapInUse is the memory that is still referred to.
func heapInUse() int64 {
	var stats runtime.MemStats
	// The second collection empties the pools.
	runtime.GC()
	runtime.GC()
	runtime.ReadMemStats(&stats)
	return int64(stats.HeapAlloc)
}

// The row builder weighs a keyed row with 200 bytes for its merge.
func TestAnOutcomeHoldsNoMoreForAnUpdateThanItsRowWeighs(t *testing.T) {
	const count = 20_000
	var events []event
	for id := range count {
		events = append(events, upserted(id, 1, "a"))
	}
	w := newWriter(t)
	w.commit(events...)
	table, _, _ := w.merge(events...)
	batch := batchOf(events)

	before := heapInUse()
	outcome, err := table.Merge(t.Context(), batch, ampleRoom)
	require.NoError(t, err)
	require.Len(t, outcome.Replaced, count)
	require.Less(t, (heapInUse()-before)/count, int64(200))
	runtime.KeepAlive(outcome)
	runtime.KeepAlive(batch)
}

func TestAnUnchangedValueIsCopiedOnlyIntoTheLastVersionOfItsRow(t *testing.T) {
	const updates = 200
	large := strings.Repeat("x", 1<<20)
	events := []event{upserted(1, 0, large)}
	for version := 1; version <= updates; version++ {
		events = append(events, upserted(1, version, unchanged))
	}
	w := newWriter(t)
	w.requireAfter(events, upserted(1, updates, large))

	table, _, _ := w.merge(events[0])
	batch := batchOf(events)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := table.Merge(t.Context(), batch, ampleRoom)
	runtime.ReadMemStats(&after)
	require.NoError(t, err)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(10*len(large)))
}

func TestUnchangedValuesFromTheTableMustFitTheirRoom(t *testing.T) {
	large := strings.Repeat("x", 1000)
	w := newWriter(t)
	w.commit(upserted(1, 0, large), upserted(2, 0, large))
	updates := []event{upserted(1, 1, unchanged), upserted(1, 2, unchanged), upserted(2, 1, unchanged)}
	table, _, _ := w.merge(updates...)

	_, err := table.Merge(t.Context(), batchOf(updates), 2100)
	require.NoError(t, err)
	_, err = table.Merge(t.Context(), batchOf(updates), 1900)
	require.ErrorIs(t, err, upsert.ErrNoRoom)
}
