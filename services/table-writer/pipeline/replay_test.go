package pipeline

import (
	"bytes"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

func TestAReplayKeepsTheRejectsOfAFileThatUnpackPastItsRoom(t *testing.T) {
	var packed bytes.Buffer
	packer := gzip.NewWriter(&packed)
	_, err := packer.Write([]byte(eventOf(50 << 10)))
	require.NoError(t, err)
	require.NoError(t, packer.Close())

	const count = 300
	var stored []rejects.Reject
	for sequence := range uint64(count) {
		header := map[string][]string{events.EncodingHeader: {"gzip"}}
		stored = append(stored, rejects.Reject{Sequence: sequence, Headers: header, Body: packed.Bytes()})
	}
	table := committest.Open(t, storetest.Dir(t))
	change := table.Stage(1)
	change.Rejected = count
	require.NoError(t, rejects.Put(t.Context(), table.Store, change.Write, stored))
	require.NoError(t, table.Finish(change))

	stages := smallStages(t)
	require.NoError(t, rejects.Files(t.Context(), table.Newest(), func(snapshot *catalog.Snapshot, file rejects.File) error {
		return stages.decoding.addRejects(t.Context(), snapshot.Sequence, file)
	}))
	replayed := <-stages.sealed
	require.Positive(t, replayed.rows.Events)
	require.LessOrEqual(t, int64(replayed.rows.Rows.Size()), stages.memory.heavyRoom)
	require.Len(t, replayed.rejects, count-int(replayed.rows.Events))
	for _, kept := range replayed.rejects {
		require.Equal(t, replayFull, kept.Reason)
		require.Equal(t, packed.Bytes(), kept.Body)
	}
}
