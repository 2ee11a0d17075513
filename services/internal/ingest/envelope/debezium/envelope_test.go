package debezium_test

import (
	"fmt"
	"strings"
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
	table := envelope.Table{Key: []string{"id"}}
	return debezium.New(table).Open(new(message.Message), parsed(t, event))
}

func TestEachOperationIsReadWithOrWithoutItsWrapper(t *testing.T) {
	for event, want := range map[string]rowbuild.Op{
		`{"op":"r","after":{"id":1}}`:               rowbuild.Upsert,
		`{"op":"c","before":null,"after":{"id":1}}`: rowbuild.Upsert,
		`{"op":"u","after":{"id":1}}`:               rowbuild.Upsert,
		`{"op":"d","before":{"id":1},"after":null}`: rowbuild.DeleteNow,
		`{"id":1,"op":"own","__op":"u"}`:            rowbuild.Upsert,
		`{"id":1,"payload":2,"__deleted":"false"}`:  rowbuild.Upsert,
		`{"id":1,"__op":"d"}`:                       rowbuild.DeleteNow,
		`{"_id":1,"__deleted":true}`:                rowbuild.DeleteNow,
		`{"op":"d","before":"{\"_id\":1}"}`:         rowbuild.DeleteNow,
		`{"op":"t"}`:                                rowbuild.Truncate,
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
		`{"id":1}`:                                    `no "op"`,
		`{"op":"d","before":null}`:                    `"before"`,
		`{"op":"u","after":null}`:                     `"after"`,
		`{"op":"d","source":{"connector":"mongodb"}}`: "changeStreamPreAndPostImages",
		`{"op":"u","source":{"connector":"mongodb"}}`: "capture.mode",
		`{"op":"c","after":"{\"a\":"}`:                "not JSON",
		`{"op":"c","after":"{} {}"}`:                  "more after its end",
		`{"op":"c","after":"7"}`:                      "no document",
		`{"op":"m"}`:                                  "changes no row",
	} {
		_, err := read(t, event)
		assert.ErrorContains(t, err, reason)
	}
}

func TestTheSchemaGivesColumnsTheirTypesAndValues(t *testing.T) {
	const decimal = `"type":"bytes","name":"org.apache.kafka.connect.data.Decimal","parameters":{"scale":"2"}`
	const day, clock = `"year":2026,"month":3,"day":4,`, `"hour":5,"minute":6,"second":7,"nanos":8999`
	sized := func(precision, scale string) string {
		return fmt.Sprintf(`"type":"bytes","name":"org.apache.kafka.connect.data.Decimal",
			"parameters":{"connect.decimal.precision":%q,"scale":%q}`, precision, scale)
	}
	named := func(name string) string { return `"type":"string","name":"io.debezium.time.` + name + `"` }
	for _, c := range []struct{ field, value, wantType, wantValue string }{
		{`"type":"int16"`, `7`, "long", `7`},
		{`"type":"int32","name":"io.debezium.time.Date"`, `365`, "date", `"1971-01-01"`},
		{`"type":"int64","name":"io.debezium.time.MicroTime"`, `3600000001`, "time", `"01:00:00.000001"`},
		{`"type":"int64","name":"io.debezium.time.Timestamp"`, `-1`, "timestamp", `"1969-12-31T23:59:59.999"`},
		{decimal, `"BNI="`, "decimal(38,2)", `"12.34"`}, // 0x04d2
		{decimal, `"/w=="`, "decimal(38,2)", `"-0.01"`}, // 0xff
		{decimal, `null`, "decimal(38,2)", `null`},
		{decimal, `12.34`, "decimal(38,2)", `12.34`}, // decimal.format=NUMERIC
		{sized("3", "-2"), `"Bw=="`, "decimal(5,0)", `"700"`},
		{sized("2", "4"), `"Bw=="`, "decimal(4,4)", `"0.0007"`},
		{sized("65", "1"), `"Bw=="`, "string", `"0.7"`},

		{named("IsoDate"), `"2026-03-04Z"`, "date", `"2026-03-04"`},
		{named("IsoDate"), `"-5877611-06-21Z"`, "date", `"-5877611-06-21Z"`},
		{named("IsoTime"), `"23:59:59.123456789Z"`, "time", `"23:59:59.123456"`},
		{named("IsoTimestamp"), `"1969-12-31T23:59:59.5Z"`, "timestamp", `"1969-12-31T23:59:59.5"`},
		{named("ZonedTimestamp"), `"2026-03-04T05:06+02:00"`, "timestamptz", `"2026-03-04T03:06:00Z"`},
		{named("ZonedTimestamp"), `"infinity"`, "timestamptz", `"infinity"`},
		{named("ZonedTime"), `"05:06:07Z"`, "string", `"05:06:07Z"`},
		{named("StructuredDate"), `{"year":1969,"month":2,"day":28,"specialValue":null}`, "date", `"1969-02-28"`},
		{named("StructuredDate"), `{"year":2026,"month":2,"day":30}`, "date", `{"year":2026,"month":2,"day":30}`},
		{named("StructuredDate"), `{"specialValue":"POSITIVE_INFINITY"}`, "date", `{"specialValue":"POSITIVE_INFINITY"}`},
		{named("StructuredTime"), `{` + clock + `}`, "time", `"05:06:07.000008"`},
		{named("StructuredTimestamp"), `{` + day + clock + `}`, "timestamp", `"2026-03-04T05:06:07.000008"`},
		{named("StructuredZonedTimestamp"), `{` + day + clock + `,"offsetSeconds":3600}`, "timestamptz", `"2026-03-04T04:06:07.000008Z"`},
		{named("StructuredZonedTime"), `{` + clock + `,"offsetSeconds":-1800}`, "string", `"05:06:07.000008-00:30"`},
		{`"type":"int64","name":"io.debezium.time.MicroTime"`, `86400000000`, "time", `86400000000`},
		{`"type":"map","values":{"type":"int32","name":"io.debezium.time.Date"}`, `{"a":1}`, "date", `{"a":"1970-01-02"}`},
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

func TestThePlaceholderIsKnownInEveryType(t *testing.T) {
	const text = `"` + debezium.Placeholder + `"`
	const base64 = `"X19kZWJleml1bV91bmF2YWlsYWJsZV92YWx1ZQ=="`
	numbers := strings.ReplaceAll(fmt.Sprintf("%d", []byte(debezium.Placeholder)), " ", ",")
	for _, value := range []string{
		text, base64, fmt.Sprintf(`"%x"`, debezium.Placeholder), fmt.Sprintf("%q", text),
		`[` + text + `]`, `[` + base64 + `]`, `["b68a35a7-17ad-35b3-af2a-ae46edb4545a"]`,
		numbers, strings.ReplaceAll(numbers, ",", ".0, "),
		`{` + text + `:` + text + `}`, fmt.Sprintf("%q", `{`+text+`:`+text+`}`), `[{"key":` + text + `,"value":` + text + `}]`,
		`{"wkb":` + base64 + `,"srid":null}`,
	} {
		action, err := read(t, `{"op":"u","after":{"id":1,"c":`+value+`}}`)
		require.NoError(t, err)
		assert.Equal(t, []string{"c"}, action.Unchanged, value)
	}
	otherNumbers := strings.Replace(numbers, "95", "96", 1)
	for _, value := range []string{`[]`, `{}`, `[` + text + `,"x"]`, otherNumbers, `"b68a35a7-17ad-35b3-af2a-ae46edb4545a"`} {
		action, err := read(t, `{"op":"u","after":{"id":1,"c":`+value+`}}`)
		require.NoError(t, err)
		assert.Empty(t, action.Unchanged, value)
	}
}

func TestAConnectorMayHaveItsOwnPlaceholder(t *testing.T) {
	for _, setting := range []string{"N/A", "hex:4e2f41"} {
		event := parsed(t, `{"op":"u","after":{"text":"N/A","bytes":"Ti9B","numbers":[78,47,65],"other":"__debezium_unavailable_value"}}`)
		action, err := debezium.New(envelope.Table{Placeholder: setting}).Open(new(message.Message), event)
		require.NoError(t, err)
		assert.Equal(t, []string{"text", "bytes", "numbers"}, action.Unchanged)
	}
}

func TestOnlyARealValueIsTakenFromBefore(t *testing.T) {
	const same = `"` + debezium.Placeholder + `"`
	action, err := read(t, `{"schema":{"fields":[{"field":"after","type":"struct","fields":[{"field":"d","type":"string","default":"x"}]}]},
		"payload":{"op":"u","before":{"a":"real","b":null,"c":"","d":"x","e":`+same+`},
		"after":{"a":`+same+`,"b":`+same+`,"c":`+same+`,"d":`+same+`,"e":`+same+`}}}`)
	require.NoError(t, err)
	assert.Equal(t, `{"a":"real"}`, string(action.Row.JSON()))
	assert.Equal(t, []string{"b", "c", "d", "e"}, action.Unchanged)
}

func TestMongoDBsValuesAreReadInEachOfItsModes(t *testing.T) {
	for value, want := range map[string]string{
		`{"$oid": "596e275826f08b2730779e1f"}`:            `"596e275826f08b2730779e1f"`,
		`{"$numberLong": "9007199254740993"}`:             `9007199254740993`,
		`[{"n": {"$numberInt": "7"}}, 0.5, null]`:         `[{"n":7},0.5,null]`,
		`{"$numberDouble": "-Infinity"}`:                  `"-Infinity"`,
		`{"$numberDecimal": "1.10"}`:                      `"1.10"`,
		`{"$date": 1500}`:                                 `"1970-01-01T00:00:01.5Z"`,
		`{"$date": {"$numberLong": "-1000"}}`:             `"1969-12-31T23:59:59Z"`,
		`{"$date": "2026-03-04T05:06:07Z"}`:               `"2026-03-04T05:06:07Z"`,
		`{"$binary": "AAE=", "$type": "00"}`:              `"AAE="`,
		`{"$binary": {"base64": "AAE=", "subType": "0"}}`: `"AAE="`,
		`{"$oid": "a", "more": {}}`:                       `{"$oid":"a","more":{}}`,
		`{"$date": "never"}`:                              `{"$date":"never"}`,
	} {
		action, err := read(t, fmt.Sprintf(`{"op":"c","after":%q}`, `{"v": `+value+`}`))
		require.NoError(t, err)
		assert.Equal(t, want, string(action.Row.Get("v").JSON()))
	}
}

func TestOrderingTextComparesAsWhatItIs(t *testing.T) {
	for _, rising := range [][]string{
		{"mysql-bin.000009", "mysql-bin.999999", "mysql-bin.1000000"},
		{"db1.000010", "db1.999999", "db1.1000000"},
		{`[null,"900"]`, `["99","950"]`, `["99","1000"]`, `["100","990"]`},
		{"-10", "-9.5", "0.25", "0.5", "9", "010", "100"},
		{"00000027:00000758:0005", "00000027:0000075a:0001", "0000002a:00000010:0001", "00000030:00000001:0001"},
		{"2026-03-04T06:00:00+02:00", "2026-03-04T05:06:07Z", "2026-03-04T05:06:07.25Z"},
		{"05:06:07Z", "05:06:07.25Z"},
		{"", "a10", "a9"},
	} {
		for i, low := range rising {
			for _, high := range rising[i+1:] {
				assert.Negative(t, debezium.CompareText([]byte(low), []byte(high)), "%s < %s", low, high)
				assert.Positive(t, debezium.CompareText([]byte(high), []byte(low)), "%s > %s", high, low)
			}
		}
	}
	assert.Zero(t, debezium.CompareText([]byte("1.50"), []byte("1.5")))
}

func TestWithNoHeaderACreateHasTheKeyOfItsOwnDelete(t *testing.T) {
	e := debezium.New(envelope.Table{Key: []string{"id"}})
	open := func(event string) envelope.Action {
		action, err := e.Open(new(message.Message), parsed(t, event))
		require.NoError(t, err)
		return action
	}
	const after = `"after":{"id":2,"body":"__debezium_unavailable_value"}`
	open(`{"op":"d","before":{"id":1},"source":{"lsn":5}}`)
	assert.Equal(t, `{"id":1}`, string(open(`{"op":"c",`+after+`,"source":{"lsn":5}}`).KeyBefore.JSON()))
	assert.False(t, open(`{"op":"c",`+after+`,"source":{"lsn":6}}`).KeyBefore.Exists())
	assert.False(t, open(`{"op":"u",`+after+`,"source":{"lsn":5}}`).KeyBefore.Exists())
}
