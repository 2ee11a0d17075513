package commit_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestACommitKeepsItsParentsTimeUnlessItMayLackOlderMessages(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	recorded := func(found time.Time, mayLackOlder bool) *time.Time {
		change := table.Stage(1)
		change.CompleteThrough = found
		change.MayLackOlder = mayLackOlder
		require.NoError(t, table.Finish(change))
		return commit.CompleteThrough(table.Newest().Current().Summary())
	}
	early, late := time.Unix(100, 0).UTC(), time.Unix(200, 0).UTC()

	require.Equal(t, &late, recorded(late, false))
	require.Equal(t, &late, recorded(early, false))
	require.Equal(t, &late, recorded(time.Time{}, false))
	require.Equal(t, &early, recorded(early, true))
	require.Nil(t, recorded(time.Time{}, true))
}
