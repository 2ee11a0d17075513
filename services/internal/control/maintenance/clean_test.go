package maintenance

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// age makes every snapshot so far older.
func (r *rig) age(by time.Duration) {
	r.amend(func(m *catalog.Metadata) {
		for i, snapshot := range m.Snapshots {
			older := *snapshot
			older.TimestampMS -= by.Milliseconds()
			m.Snapshots[i] = &older
		}
	})
}

func (r *rig) truncate() *catalog.Snapshot {
	change := r.Begin()
	change.Operation = commit.Delete
	change.Keyed = &commit.Keyed{Key: []int{1}, Truncated: true}
	for _, file := range r.Files() {
		change.Remove = append(change.Remove, file.FilePath())
	}
	require.NoError(r.T, r.Finish(change))
	return r.Newest().Current()
}

func (r *rig) changedRows(snapshot *catalog.Snapshot) (rows int) {
	require.NoError(r.T, scan.Changes(r.T.Context(), r.Newest(), snapshot, committest.Columns(), func([]byte) error {
		rows++
		return nil
	}))
	return rows
}

const keepAnHour = "snapshot.keep.duration=1h lakemill.clean.grace=0 " +
	"clean-orphan-file.enabled=true clean-orphan-file.min-existing-time-minutes=0"

func TestTheRowsThatATruncateRemovedStayForTheKeepDuration(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2)
	r.age(2 * time.Hour)
	truncate := r.truncate()
	r.tidy(keepAnHour)
	require.Equal(t, 2, r.changedRows(truncate))

	r.age(2 * time.Hour)
	r.tidy(keepAnHour)
	require.Empty(t, r.keys("a/b/data/"))
}

func TestTheRowsThatATruncateRemovedAfterARollbackStay(t *testing.T) {
	r := newRig(t)
	r.Append(1, 2)
	first := r.Newest().CurrentSnapshotID
	require.NoError(t, r.compact(convert, nil))
	r.age(2 * time.Hour)
	require.NoError(t, r.Propose(committest.SetBranch(catalog.MainBranch, first)))
	truncate := r.truncate()
	r.tidy(keepAnHour)
	require.Equal(t, 2, r.changedRows(truncate))
}
