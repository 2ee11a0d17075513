package expiry

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
)

func oldestOf(t *testing.T, head *catalog.Table) (oldest *catalog.Snapshot) {
	require.NoError(t, head.History(t.Context(), 0, func(snapshot *catalog.Snapshot, _ *catalog.Schema) (bool, error) {
		oldest = snapshot
		return false, nil
	}))
	return oldest
}

func TestACleanerOnAnOlderVersionSparesTheFilesOfARewind(t *testing.T) {
	table, older := replacedOnce(t, storetest.Dir(t))
	cleaner := Cleaner{Committer: table.Committer}
	later := time.Now().Add(time.Hour)
	rewind := table.StageRewind(oldestOf(t, older))
	require.NoError(t, cleaner.DeleteExpired(t.Context(), older, Retention{}, later))
	require.NoError(t, table.Finish(rewind))
	require.NoError(t, cleaner.DeleteExpired(t.Context(), older, Retention{}, later))
	require.NoError(t, cleaner.RemoveOrphans(t.Context(), 0))
	require.Equal(t, []int64{1}, table.IDs())
}

func TestTheFilesOfUndoneCommitsGoAndThoseThatCameBackGoOnlyWhenReplaced(t *testing.T) {
	table, older := replacedOnce(t, storetest.Dir(t))
	require.NoError(t, table.Finish(table.StageRewind(oldestOf(t, older))))
	expireAll(t, table, 0, time.Hour)
	require.Equal(t, []int64{1}, table.IDs())
	require.Len(t, storetest.Keys(t, table.Store, "a/b/data/"), 1)

	replaceAll(t, table, 3)
	head := expireAll(t, table, 0, time.Hour)
	require.Equal(t, []int64{3}, table.IDs())
	require.Len(t, storetest.Keys(t, table.Store, "a/b/data/"), 1)
	claimed, err := Claimed(t.Context(), head)
	require.NoError(t, err)
	require.EqualValues(t, 3, claimed)
	require.Len(t, storetest.Keys(t, table.Store, claimPrefix(head)), 1)
}
