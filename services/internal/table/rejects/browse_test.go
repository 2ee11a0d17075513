package rejects_test

import (
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// commitRejects makes a commit with the rejects of the messages from first to before end. More than a few make a packed file.
func commitRejects(t *testing.T, table *committest.Table, first, end uint64) {
	var batch []rejects.Reject
	for sequence := first; sequence < end; sequence++ {
		batch = append(batch, rejects.Reject{Sequence: sequence, Body: []byte(strings.Repeat("x", 1000))})
	}
	change := table.Stage(1)
	change.Rejected = int64(len(batch))
	require.NoError(t, rejects.Put(t.Context(), table.Store, change.Write, batch))
	require.NoError(t, table.Finish(change))
}

// browseAll returns the messages' sequences on every page, oldest first, and the last page.
func browseAll(t *testing.T, head *catalog.Table, most int) (sequences []uint64, page rejects.Page[uint64]) {
	keep := func(position rejects.Position, reject rejects.Reject) uint64 {
		parsed, err := rejects.ParsePosition(position.String())
		require.NoError(t, err)
		again, err := rejects.At(t.Context(), head, parsed)
		require.NoError(t, err)
		require.Equal(t, &reject, again)
		return reject.Sequence
	}
	for before := &rejects.End; before != nil; before = page.Older {
		var err error
		page, err = rejects.Browse(t.Context(), head, *before, most, keep)
		require.NoError(t, err)
		require.LessOrEqual(t, len(page.Items), most)
		sequences = append(sequences, page.Items...)
	}
	slices.Reverse(sequences)
	return sequences, page
}

func upTo(end uint64) (sequences []uint64) {
	for sequence := range end {
		sequences = append(sequences, sequence)
	}
	return sequences
}

func TestPagesOfAnySizeGiveEachRejectOnce(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	commitRejects(t, table, 0, 3)
	commitRejects(t, table, 3, 33)
	for range 25 {
		table.Append(1)
	}
	commitRejects(t, table, 33, 36)
	head := table.Newest()
	for _, most := range []int{1, 3, 7, 36, 100} {
		sequences, last := browseAll(t, head, most)
		require.Equal(t, upTo(36), sequences)
		require.NotEmpty(t, last.Items, "no page leads to an empty one")
	}

	for _, nowhere := range []rejects.Position{{}, {Commit: 1}, {Commit: 2, Index: 3}, {Commit: 4}, {Commit: 1000}, rejects.End} {
		reject, err := rejects.At(t.Context(), head, nowhere)
		require.NoError(t, err)
		require.Nil(t, reject, nowhere)
	}

	require.NoError(t, rejects.Expire(t.Context(), table.Committer, -time.Hour))
	commitRejects(t, table, 0, 1)
	sequences, last := browseAll(t, table.Newest(), 10)
	require.Equal(t, upTo(1), sequences)
	require.True(t, last.Expired)
}

func TestARejectIsReachedHoweverLongAgoItsCommitWasArchived(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	commitRejects(t, table, 0, 2)
	commitRejects(t, table, 2, 4)
	head := table.Newest()
	require.NoError(t, head.Archive(t.Context(), table.Store, head.Snapshots))

	later := head.Clone()
	later.Snapshots = nil
	later.LastSequence = 100_000
	head = catalog.NewTable(table.Store, head.Identity, later)
	sequences, _ := browseAll(t, head, 3)
	require.Equal(t, upTo(4), sequences)
	require.Zero(t, commit.AllRejected(later), "the metadata alone does not tell of them")
}

func TestOnlyAPositionIsTakenForOne(t *testing.T) {
	for _, text := range []string{"", "1", "1-", "-1-0", "1--1", "1-0-0", "a-b", "99999999999999999999-0"} {
		_, err := rejects.ParsePosition(text)
		require.Error(t, err, text)
	}
}
