package commit_test

import (
	"context"
	"errors"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/file"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func markers(t *testing.T, files store.Store) []string {
	return storetest.Keys(t, files, "_lakemill/writes/")
}

// seriesOf returns a table whose writer has committed the ids in one series, which is still open.
func seriesOf(t *testing.T, files store.Store, ids ...int64) (*committest.Table, *commit.Series) {
	table := committest.Open(t, files)
	series := &commit.Series{}
	t.Cleanup(func() { series.End(t.Context()) })
	for _, id := range ids {
		require.NoError(t, table.AppendInSeries(series, id, nil))
	}
	return table, series
}

func cleanEagerly(t *testing.T, table *committest.Table) {
	left, err := table.CleanFailed(t.Context(), commit.OwnerWriter, table.Policy, time.Now())
	require.NoError(t, err)
	require.Zero(t, left)
}

// archiveAllButLast leaves only the newest snapshot in the metadata. With keep false, the others are lost for good.
func archiveAllButLast(t *testing.T, table *committest.Table, keep bool) {
	head := table.Newest()
	if keep {
		require.NoError(t, head.Archive(t.Context(), table.Store, head.Snapshots))
	}
	_, err := table.Amend(t.Context(), nil, func(_ *catalog.Table, next *catalog.Metadata) (bool, error) {
		next.Snapshots = next.Snapshots[len(next.Snapshots)-1:]
		return true, nil
	})
	require.NoError(t, err)
}

func TestASeriesHasOneMarkerUntilItEnds(t *testing.T) {
	files := storetest.Dir(t)
	table, series := seriesOf(t, files, 1, 2, 3)
	require.Len(t, markers(t, files), 1)

	_, err := table.CleanFailedBeside(t.Context(), series, commit.OwnerWriter, table.Policy, time.Now())
	require.NoError(t, err)
	require.Len(t, markers(t, files), 1, "a writer does not give up its own series")

	series.End(t.Context())
	require.Empty(t, markers(t, files))
	require.Equal(t, []int64{1, 2, 3}, table.IDs())
}

func TestCleaningASeriesDeletesOnlyTheWriteThatDidNotCommit(t *testing.T) {
	for name, history := range map[string]func(*committest.Table){
		"in the metadata": func(*committest.Table) {},
		"archived":        func(other *committest.Table) { archiveAllButLast(t, other, true) },
	} {
		files := storetest.Dir(t)
		writer, series := seriesOf(t, files, 1, 2, 3)
		other := committest.Open(t, files)
		other.Owner = commit.OwnerMaintenance
		other.Append(4)

		err := writer.AppendInSeries(series, 5, func(*commit.Change) {
			history(other)
			cleanEagerly(t, other)
			require.Len(t, dataFiles(t, files), 4, name)
			require.Empty(t, markers(t, files), name)
		})
		require.ErrorContains(t, err, "fenced", name)
		require.NoError(t, writer.AppendInSeries(series, 5, nil), name)
		require.Equal(t, []int64{1, 2, 3, 4, 5}, other.IDs(), name)
	}
}

func TestCleaningASeriesWhoseSnapshotsAreLostDeletesNoFile(t *testing.T) {
	files := storetest.Dir(t)
	seriesOf(t, files, 1, 2, 3)
	other := committest.Open(t, files)
	other.Owner = commit.OwnerMaintenance
	other.Append(4)
	archiveAllButLast(t, other, false)

	cleanEagerly(t, other)
	require.Empty(t, markers(t, files))
	require.Equal(t, []int64{1, 2, 3, 4}, other.IDs())
}

func TestASeriesThatWasFencedBetweenTwoWritesGetsANewMarker(t *testing.T) {
	files := storetest.Dir(t)
	writer, series := seriesOf(t, files, 1)
	cleanEagerly(t, committest.Open(t, files))
	require.NoError(t, writer.AppendInSeries(series, 2, func(*commit.Change) { require.Len(t, markers(t, files), 1) }))
	require.Equal(t, []int64{1, 2}, writer.IDs())
}

func TestAWriteOfUnknownOutcomeEndsItsSeriesAndKeepsTheMarker(t *testing.T) {
	files := storetest.Dir(t)
	away := false
	writer, series := seriesOf(t, storetest.Faulty{Store: files, Around: func(_, key string, do func() error) error {
		if away && strings.HasSuffix(key, ".metadata.json") {
			return errors.New("injected")
		}
		return do()
	}}, 1, 2)
	err := writer.AppendInSeries(series, 3, func(*commit.Change) { away = true })
	require.Equal(t, fault.Unknown, fault.ClassOf(err))
	away = false

	require.NoError(t, writer.AppendInSeries(series, 4, nil))
	series.End(t.Context())
	require.Len(t, markers(t, files), 1)
	cleanEagerly(t, writer)
	require.Equal(t, []int64{1, 2, 4}, writer.IDs())
	require.Len(t, dataFiles(t, files), 3)
}

func TestTheMarkerOfADroppedTableCostsItNoFile(t *testing.T) {
	files := storetest.Dir(t)
	seriesOf(t, files, 1, 2)
	other := committest.Open(t, files)
	require.NoError(t, other.Drop(t.Context(), file.New(files), nil, false))
	other.Append(3)

	cleanEagerly(t, other)
	require.Empty(t, markers(t, files))
	require.Len(t, dataFiles(t, files), 3)
}

func TestOnlyTheWriteUnderWayOfASeriesIsUnsettled(t *testing.T) {
	files := storetest.Dir(t)
	writer, series := seriesOf(t, files, 1, 2)
	committed := dataFiles(t, files)
	other := committest.Open(t, files)
	other.Owner = commit.OwnerMaintenance
	other.Append(3)
	archiveAllButLast(t, other, false)

	require.NoError(t, writer.AppendInSeries(series, 4, func(c *commit.Change) {
		unsettled, err := other.Unsettled(t.Context(), other.Newest())
		require.NoError(t, err)
		require.True(t, unsettled.Has(c.Add[0].FilePath()))
		require.False(t, unsettled.Has(committed[0]))
		require.False(t, unsettled.Has(committed[1]))
	}))
}

func TestTheWritesOfASeriesThatLeftItsMarkerStaySettledAfterLaterSeries(t *testing.T) {
	files := storetest.Dir(t)
	seriesOf(t, files, 1, 2)
	committed := dataFiles(t, files)
	restarted, series := seriesOf(t, files)
	for id := range int64(40) {
		require.NoError(t, restarted.AppendInSeries(series, 3+id, nil))
		series.End(t.Context())
	}
	archiveAllButLast(t, restarted, false)

	require.Len(t, markers(t, files), 1)
	unsettled, err := restarted.Unsettled(t.Context(), restarted.Newest())
	require.NoError(t, err)
	require.False(t, unsettled.Has(committed[0]))
	require.False(t, unsettled.Has(committed[1]))
}

func TestWhereNothingIsCleanedEachWriteHasItsOwnMarker(t *testing.T) {
	files := storetest.Dir(t)
	writer, series := seriesOf(t, files)
	writer.Policy.Cleaning = commit.Never
	require.NoError(t, writer.AppendInSeries(series, 1, nil))
	require.Empty(t, markers(t, files))
}

func TestAFileThatIsNotStoredStopsTheCommitBeforeItsHooksAndItsVersion(t *testing.T) {
	files := storetest.Dir(t)
	writer, series := seriesOf(t, files, 1)
	failUpload := func(c *commit.Change) { c.Stored = func() error { return errors.New("injected") } }

	err := writer.AppendInSeries(series, 2, failUpload)
	require.Equal(t, "upload", fault.Stage(err))
	writer.Policy.Hooks = func(context.Context, *catalog.Table, *commit.Change) (map[string]string, error) {
		t.Error("the hooks ran")
		return nil, errors.New("refused")
	}
	err = writer.AppendInSeries(series, 2, failUpload)
	require.Equal(t, "upload", fault.Stage(err))

	require.EqualValues(t, 1, writer.Newest().Version)
	require.Len(t, dataFiles(t, files), 1)
	require.Empty(t, markers(t, files))
}
