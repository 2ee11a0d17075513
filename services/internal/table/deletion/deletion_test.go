package deletion

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
)

func TestMergingKeepsFilesFewAndWritesADeleteOnlyAFewTimes(t *testing.T) {
	for _, perCommit := range []int64{10, 10_000} {
		random := rand.New(rand.NewPCG(1, 1))
		var files []catalog.File
		var deleted, written int64
		for range 1000 {
			rows := 1 + random.Int64N(2*perCommit)
			deleted += rows
			merged := toMerge(files, rows)
			rows += catalog.TotalsOf(merged).Records
			written += max(rows, negligibleRows)

			files = slices.DeleteFunc(files, func(f catalog.File) bool { return slices.Contains(merged, f) })
			file, err := catalog.NewFile("deletes", datafile.Parquet, partition.Spec{}, nil, datafile.Summary{Rows: rows, Bytes: 1})
			require.NoError(t, err)
			files = append(files, file)
			require.LessOrEqual(t, len(files), MostFiles)
		}
		require.Equal(t, deleted, catalog.TotalsOf(files).Records)
		require.Less(t, written, 12*deleted+1000*negligibleRows)
	}
}
