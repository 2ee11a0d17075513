package describe_test

import (
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/describe"
)

func TestADescriptionCountsWhatWasCommitted(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Spec.Fields = []partition.Field{{SourceID: 1, ID: 1000, Name: "tens", Transform: "truncate[10]"}}
	table.Append(1, 2)
	table.Append(3)
	last := table.Append(11)
	d, err := describe.Table(t.Context(), table.Newest())
	require.NoError(t, err)
	assert.EqualValues(t, 4, d.Rows)
	assert.Equal(t, 2, d.Partitions)
	assert.Equal(t, []string{"truncate(10, id)"}, d.PartitionBy)
	assert.Equal(t, []describe.Column{{Name: "id", Type: "long", ID: 1}}, d.Columns)
	assert.Equal(t, map[string]describe.FileCount{"avro": {Files: 3, Bytes: d.Bytes}}, d.Formats)

	table.Delete(11)
	d, err = describe.Table(t.Context(), table.Newest())
	require.NoError(t, err)
	assert.EqualValues(t, 1, d.DeleteFiles)
	assert.False(t, d.Exact, "nobody has counted the rows that the delete removes")
	files, err := describe.Files(t.Context(), table.Newest())
	require.NoError(t, err)
	require.Len(t, files, 4)
	assert.Equal(t, last, files[2].Path)
	assert.Equal(t, map[string]*string{"tens": new("10")}, files[2].Partition)
	assert.Equal(t, "equality-deletes", files[3].Content)
}
