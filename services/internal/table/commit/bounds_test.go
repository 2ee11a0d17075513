package commit_test

import (
	"bytes"
	"testing"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestACommitMendsAManifestThatLacksABound(t *testing.T) {
	files := storetest.Dir(t)
	appendText := func(text string) (*committest.Table, []iceberg.ManifestFile) {
		table := committest.Open(t, files)
		table.Spec = partition.Spec{Fields: []partition.Field{{SourceID: 2, ID: 1000, Name: "text", Transform: "identity"}}}
		require.NoError(t, table.Finish(table.StageRows(committest.With(committest.Columns(), 2, "text", schema.String), committest.Row(1, text))))
		manifests, err := table.Head().Manifests(t.Context(), table.Head().Current())
		require.NoError(t, err)
		return table, manifests
	}

	// The first list is stored again, as a release of format version 1 wrote it.
	table, manifests := appendText("")
	first := manifests[0]
	line := iceberg.NewManifestFile(2, first.FilePath(), first.Length(), first.PartitionSpecID(), first.SnapshotID())
	line.SequenceNum(1, 1).AddedFiles(1).AddedRows(1).Partitions([]iceberg.FieldSummary{{ContainsNaN: new(false)}})
	var list bytes.Buffer
	require.NoError(t, iceberg.WriteManifestList(2, &list, first.SnapshotID(), nil, new(int64(1)), 0, []iceberg.ManifestFile{line.Build()}))
	key, err := table.Head().Key(table.Head().Current().ManifestList)
	require.NoError(t, err)
	require.NoError(t, files.Put(t.Context(), key, store.Bytes(list.Bytes())))

	_, manifests = appendText("x")
	mended := manifests[1]
	require.Equal(t, &[]byte{}, mended.Partitions()[0].LowerBound)

	table, manifests = appendText("y")
	require.Equal(t, mended.FilePath(), manifests[2].FilePath(), "it is written again only once")
	table.RequireRows(`{"id":1,"text":""}`, `{"id":1,"text":"x"}`, `{"id":1,"text":"y"}`)
}
