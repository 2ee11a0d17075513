package rest_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// onlyNewest is the table as a catalog with no history shows it.
func onlyNewest(m *catalog.Metadata) *catalog.Metadata {
	m = m.Clone()
	m.Snapshots = m.Snapshots[len(m.Snapshots)-1:]
	return m
}

func TestACatalogThatDropsTheHistoryLosesNoneAndGetsNoMoreCommits(t *testing.T) {
	first := tableAt("file:///b")
	second := committest.WithSnapshot(first, 102)
	outside := routes{loadRoute: show(first), commitRoute: show(onlyNewest(second))}.open(t, catalog.Options{})
	table, err := outside.Commit(t.Context(), load(t, outside), second)
	require.NoError(t, err, "the commit has happened")
	saved, _, err := table.FindSnapshot(t.Context(), 101, 0)
	require.NoError(t, err)
	assert.NotNil(t, saved)

	_, err = outside.Commit(t.Context(), table, committest.WithSnapshot(table.Metadata, 103))
	assert.ErrorContains(t, err, "keeps only a table's newest snapshot")
	assert.Equal(t, fault.Permanent, fault.ClassOf(err))
}

func TestASnapshotThatWasArchivedAtOnceIsNoLostHistory(t *testing.T) {
	first := tableAt("file:///b")
	second := committest.WithSnapshot(first, 102)
	outside := routes{loadRoute: show(first), commitRoute: show(onlyNewest(second))}.open(t, catalog.Options{})
	base := load(t, outside)
	require.NoError(t, base.Archive(t.Context(), outside.Store(), base.Snapshots))
	for range 2 {
		_, err := outside.Commit(t.Context(), base, second)
		require.NoError(t, err)
	}
}
