package debezium_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

func parsed(t *testing.T, text string) tape.Value {
	onTape := new(tape.Tape)
	_, err := onTape.Parse([]byte(text), 0)
	require.NoError(t, err)
	return onTape.Value(0)
}

func read(t *testing.T, event string) (envelope.Action, error) {
	table := envelope.Table{Key: []string{"id"}, HasColumn: func(string) bool { return true }}
	return debezium.New(table).Open(new(message.Message), parsed(t, event))
}

func TestEachOperationIsReadWithOrWithoutItsWrapper(t *testing.T) {
	for event, want := range map[string]rowbuild.Op{
		`{"op":"r","after":{"id":1}}`:               rowbuild.Upsert,
		`{"op":"c","before":null,"after":{"id":1}}`: rowbuild.Upsert,
		`{"op":"u","after":{"id":1}}`:               rowbuild.Upsert,
		`{"op":"d","before":{"id":1},"after":null}`: rowbuild.DeleteNow,
		`{"op":"t"}`: rowbuild.Truncate,
	} {
		for _, text := range []string{event, `{"schema":null,"payload":` + event + `}`} {
			change, err := read(t, text)
			assert.NoError(t, err, text)
			assert.Equal(t, want, change.Op, text)
		}
	}
}

func TestAnEventThatNamesNoRowIsRefusedWithTheReason(t *testing.T) {
	for event, reason := range map[string]string{
		`{"id":1}`:                 `no "op"`,
		`{"op":"d","before":null}`: `"before"`,
		`{"op":"u","after":null}`:  `"after"`,
		`{"op":"m"}`:               "changes no row",
	} {
		_, err := read(t, event)
		assert.ErrorContains(t, err, reason)
	}
}

func TestTheSchemaGivesColumnsTheirTypesAndValues(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	for _, c := range []struct{ field, value, wantType, wantValue string }{
		{`"type":"int16"`, `7`, "long", `7`},
		{`"type":"int32","name":"io.debezium.time.Date"`, `365`, "date", `"1971-01-01"`},
		{`"type":"int64","name":"io.debezium.time.MicroTime"`, `3600000001`, "time", `"01:00:00.000001"`},
		{`"type":"int64","name":"io.debezium.time.Timestamp"`, `-1`, "timestamp", `"1969-12-31T23:59:59.999"`},
		{decimal, `"BNI="`, "decimal(38,2)", `"12.34"`}, // 0x04d2
		{decimal, `"/w=="`, "decimal(38,2)", `"-0.01"`}, // 0xff
		{decimal, `null`, "decimal(38,2)", `null`},
	} {
		change, err := read(t, fmt.Sprintf(`{"schema":{"fields":[{"field":"after","type":"struct","fields":[{"field":"c",%s}]}]},
			"payload":{"op":"c","after":{"c":%s}}}`, c.field, c.value))
		require.NoError(t, err)
		assert.Equal(t, c.wantType, change.Types["c"].Type.String())
		assert.Equal(t, c.wantValue, string(change.Row.Get("c").JSON()))
	}
}

func TestATombstoneIsSkipped(t *testing.T) {
	for _, event := range []string{`null`, `{"schema":null,"payload":null}`} {
		action, err := read(t, event)
		require.NoError(t, err)
		assert.True(t, action.Skip, event)
	}
}

func TestOnlyTheWholePlaceholderMeansUnchanged(t *testing.T) {
	action, err := read(t, `{"op":"u","after":{"id":1,
		"text":"__debezium_unavailable_value","list":[ "__debezium_unavailable_value" ],"other":"__debezium_unavailable_value "}}`)
	require.NoError(t, err)
	assert.Equal(t, []string{"text", "list"}, action.Unchanged)
	assert.Equal(t, `{"id":1,"other":"__debezium_unavailable_value "}`, string(action.Row.JSON()))
}

func TestAnUpdateOfTheKeyDeletesTheOldOne(t *testing.T) {
	table := envelope.Table{Key: []string{"id"}}
	action, err := read(t, `{"op":"u","before":{"id":1,"v":1},"after":{"id":2,"v":1}}`)
	require.NoError(t, err)
	_, oldKey, err := table.Changes(&action)
	require.NoError(t, err)
	assert.Equal(t, rowbuild.OldKeyGone, oldKey.Op)
	assert.Equal(t, `{"id":1}`, string(oldKey.Row.JSON()))

	action, err = read(t, `{"op":"u","before":{"id":1,"v":1},"after":{"id":1,"v":2}}`)
	require.NoError(t, err)
	_, oldKey, err = table.Changes(&action)
	require.NoError(t, err)
	assert.False(t, oldKey.Row.Exists())
}
