package catalog_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestEncodeGivesWhatMarshalDoes(t *testing.T) {
	empty := catalog.NewMetadata("s3://b/a/b")
	busy := committest.WithSnapshot(empty, 1)
	busy.Snapshots = append(busy.Snapshots,
		catalog.NewSnapshot(catalog.SnapshotFields{ID: 2, ParentID: new(int64(1)), ManifestList: `s3://b/"é"`}, catalog.Summary{"a<": "}\n"}),
		&catalog.Snapshot{RawSummary: json.RawMessage("{ \"spaced\" :\n\"by an engine\" }")},
		&catalog.Snapshot{},
	)
	busy.PartitionStatistics = []catalog.PartitionStatistics{{SnapshotID: 2}}

	for _, metadata := range []*catalog.Metadata{empty, busy} {
		want, err := json.Marshal(metadata)
		require.NoError(t, err)
		got, err := metadata.Encode()
		require.NoError(t, err)
		require.JSONEq(t, string(want), string(got))
	}
}
