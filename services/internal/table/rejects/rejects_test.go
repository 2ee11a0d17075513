package rejects_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

func TestRejectsCountFromTheirCommitUntilTheyExpire(t *testing.T) {
	ctx := t.Context()
	table := committest.Open(t, storetest.Dir(t))
	stage := func(batch ...rejects.Reject) (finish func()) {
		change := table.Stage(1)
		change.Rejected = int64(len(batch))
		require.NoError(t, rejects.Put(ctx, table.Store, change.Write, batch))
		return func() { require.NoError(t, table.Finish(change)) }
	}
	listed := func() (all []rejects.Reject) {
		require.NoError(t, rejects.List(ctx, table.Newest(), func(r rejects.Reject) error {
			all = append(all, r)
			return nil
		}))
		return all
	}
	reject := func(sequence uint64) rejects.Reject { return rejects.Reject{Sequence: sequence, Body: []byte("\xff{")} }

	stage(reject(1), reject(2))()
	stage(reject(3))()
	finishLast := stage(reject(4))
	require.NoError(t, rejects.Expire(ctx, table.Committer, time.Hour))
	require.Equal(t, []rejects.Reject{reject(1), reject(2), reject(3)}, listed())

	require.NoError(t, rejects.Expire(ctx, table.Committer, -time.Hour))
	finishLast()
	require.Equal(t, []rejects.Reject{reject(4)}, listed(), "the file of a write under way must not expire")
}
