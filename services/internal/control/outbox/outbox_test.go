package outbox_test

import (
	"encoding/json"
	"errors"
	"testing"

	"github.com/nats-io/nats.go/jetstream"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/control/outbox"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/platform/bus"
	"github.com/lakemill/lakemill/services/internal/platform/bus/bustest"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

// published returns the table's events of one kind.
func published[T any](t *testing.T, b *bus.Bus, kind events.Kind) (all []T) {
	js, err := jetstream.New(b.Conn)
	require.NoError(t, err)
	stream, err := js.Stream(t.Context(), events.EventStream)
	require.NoError(t, err)
	for sequence := uint64(1); ; {
		message, err := stream.GetMsg(t.Context(), sequence, jetstream.WithGetMsgSubject(kind.Subject(committest.Name)))
		if errors.Is(err, jetstream.ErrMsgNotFound) {
			return all
		}
		require.NoError(t, err)
		var event T
		require.NoError(t, json.Unmarshal(message.Data, &event))
		all = append(all, event)
		sequence = message.Sequence + 1
	}
}

func deleteManifestList(t *testing.T, table *committest.Table, snapshot *catalog.Snapshot) {
	key, err := table.Head().Key(snapshot.ManifestList)
	require.NoError(t, err)
	require.NoError(t, table.Store.Delete(t.Context(), key))
}

func TestABusThatIsBehindCleaningCatchesUp(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	require.NoError(t, (&outbox.Outbox{Bus: b}).Publish(t.Context(), table.Newest()))
	// Another bus hears of the next commits, and one of them is archived and cleaned.
	table.Append(2)
	cleaned := table.Newest().Current()
	table.Append(3)
	require.NoError(t, table.Propose(func(next *catalog.Metadata) { next.DropSnapshots(map[int64]bool{cleaned.ID: true}) }))
	deleteManifestList(t, table, cleaned)

	uncached := committest.Open(t, table.Store).Newest()
	require.NoError(t, (&outbox.Outbox{Bus: b}).Publish(t.Context(), uncached))
	var commits, files []int64
	for _, event := range published[events.Commit](t, b, events.KindCommit) {
		commits = append(commits, event.SequenceNumber)
	}
	for _, event := range published[events.FileAdded](t, b, events.KindFileAdded) {
		files = append(files, event.SequenceNumber)
	}
	require.Equal(t, []int64{1, 2, 3}, commits)
	require.Equal(t, []int64{1, 3}, files)
}

func TestAMissingManifestListOfALiveSnapshotIsAnError(t *testing.T) {
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	table.Append(2)
	deleteManifestList(t, table, table.Newest().Snapshots[0])
	box := &outbox.Outbox{Bus: bustest.Connect(t, bustest.Server(t))}
	uncached := committest.Open(t, table.Store).Newest()
	require.ErrorIs(t, box.Publish(t.Context(), uncached), store.ErrNotFound)
}

func TestTheFilesOfASummaryWithNoCountsAreAnnounced(t *testing.T) {
	b := bustest.Connect(t, bustest.Server(t))
	table := committest.Open(t, storetest.Dir(t))
	table.Append(1)
	table.Impose(table.Insert(datafile.Parquet, committest.Columns(), committest.Row(2), committest.Row(3)))
	require.NoError(t, (&outbox.Outbox{Bus: b}).Publish(t.Context(), table.Newest()))
	require.Len(t, published[events.FileAdded](t, b, events.KindFileAdded), 2)
	event := published[events.Commit](t, b, events.KindCommit)[1]
	require.EqualValues(t, 1, event.AddedFiles)
	require.EqualValues(t, 2, event.AddedRows)
}
