package commit_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestAWiderCheckpointConflictsOnlyIfItReachesTheBatch(t *testing.T) {
	for first, want := range map[uint64]error{5: commit.ErrStale, 6: nil} {
		table := committest.Open(t, storetest.Dir(t))
		batch := moving(table.Stage(1), 0, 9)
		batch.Moves[0].First = first
		wider := moving(table.Stage(2), 0, 5)
		wider.Moves[0].From.Filter = "*"
		wider.Moves[0].To.Filter = "*"

		require.NoError(t, table.Finish(wider))
		require.ErrorIs(t, table.Finish(batch), want)
	}
}
