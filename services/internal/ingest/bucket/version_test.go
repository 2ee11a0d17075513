package bucket

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// addSnapshot commits on top of the table's current snapshot. Each id is its sequence number.
func addSnapshot(table *catalog.Metadata, origin events.Origin) {
	table.LastSequence++
	fields := catalog.SnapshotFields{ID: table.LastSequence, Sequence: table.LastSequence, ParentID: new(table.CurrentSnapshotID)}
	table.Snapshots = append(table.Snapshots, catalog.NewSnapshot(fields, catalog.Summary{commit.SummaryOrigin: string(origin)}))
	table.CurrentSnapshotID = fields.ID
}

func TestAVersionNoticesAnEnginesCommitAndARollback(t *testing.T) {
	table := new(catalog.Metadata)
	table.CurrentSnapshotID = catalog.NoSnapshot
	empty := VersionOf(table)
	addSnapshot(table, events.OriginWriter)
	addSnapshot(table, events.OriginUpkeep)
	require.True(t, empty.OnlyLakemillWrote(table))

	addSnapshot(table, events.OriginOutside)
	afterEngine := VersionOf(table)
	addSnapshot(table, events.OriginWriter)
	addSnapshot(table, events.OriginWriter)
	require.False(t, empty.OnlyLakemillWrote(table))
	require.True(t, afterEngine.OnlyLakemillWrote(table))

	// The rollback undoes only a commit that came after the version.
	table.CurrentSnapshotID--
	require.False(t, afterEngine.OnlyLakemillWrote(table))
	afterRollback := VersionOf(table)
	addSnapshot(table, events.OriginWriter)
	require.False(t, afterEngine.OnlyLakemillWrote(table))
	require.True(t, afterRollback.OnlyLakemillWrote(table))
}
