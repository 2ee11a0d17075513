package debezium_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

func read(t *testing.T, event string) (debezium.Change, error) {
	var parsed tape.Tape
	_, err := parsed.Parse([]byte(event), 0)
	require.NoError(t, err)
	return new(debezium.Reader).Read(&parsed, 0)
}

func TestEachOperationIsReadWithOrWithoutItsWrapper(t *testing.T) {
	for event, want := range map[string]debezium.Op{
		`{"op":"r","after":{"id":1}}`:               debezium.Upsert,
		`{"op":"c","before":null,"after":{"id":1}}`: debezium.Upsert,
		`{"op":"u","after":{"id":1}}`:               debezium.Upsert,
		`{"op":"d","before":{"id":1},"after":null}`: debezium.Delete,
		`{"op":"t"}`: debezium.Truncate,
		`null`:       debezium.Tombstone,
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
		assert.Equal(t, c.wantValue, string(change.After[0].Value))
	}
}

func TestOnlyTheWholePlaceholderMeansUnchanged(t *testing.T) {
	assert.True(t, debezium.Unchanged([]byte(`"__debezium_unavailable_value"`)))
	assert.True(t, debezium.Unchanged([]byte(`[ "__debezium_unavailable_value" ]`)))
	assert.False(t, debezium.Unchanged([]byte(`"__debezium_unavailable_value "`)))
}
