package schema_test

import (
	"encoding/json"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

const stored = `{"type":"struct","schema-id":3,"identifier-field-ids":[1],"fields":[
	{"id":1,"name":"id","required":true,"type":"long","doc":"the key"},
	{"id":2,"name":"items","required":false,"type":{"type":"list","element-id":4,"element-required":true,"element":
		{"type":"struct","fields":[{"id":7,"name":"price","required":false,"type":"decimal(9, 2)"}]}}},
	{"id":3,"name":"hashes","required":false,"type":
		{"type":"map","key-id":5,"key":"string","value-id":6,"value-required":false,"value":"fixed[4]"}}]}`

func read(t *testing.T) (s schema.Stored) {
	require.NoError(t, json.Unmarshal([]byte(stored), &s))
	return s
}

func TestIcebergsJSONIsWrittenAsItWasRead(t *testing.T) {
	written, err := json.Marshal(read(t))
	require.NoError(t, err)
	require.JSONEq(t, stored, string(written))
}

func TestFieldsAreFoundByIDAndByDottedNameInAnyCase(t *testing.T) {
	root := read(t).Root
	price := root.Find("Items.PRICE")
	require.Equal(t, root.FindID(7), price)
	assert.Equal(t, "items.price", price.Name())
	assert.False(t, price.Sortable(), "a row has many")
	assert.True(t, root.Find("id").Sortable())
	assert.Nil(t, root.Find("price"))
	assert.Equal(t, 7, root.MaxID())
	assert.Equal(t, "map<string,fixed[4]>", root.Find("hashes").Last().TypeName())
}

func TestASchemaCoversOneThatLacksOnlyOptionalFields(t *testing.T) {
	root := read(t).Root
	assert.True(t, root.Covers(root.Select(root.Find("id"))))
	assert.False(t, root.Select(root.Find("id")).Covers(root))
	assert.False(t, root.Covers(root.Select(root.Find("items"))), "id is required")

	retyped := root.Clone()
	require.True(t, retyped.Equal(root))
	retyped.FindID(7).Last().Scale = 3
	assert.False(t, retyped.Equal(root))
	assert.False(t, retyped.Covers(root))
}

func TestADecimalTakesTheFewestBytesThatHoldItsPrecision(t *testing.T) {
	for precision, bytes := range map[int]int{2: 1, 3: 2, 7: 4, 9: 4, 10: 5, 18: 8, 19: 9, 38: 16} {
		assert.Equal(t, bytes, schema.Type{Kind: schema.Decimal, Precision: precision}.Width(), precision)
	}
}

func TestPinsAreReadAndImpossibleTypesRefused(t *testing.T) {
	for text, want := range map[string]schema.Pin{
		"Decimal(38, 0)":   {Type: schema.Type{Kind: schema.Decimal, Precision: 38}},
		"epoch-ms":         {Type: schema.Type{Kind: schema.TimestampTz}, Epoch: true, EpochDigits: 3},
		"map<string,json>": {Type: schema.Type{Kind: schema.String}, Map: true, JSON: true},
	} {
		pin, err := schema.ParsePin(text)
		assert.NoError(t, err)
		assert.Equal(t, want, pin)
	}
	for _, bad := range []string{"", "struct", "decimal", "decimal(39,0)", "decimal(2,3)", "fixed[0]", "fixed[4]x", "map<long,long>"} {
		_, err := schema.ParsePin(bad)
		assert.Error(t, err, bad)
	}
}
