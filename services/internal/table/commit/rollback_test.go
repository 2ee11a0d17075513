package commit

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
)

// outsideTable is a table in a REST catalog, in which each snapshot has one row and its sequence number as its id.
type outsideTable struct{ *catalog.Table }

func newOutsideTable() outsideTable {
	return outsideTable{catalog.NewTable(nil, catalog.Identity{Outside: true}, catalog.NewMetadata(""))}
}

func (o outsideTable) add(origin events.Origin) {
	o.LastSequence++
	summary := catalog.Summary{"operation": Append, "added-records": "1"}
	if origin != "" {
		summary[SummaryOrigin] = string(origin)
		summary[SummaryRows] = "1"
	}
	fields := catalog.SnapshotFields{ID: o.LastSequence, Sequence: o.LastSequence, ParentID: new(o.CurrentSnapshotID)}
	o.Snapshots = append(o.Snapshots, catalog.NewSnapshot(fields, summary))
	o.moveMain(fields.ID)
}

func (o outsideTable) moveMain(id int64) {
	o.CurrentSnapshotID = id
	o.SnapshotLog = append(o.SnapshotLog, catalog.SnapshotLogEntry{SnapshotID: id})
}

func (o outsideTable) told() *events.Undone {
	summary := catalog.Summary{}
	summarizeRollbacks(summary, o.Table)
	return UndoneBy(summary)
}

func TestTheNextCommitInAnOutsideCatalogTellsOfARollbackOnce(t *testing.T) {
	table := newOutsideTable()
	table.add(events.OriginWriter)
	table.add(events.OriginWriter)
	table.add("")
	require.Nil(t, table.told())

	table.moveMain(1)
	want := &events.Undone{ToSnapshotID: "1", ToSequenceNumber: 1, Commits: 2, FirstSequenceNumber: 2, LastSequenceNumber: 3, AddedRows: 2}
	require.Equal(t, want, table.told())
	table.add("")
	require.Equal(t, want, table.told(), "an engine's later commit hides nothing")
	table.add(events.OriginWriter)
	require.Nil(t, table.told())

	table.add("")
	table.moveMain(5)
	require.EqualValues(t, 6, table.told().FirstSequenceNumber, "the rollback of only an engine's own commit")
}
