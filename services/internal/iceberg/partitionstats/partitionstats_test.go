package partitionstats_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/partitionstats"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// counts gives each partition's rows, data files and equality deletes.
func counts(all partitionstats.Totals) (each [][3]int64) {
	for _, p := range all {
		each = append(each, [3]int64{p.Rows, p.Files, p.EqualityDeletes})
	}
	return each
}

func TestTotalsAreTheSameFromStatisticsAndFromManifests(t *testing.T) {
	ctx := t.Context()
	table := committest.Open(t, storetest.Dir(t))
	table.Spec.Fields = []partition.Field{{SourceID: 1, ID: 1000, Name: "tens", Transform: "truncate[10]"}}
	table.Append(1, 2)
	table.Append(11)
	early := table.Newest()
	statistics, err := partitionstats.Of(early, table.Files()).Encode(early)
	require.NoError(t, err)
	table.Append(3)
	table.Delete(11)
	want := [][3]int64{{3, 2, 0}, {1, 1, 1}}

	const key = "a/b/metadata/statistics.parquet"
	metadata := table.Newest().Clone()
	metadata.PartitionStatistics = []catalog.PartitionStatistics{{SnapshotID: early.CurrentSnapshotID, Path: early.URL(key)}}
	head := table.Newest().With(metadata)
	require.NoError(t, table.Store.Put(ctx, key, store.Bytes(statistics)))
	followed, err := partitionstats.FromStatistics(ctx, head)
	require.NoError(t, err)
	require.ElementsMatch(t, want, counts(followed))

	require.NoError(t, table.Store.Put(ctx, key, store.Bytes([]byte("damaged"))))
	counted, err := partitionstats.Read(ctx, head)
	require.NoError(t, err, "statistics are only a shortcut")
	require.Equal(t, followed, counted)
}
