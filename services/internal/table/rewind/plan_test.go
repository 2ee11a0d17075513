package rewind

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/expiry"
)

// commitWith adds a row in a commit with a cause, and returns the snapshot's id.
func commitWith(t *testing.T, table *committest.Table, cause events.Cause) int64 {
	change := table.Stage(1)
	change.Cause = cause
	require.NoError(t, table.Finish(change))
	return change.Write.ID
}

func TestAnErasureIsNeverUndoneAndADeleteIsALoss(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	before := commitWith(t, table, "")
	firstOfErasure := commitWith(t, table, events.CauseErase)
	lastOfErasure := commitWith(t, table, events.CauseErase)
	deleted := commitWith(t, table, events.CauseDelete)
	commitWith(t, table, events.CauseExpire)
	head := table.Newest()

	for _, target := range []int64{before, firstOfErasure} {
		_, err := New(t.Context(), head, target)
		require.ErrorContains(t, err, "would undo an erasure")
		require.Equal(t, NoFurtherThan(head.Snapshot(lastOfErasure)), fault.Hint(err))
	}
	plan, err := New(t.Context(), head, lastOfErasure)
	require.NoError(t, err)
	require.Equal(t, []string{"a delete (#4)"}, plan.Losses)
	plan, err = New(t.Context(), head, deleted)
	require.NoError(t, err)
	require.Empty(t, plan.Losses)
	require.True(t, plan.UndoesExpiry)
}

func TestALaterColumnStaysOnlyIfASortOrderNeedsIt(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	target := commitWith(t, table, "")
	sorted := committest.With(committest.Columns(), 2, "sorted", schema.Long)
	require.NoError(t, table.Finish(table.StageRows(committest.With(sorted, 3, "other", schema.Long), committest.Row(1, 2, 3))))
	table.Impose(committest.SortBy(2))

	plan, err := New(t.Context(), table.Newest(), target)
	require.NoError(t, err)
	require.True(t, plan.Columns.Equal(sorted))
}

func TestATargetThatACleanerHasClaimedIsRefusedThoughItsFilesAreStillThere(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	target := commitWith(t, table, "")
	commitWith(t, table, "")
	archiver := expiry.Archiver{Committer: table.Committer, Retention: expiry.Retention{KeepCount: 1, MaxSnapshots: 2}}
	head, err := archiver.Archive(t.Context(), table.Newest(), 2)
	require.NoError(t, err)
	plan, err := New(t.Context(), head, target)
	require.NoError(t, err)
	files, err := plan.Files(t.Context())
	require.NoError(t, err)
	require.Len(t, files.Remove, 1)

	// The hold makes the cleaner stop just after its claim.
	hold := table.StageRewind(plan.Target)
	defer hold.Write.End(t.Context())
	cleaner := expiry.Cleaner{Committer: table.Committer}
	require.NoError(t, cleaner.DeleteExpired(t.Context(), head, expiry.Retention{}, time.Now().Add(time.Hour)))
	_, err = plan.Files(t.Context())
	require.ErrorContains(t, err, "no longer kept")
	require.Contains(t, fault.Hint(err), "snapshot.keep.duration")
}
