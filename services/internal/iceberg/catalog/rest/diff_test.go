package rest_test

import (
	"encoding/json"
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit/committest"
)

func TestDiffGivesAChangeInTheRESTProtocol(t *testing.T) {
	base := committest.WithSnapshot(committest.WithSnapshot(catalog.NewMetadata("/orders"), 101), 102)
	base.Properties = map[string]string{"same": "1", "changed": "1", "removed": "1"}
	next := committest.WithSnapshot(base, 103)
	next.Properties = map[string]string{"same": "1", "changed": "2"}
	next.DropSnapshots(map[int64]bool{101: true})
	request, err := json.Marshal(rest.Diff(base, next))
	require.NoError(t, err)
	require.JSONEq(t, fmt.Sprintf(`{"requirements": [
		{"type": "assert-table-uuid", "uuid": %q},
		{"type": "assert-ref-snapshot-id", "ref": "main", "snapshot-id": 102},
		{"type": "assert-current-schema-id", "current-schema-id": 0},
		{"type": "assert-last-assigned-field-id", "last-assigned-field-id": 1},
		{"type": "assert-default-spec-id", "default-spec-id": 0}
	], "updates": [
		{"action": "add-snapshot", "snapshot": {"snapshot-id": 103, "sequence-number": 3, "timestamp-ms": 0,
			"manifest-list": "", "schema-id": 0, "summary": {"operation": "append"}}},
		{"action": "set-snapshot-ref", "ref-name": "main", "type": "branch", "snapshot-id": 103},
		{"action": "remove-snapshots", "snapshot-ids": [101]},
		{"action": "set-properties", "updates": {"changed": "2"}},
		{"action": "remove-properties", "removals": ["removed"]}
	]}`, base.UUID), string(request))
	require.Empty(t, rest.Diff(base, base.Clone()).Updates)
}

func TestDiffAssertsWhatANewSchemaAndSpecWerePlannedOn(t *testing.T) {
	base := committest.WithSnapshot(catalog.NewMetadata("/orders"), 101)
	next := base.Clone()
	committest.SetColumns(committest.With(committest.Columns(), 2, "name", schema.String))(next)
	next.Specs = append(next.Specs, partition.Spec{ID: 1})
	next.DefaultSpecID = 1
	request := rest.Diff(base, next)
	var actions []string
	for _, update := range request.Updates {
		actions = append(actions, update.Action)
	}
	assert.Equal(t, []string{"add-schema", "set-current-schema", "add-spec", "set-default-spec"}, actions)
	assert.Contains(t, request.Requirements, rest.Requirement{Type: "assert-default-sort-order-id", SortOrderID: new(0)})
	assert.Contains(t, request.Requirements, rest.Requirement{Type: "assert-last-assigned-partition-id", LastPartitionID: new(999)})
}

func TestDiffRemovesOneSnapshotInEachUpdate(t *testing.T) {
	base := catalog.NewMetadata("/orders")
	for id := range int64(3) {
		base = committest.WithSnapshot(base, 101+id)
	}
	next := base.Clone()
	next.DropSnapshots(map[int64]bool{101: true, 102: true})
	assert.Equal(t, []rest.Update{
		{Action: "remove-snapshots", SnapshotIDs: []int64{101}},
		{Action: "remove-snapshots", SnapshotIDs: []int64{102}},
	}, rest.Diff(base, next).Updates)
}
