package tablewriter

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/pkg/client"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
	"github.com/lakemill/lakemill/services/internal/control/task"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

const (
	besideEngines = "hoodie.write.concurrency.mode=optimistic_concurrency_control self-optimizing.enabled=false "
	keyedByID     = "hoodie.datasource.write.recordkey.field=id "
	orderedByTS   = "hoodie.datasource.write.precombine.field=ts "
)

// sharedTable is a table that a writer feeds, and that the test changes as an engine would.
type sharedTable struct {
	*committest.Table
	client *client.Client
}

func newSharedTable(t *testing.T, words string) sharedTable {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	startWriter(t, url, "group", files, 64<<20, besideEngines+words)
	return sharedTable{Table: committest.Open(t, files), client: newClient(t, url)}
}

// land commits the events, and returns the id of the current snapshot.
func (s sharedTable) land(events ...string) int64 {
	s.T.Helper()
	for _, event := range events {
		require.NoError(s.T, s.client.Publish(s.T.Context(), string(committest.Name), []byte(event)))
	}
	require.NoError(s.T, s.client.Flush(s.T.Context(), string(committest.Name)))
	return s.Newest().CurrentSnapshotID
}

func TestAWideningKeepsTheColumnsOfAnotherShardsWidening(t *testing.T) {
	url := bustest.Server(t)
	files := storetest.Dir(t)
	other := committest.Open(t, files)
	// The other shard widens just after this one has decided to.
	var armed atomic.Bool
	var once sync.Once
	startWriter(t, url, "group", storetest.Faulty{Store: files, Around: func(op, key string, do func() error) error {
		err := do()
		if armed.Load() && op == "readat" && strings.HasPrefix(key, "a/b/data/") {
			once.Do(func() {
				widened := committest.With(committest.With(committest.Columns(), 3, "price", schema.Double), 4, "coupon", schema.String)
				change := other.StageRewrite(widened, committest.Row(1, float64(1<<60)), committest.Row(2, 3.5, "A"))
				require.NoError(t, other.Finish(change))
			})
		}
		return err
	}}, 64<<20, besideEngines)
	table := sharedTable{Table: committest.Open(t, files), client: newClient(t, url)}
	// A value this large makes the writer read the file before it decides.
	table.land(`{"id":1,"price":1152921504606846976}`)
	armed.Store(true)
	table.land(`{"id":3,"price":4.5}`)
	table.RequireRows(`{"id":1,"price":1152921504606846976}`, `{"id":2,"price":3.5,"coupon":"A"}`, `{"id":3,"price":4.5}`)
}

func TestCopyOnWriteKeepsAColumnThatAnEngineAdded(t *testing.T) {
	table := newSharedTable(t, keyedByID)
	table.land(`{"id":1,"n":1}`)
	withNote := committest.With(table.Newest().Columns(), 3, "note", schema.String)
	insert := table.Insert(datafile.Parquet, withNote, committest.Row(2, 2, "two"), committest.Row(3, 3, "three"))
	require.NoError(t, table.Propose(committest.SetColumns(withNote), insert))
	table.land(`{"id":2,"n":20}`)
	table.RequireRows(`{"id":1,"n":1}`, `{"id":2,"n":20}`, `{"id":3,"n":3,"note":"three"}`)
}

func TestAColumnThatCannotGiveUpItsIDKeepsItsType(t *testing.T) {
	for obstacle, edit := range map[string]func(snapshotID int64) committest.Edit{
		"sort order":     func(int64) committest.Edit { return committest.SortBy(2) },
		`branch "audit"`: func(snapshotID int64) committest.Edit { return committest.SetBranch("audit", snapshotID) },
	} {
		t.Run(obstacle, func(t *testing.T) {
			table := newSharedTable(t, "")
			first := table.land(`{"id":1,"price":10,"weight":1}`)
			require.NoError(t, table.Propose(edit(first)))
			table.land(`{"id":2,"price":0.5}`)
			table.RequireRows(`{"id":1,"price":10,"weight":1}`, `{"id":2,"_rescued":"{\"price\":0.5}"}`)

			_, err := task.Retype{Column: "price", Type: "double"}.Plan(table.Newest(), settingstest.Resolve(t, "").Table)
			require.ErrorContains(t, err, "price")
			require.Contains(t, fault.Describe(err), obstacle)
		})
	}
}

func TestCopyOnWriteKeepsTheValuesOfARolledBackWidening(t *testing.T) {
	table := newSharedTable(t, keyedByID)
	first := table.land(`{"id":1,"price":10,"sizes":[1]}`, `{"id":2,"price":20,"sizes":[2]}`)
	table.land(`{"id":3,"price":0.5,"sizes":[0.5]}`)
	table.Impose(committest.SetBranch(catalog.MainBranch, first))
	table.land(`{"id":2,"price":2.5}`)
	table.RequireRows(`{"id":1,"price":10,"sizes":[1]}`, `{"id":2,"price":2.5}`)
}

func TestARolledBackDeleteSwallowsNoLaterInsert(t *testing.T) {
	for _, tableType := range []string{"COPY_ON_WRITE", "MERGE_ON_READ"} {
		table := newSharedTable(t, keyedByID+orderedByTS+"hoodie.table.type="+tableType)
		table.land(`{"id":1,"ts":1}`, `{"id":2,"ts":1}`)
		kept := table.land(`{"id":2,"ts":50,"_hoodie_is_deleted":true}`)
		table.land(`{"id":3,"ts":9999,"_hoodie_is_deleted":true}`)
		require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, kept)))
		table.land(`{"id":2,"ts":2}`, `{"id":3,"ts":2}`)
		table.RequireRows(`{"id":1,"ts":1}`, `{"id":3,"ts":2}`)
	}
}

func TestARolledBackTruncateForgetsNoDelete(t *testing.T) {
	table := newSharedTable(t, keyedByID+"lakemill.source.format=debezium hoodie.datasource.write.precombine.field=source.lsn")
	table.land(`{"op":"c","after":{"id":1},"source":{"lsn":1}}`)
	kept := table.land(`{"op":"d","before":{"id":2},"source":{"lsn":50}}`)
	table.land(`{"op":"t","source":{"lsn":60}}`)
	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, kept)))
	table.land(`{"op":"c","after":{"id":2},"source":{"lsn":2}}`)
	require.Equal(t, []int64{1}, table.IDs())
}

func TestAWideningStartsAgainIfAnEngineHasTakenItsFieldID(t *testing.T) {
	for name, words := range map[string]string{"plain": "", "keyed": keyedByID} {
		t.Run(name, func(t *testing.T) {
			table := newSharedTable(t, words)
			table.land(`{"id":1,"price":10}`)
			// The writer does not know of the column, so it gives the widened price the same id.
			withNote := committest.With(table.Newest().Columns(), 3, "note", schema.String)
			insert := table.Insert(datafile.Parquet, withNote, committest.Row(2, 20, "A"))
			require.NoError(t, table.Propose(committest.SetColumns(withNote), insert))
			table.land(`{"id":3,"price":4.5}`)
			table.RequireRows(`{"id":1,"price":10}`, `{"id":2,"price":20,"note":"A"}`, `{"id":3,"price":4.5}`)
		})
	}
}
