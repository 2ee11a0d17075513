package tombstones_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// stageDelete starts a keyed commit with a file of deleted keys.
func stageDelete(t *testing.T, table *committest.Table, id int) *commit.Change {
	change := table.Begin()
	keys := []tombstones.Key{{Row: committest.Row(id)}}
	name, err := tombstones.Put(t.Context(), table.Store, change.Write, committest.Columns(), keys, time.Now())
	require.NoError(t, err)
	change.Keyed = &commit.Keyed{Key: []int{1}, TombstoneFile: name}
	return change
}

func TestWhichDeletesAreInForce(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(0)
	commitDelete := func(id int) *commit.Change {
		change := stageDelete(t, table, id)
		require.NoError(t, table.Finish(change))
		return change
	}
	requireInForce := func(why string, changes ...*commit.Change) {
		t.Helper()
		files, err := tombstones.InForce(t.Context(), table.Committer, table.Newest(), time.Time{})
		require.NoError(t, err)
		require.Len(t, files, len(changes), why)
		for i, change := range changes {
			require.Equal(t, change.Keyed.TombstoneFile, files[i].Name, why)
		}
	}
	expire := func(change *commit.Change) committest.Edit {
		return func(next *catalog.Metadata) { next.DropSnapshots(map[int64]bool{change.Write.ID: true}) }
	}

	first := commitDelete(1)
	unfinished := stageDelete(t, table, 9)
	defer unfinished.Write.End(t.Context())
	undone := commitDelete(2)
	requireInForce("a write that has not committed", first, undone)

	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, first.Write.ID)))
	requireInForce("after a rollback", first)
	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, undone.Write.ID)))
	requireInForce("after the rollback is undone", first, undone)

	require.NoError(t, table.Propose(committest.SetBranch(catalog.MainBranch, first.Write.ID)))
	later := commitDelete(3)
	require.NoError(t, table.Propose(expire(undone)))
	requireInForce("after the undone commit is archived", first, later)

	last := commitDelete(4)
	table.Append(5)
	table.Impose(expire(last))
	files, err := tombstones.InForce(t.Context(), table.Committer, table.Newest(), time.Time{})
	require.NoError(t, err)
	require.Equal(t, last.Keyed.TombstoneFile, files[len(files)-1].Name, "an expiry that leaves a gap loses no delete")
	require.Equal(t, first.Keyed.TombstoneFile, files[0].Name)
}
