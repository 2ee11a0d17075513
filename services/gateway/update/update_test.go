package update_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/gateway/update"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/platform/store/storetest"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

const (
	tableUUID = "aaaaaaaa-0000-4000-8000-000000000001"
	otherUUID = "aaaaaaaa-0000-4000-8000-000000000002"
	idColumn  = `{"id":1,"name":"id","type":"int"}`
)

func decode[T any](t *testing.T, text string) (value T) {
	require.NoError(t, json.Unmarshal([]byte(text), &value), text)
	return value
}

// newTable has the column id, and on main the snapshots 11 and 12.
func newTable(t *testing.T) *catalog.Table {
	metadata := catalog.NewMetadata("/lake/a/b")
	metadata.UUID = tableUUID
	empty := catalog.NewTable(storetest.Dir(t), catalog.Identity{Name: "a.b", MetadataLocation: "/lake/a/b/v1"}, metadata)
	first := applied(t, empty, setColumns(idColumn), addSnapshot(11, 1, "null"), setRef("main", "branch", 11))
	return applied(t, first, addSnapshot(12, 2, "11"), setRef("main", "branch", 12))
}

func apply(t *testing.T, head *catalog.Table, updates ...string) (*catalog.Metadata, error) {
	return update.Apply(head, decode[[]rest.Update](t, "["+strings.Join(updates, ",")+"]"), time.UnixMilli(1000))
}

func applied(t *testing.T, head *catalog.Table, updates ...string) *catalog.Table {
	t.Helper()
	next, err := apply(t, head, updates...)
	require.NoError(t, err)
	return head.With(next)
}

func setColumns(fields ...string) string {
	return `{"action":"add-schema","schema":{"type":"struct","fields":[` + strings.Join(fields, ",") + `]}},
		{"action":"set-current-schema","schema-id":-1}`
}

func addSnapshot(id, sequence int, parent string) string {
	return fmt.Sprintf(`{"action":"add-snapshot","snapshot":{"snapshot-id":%d,"sequence-number":%d,"parent-snapshot-id":%s,
		"manifest-list":"/lake/a/b/list","summary":{"operation":"append"}}}`, id, sequence, parent)
}

func setRef(name, kind string, id int) string {
	return fmt.Sprintf(`{"action":"set-snapshot-ref","ref-name":%q,"type":%q,"snapshot-id":%d}`, name, kind, id)
}

func TestEachRequirementHoldsOnlyForTheTablesOwnValue(t *testing.T) {
	head := newTable(t)
	check := func(format, value string) error {
		return update.Require(head, decode[[]rest.Requirement](t, "[{"+fmt.Sprintf(format, value)+"}]"))
	}
	for _, c := range []struct{ format, right, wrong string }{
		{`"type":"assert-table-uuid","uuid":%q`, strings.ToUpper(tableUUID), otherUUID},
		{`"type":"assert-ref-snapshot-id","ref":"main","snapshot-id":%s`, "12", "11"},
		{`"type":"assert-ref-snapshot-id","ref":%q,"snapshot-id":null`, "absent", "main"},
		{`"type":"assert-last-assigned-field-id","last-assigned-field-id":%s`, "1", "0"},
		{`"type":"assert-current-schema-id","current-schema-id":%s`, "0", "1"},
		{`"type":"assert-last-assigned-partition-id","last-assigned-partition-id":%s`, "999", "1000"},
		{`"type":"assert-default-spec-id","default-spec-id":%s`, "0", "1"},
		{`"type":"assert-default-sort-order-id","default-sort-order-id":%s`, "0", "1"},
	} {
		assert.NoError(t, check(c.format, c.right), c.format)
		assert.ErrorIs(t, check(c.format, c.wrong), update.ErrUnmet, c.format)
	}
	assert.ErrorIs(t, check(`"type":%q`, "assert-nothing"), commit.ErrInvalid)
	assert.ErrorIs(t, check(`"type":%q`, "assert-current-schema-id"), commit.ErrInvalid)
	assert.ErrorIs(t, check(`"type":%q`, "assert-create"), update.ErrUnmet)
	head.MetadataLocation = ""
	assert.NoError(t, check(`"type":%q`, "assert-create"))
}

func TestAWrongUpdateIsRefusedWithItsReasonAndChangesNothing(t *testing.T) {
	head := newTable(t)
	before, err := json.Marshal(head)
	require.NoError(t, err)
	for _, c := range [][2]string{
		{"does not know", `{"action":"repaint"}`},
		{"keeps its UUID", `{"action":"assign-uuid","uuid":"` + otherUUID + `"}`},
		{"version 2", `{"action":"upgrade-format-version","format-version":3}`},
		{"location", `{"action":"set-location","location":"/lake/a/b2"}`},
		{"location", `{"action":"set-properties","updates":{"write.data.path":"/lake/a/c"}}`},
		{"ORC", `{"action":"set-properties","updates":{"write.format.default":"orc"}}`},
		{"current snapshot", `{"action":"remove-snapshots","snapshot-ids":[12]}`},
		{"must exist", `{"action":"set-current-schema","schema-id":7}`},
		{"must exist", `{"action":"set-default-spec","spec-id":7}`},
		{"must exist", `{"action":"set-default-sort-order","sort-order-id":7}`},
		{"missing", `{"action":"set-current-schema","schema-id":-1}`},
		{"missing", `{"action":"add-snapshot"}`},
		{"missing", `{"action":"set-statistics"}`},
		{"needs its column", `{"action":"add-spec","spec":{"fields":[{"source-id":9,"name":"p","transform":"identity"}]}}`},
		{"direction", `{"action":"add-sort-order","sort-order":{"fields":[{"source-id":1,"transform":"identity"}]}}`},
		{"main is a branch", setRef("main", "tag", 11)},
		{"no snapshot 99", setRef("x", "tag", 99)},
		{"needs a column", setColumns()},
		{"id of its own", setColumns(idColumn, `{"id":1,"name":"x","type":"int"}`)},
		{"name of its own", setColumns(idColumn, `{"id":2,"name":"ID","type":"int"}`)},
		{"cannot be required", setColumns(idColumn, `{"id":2,"name":"x","type":"int","required":true}`)},
		{"from int to string", setColumns(`{"id":1,"name":"id","type":"string"}`)},
	} {
		_, err := apply(t, head, `{"action":"set-properties","updates":{"x":"y"}}`, c[1])
		assert.ErrorIs(t, err, commit.ErrInvalid, c[1])
		assert.ErrorContains(t, err, c[0])
	}
	after, err := json.Marshal(head)
	require.NoError(t, err)
	require.JSONEq(t, string(before), string(after))
}

func TestUpdatesThatAskForWhatHoldsAlreadyAreTaken(t *testing.T) {
	head := newTable(t)
	next := applied(t, head, `{"action":"assign-uuid","uuid":"`+tableUUID+`"}`, `{"action":"upgrade-format-version","format-version":2}`,
		`{"action":"set-location","location":"/lake/a/b/"}`, setColumns(idColumn),
		`{"action":"remove-schemas","schema-ids":[]}`, `{"action":"remove-partition-specs","spec-ids":[]}`)
	require.Greater(t, next.LastUpdatedMS, head.LastUpdatedMS, "also if the clock stands still")
	next.LastUpdatedMS = head.LastUpdatedMS
	require.Equal(t, head.Metadata, next.Metadata)
}

func TestASnapshotThatWasPlannedOnAnOlderTableIsAConflict(t *testing.T) {
	for name, updates := range map[string][]string{
		"its id is taken":         {addSnapshot(12, 3, "11")},
		"its sequence is taken":   {addSnapshot(13, 2, "12")},
		"its parent is gone":      {addSnapshot(13, 3, "10")},
		"it passes over a commit": {addSnapshot(13, 3, "11"), setRef("main", "branch", 13)},
	} {
		_, err := apply(t, newTable(t), updates...)
		assert.ErrorIs(t, err, update.ErrUnmet, name)
	}
}

func TestOnlyMainMovesTheCurrentSnapshot(t *testing.T) {
	branched := applied(t, newTable(t), addSnapshot(13, 3, "12"), setRef("audit", "branch", 13))
	assert.EqualValues(t, 12, branched.CurrentSnapshotID)
	assert.EqualValues(t, 3, branched.LastSequence)

	rolledBack := applied(t, branched, setRef("main", "branch", 11))
	assert.EqualValues(t, 11, rolledBack.CurrentSnapshotID)
	require.Len(t, rolledBack.SnapshotLog, 3)
	assert.EqualValues(t, 11, rolledBack.SnapshotLog[2].SnapshotID)
	assert.Greater(t, rolledBack.SnapshotLog[2].TimestampMS, rolledBack.SnapshotLog[1].TimestampMS)
	assert.Nil(t, applied(t, rolledBack, `{"action":"remove-snapshot-ref","ref-name":"main"}`).Current())
}

func TestStatisticsAndTagsGoWithTheirSnapshot(t *testing.T) {
	const file = `{"snapshot-id":11,"statistics-path":"/lake/a/b/stats","blob-metadata":[]}`
	set := `{"action":"set-statistics","statistics":` + file + `},
		{"action":"set-partition-statistics","partition-statistics":` + file + `}`
	head := applied(t, newTable(t), set, set, setRef("old", "tag", 11))
	require.Len(t, head.Statistics, 1)
	require.Len(t, head.PartitionStatistics, 1)
	assert.Empty(t, applied(t, head, `{"action":"remove-statistics","snapshot-id":11}`).Statistics)
	assert.Empty(t, applied(t, head, `{"action":"remove-partition-statistics","snapshot-id":11}`).PartitionStatistics)

	expired := applied(t, head, `{"action":"remove-snapshots","snapshot-ids":[11]}`)
	assert.Nil(t, expired.Snapshot(11))
	assert.NotContains(t, expired.Refs, "old")
	assert.Empty(t, expired.Statistics)
	assert.Empty(t, expired.PartitionStatistics)
}

func TestPropertiesAreSetAndRemovedInOrder(t *testing.T) {
	next := applied(t, newTable(t), `{"action":"set-properties","updates":{"a":"1","b":"2","format-version":"2"}}`,
		`{"action":"remove-properties","removals":["a","absent"]}`)
	assert.Equal(t, "2", next.Properties["b"])
	assert.NotContains(t, next.Properties, "a")
	assert.NotContains(t, next.Properties, "format-version")
}

func TestAColumnWithRowsChangesTypeOnlyByIcebergsPromotions(t *testing.T) {
	head := newTable(t)
	column := func(typ string) string {
		return setColumns(idColumn, fmt.Sprintf(`{"id":2,"name":"c","type":%q}`, typ))
	}
	promotions := map[string]string{"int": "long", "float": "double", "decimal(5,2)": "decimal(9,2)"}
	types := []string{"int", "long", "float", "double", "decimal(5,2)", "decimal(9,2)", "decimal(10,3)", "string"}
	for _, from := range types {
		for _, to := range types {
			_, err := apply(t, applied(t, head, column(from)), column(to))
			assert.Equal(t, from == to || promotions[from] == to, err == nil, "%s to %s: %v", from, to, err)
		}
	}
}

func TestCreationGivesFreshIDsThatTheSpecAndOrderFollow(t *testing.T) {
	updates, err := update.Creation(decode[rest.CreateRequest](t, `{
		"schema":{"type":"struct","identifier-field-ids":[70],"fields":[
			{"id":50,"name":"tags","type":{"type":"list","element-id":60,"element":"string"}},
			{"id":70,"name":"id","type":"long","required":true}]},
		"partition-spec":{"fields":[{"source-id":70,"field-id":1234,"name":"p","transform":"bucket[4]"}]},
		"write-order":{"fields":[{"source-id":70,"transform":"identity","direction":"asc","null-order":"nulls-first"}]}}`))
	require.NoError(t, err)
	absent := catalog.NewTable(nil, catalog.Identity{Name: "a.b"}, catalog.NewMetadata("/lake/a/b"))
	made, err := update.Apply(absent, updates, time.UnixMilli(1000))
	require.NoError(t, err)
	assert.Equal(t, 3, made.LastColumnID)
	assert.Equal(t, []int{2}, made.Schemas[0].IdentifierIDs)
	assert.Equal(t, []partition.Field{{SourceID: 2, ID: 1000, Name: "p", Transform: "bucket[4]"}}, made.Spec(made.DefaultSpecID).Fields)
	assert.Equal(t, 1, made.DefaultSortOrderID, "0 is reserved for no order")
	assert.Equal(t, 2, made.SortOrders[1].Fields[0].SourceID)
}

// The next three tests hold what iceberg-go's table package does otherwise. The package comment has the list.

func TestClocksThatDifferRefuseNoCommitAndKeepTheLogInOrder(t *testing.T) {
	head := newTable(t)
	head.LastUpdatedMS = time.Now().Add(time.Hour).UnixMilli()
	next := applied(t, head, addSnapshot(13, 3, "12"), setRef("main", "branch", 13))
	assert.Greater(t, next.LastUpdatedMS, head.LastUpdatedMS)
	assert.Equal(t, next.LastUpdatedMS, next.SnapshotLog[2].TimestampMS)
}

func TestARefRequirementWithNoSnapshotIDMeansThatTheRefIsNew(t *testing.T) {
	check := func(ref string) error {
		return update.Require(newTable(t), []rest.Requirement{{Type: rest.AssertRef, Ref: ref}})
	}
	assert.NoError(t, check("new"))
	assert.ErrorIs(t, check("main"), update.ErrUnmet)
}

func TestWhatAnEngineSendsIsKept(t *testing.T) {
	const blobs = `[{"type":"other-v1","unknown":1}]`
	next := applied(t, newTable(t),
		`{"action":"set-statistics","statistics":{"snapshot-id":11,"statistics-path":"/lake/a/b/s","blob-metadata":`+blobs+`}}`,
		`{"action":"add-schema","last-column-id":9,"schema":{"type":"struct","fields":[`+idColumn+`]}}`,
		`{"action":"set-properties","updates":{"uuid":"theirs"}}`,
		`{"action":"remove-snapshot-ref","ref-name":"absent"}`)
	assert.JSONEq(t, blobs, string(next.Statistics[0].Blobs))
	assert.Equal(t, 9, next.LastColumnID)
	assert.Equal(t, "theirs", next.Properties["uuid"])
}
