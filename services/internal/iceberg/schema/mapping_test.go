package schema

import (
	"encoding/json"
	"maps"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAMappingFollowsTheColumnsAndMovesNoName(t *testing.T) {
	const before = `[{"field-id":1,"names":["price"]},{"field-id":2,"names":["dropped"]},
		{"field-id":3,"names":["old","list"],"fields":[{"field-id":4,"names":["element"]}]}]`
	var stored Stored
	require.NoError(t, stored.UnmarshalJSON([]byte(`{"type":"struct","fields":[{"id":1,"name":"cost","type":"long"},
		{"id":5,"name":"list","type":{"type":"list","element-id":6,"element":"double"}},
		{"id":7,"name":"price","type":"long"},{"id":8,"name":"dropped","type":"long"},
		{"id":9,"name":"tags","type":{"type":"map","key-id":10,"key":"string","value-id":11,"value":"long"}}]}`)))
	mapping, err := ParseMapping(before)
	require.NoError(t, err)

	after, err := json.Marshal(mapping.Renumbered(3, 5).With(stored.Root))
	require.NoError(t, err)
	require.JSONEq(t, `[{"field-id":1,"names":["price","cost"]},{"field-id":2,"names":["dropped"]},
		{"field-id":5,"names":["old","list"],"fields":[{"field-id":6,"names":["element"]}]},
		{"field-id":9,"names":["tags"],"fields":[{"field-id":10,"names":["key"]},{"field-id":11,"names":["value"]}]}]`, string(after))
	unchanged, err := json.Marshal(mapping)
	require.NoError(t, err)
	require.JSONEq(t, before, string(unchanged))
}

func TestTheStoredMappingFollowsAWideningAndANewColumn(t *testing.T) {
	var before, after Stored
	require.NoError(t, before.UnmarshalJSON([]byte(`{"type":"struct","fields":[
		{"id":1,"name":"in","type":{"type":"struct","fields":[{"id":2,"name":"price","type":"long"}]}}]}`)))
	require.NoError(t, after.UnmarshalJSON([]byte(`{"type":"struct","fields":[
		{"id":1,"name":"in","type":{"type":"struct","fields":[{"id":3,"name":"price","type":"double"}]}},{"id":4,"name":"note","type":"string"}]}`)))
	properties := map[string]string{MappingProperty: `[{"field-id":1,"names":["in"],"fields":[{"field-id":2,"names":["cost","price"]}]}]`}
	UpdateMapping(properties, before.Root, after.Root)
	require.JSONEq(t, `[{"field-id":1,"names":["in"],"fields":[{"field-id":3,"names":["cost","price"]}]},{"field-id":4,"names":["note"]}]`,
		properties[MappingProperty])

	for _, unusable := range []map[string]string{{}, {MappingProperty: "{"}} {
		properties := maps.Clone(unusable)
		UpdateMapping(properties, before.Root, after.Root)
		require.Equal(t, unusable, properties)
	}
}
