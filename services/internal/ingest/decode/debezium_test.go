package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

func byID(options Options) Options {
	options.Envelope = Debezium
	options.Rows.Key = []string{"id"}
	return options
}

// declaredAs is a create with the columns id and v.
func declaredAs(typ string, id int, value string) string {
	return fmt.Sprintf(`{"schema":{"fields":[{"field":"after","type":"struct","fields":[{"field":"id","type":"int32"},
		{"field":"v","type":%q}]}]},"payload":{"op":"c","after":{"id":%d,"v":%s}}}`, typ, id, value)
}

func TestAMessageWithNoRoomTakesBackItsChangeOfType(t *testing.T) {
	d, err := New(schema.Empty(), 0, byID(Options{}))
	require.NoError(t, err)
	require.NoError(t, d.Decode(&Message{Body: []byte(declaredAs("int32", 1, "7"))}))
	small := declaredAs("int32", 2, "8") + declaredAs("string", 3, `"x"`)
	large := small + strings.Repeat(declaredAs("string", 4, `"`+strings.Repeat("x", 1000)+`"`), 200)
	require.ErrorIs(t, d.Decode(&Message{Body: []byte(large), Room: 100_000}), ErrNoRoom)

	batch := d.Seal().Rows
	require.Equal(t, "id long, v long", columnsOf(batch.Schema))
	require.Equal(t, map[string]string{"id": "long", "v": "long"}, batch.Drift.Columns)
	require.Equal(t, 1, batch.Rows.Len())
	for r := range batch.Rows.All() {
		require.Equal(t, `{"id":1,"v":7}`, rowtest.JSON(batch.Schema, r))
	}
}

func TestAColumnWhoseTypeKeepsChangingEndsAsText(t *testing.T) {
	var messages []Message
	for id := range 20 {
		messages = append(messages, text(declaredAs("int32", 2*id, "7")), text(declaredAs("string", 2*id+1, `"x"`)))
	}
	batch, rows := decodeAll(t, byID(Options{}), append(messages, text(declaredAs("int32", 99, "7")))...)
	require.Equal(t, "id long, v string, _rescued string", columnsOf(batch.Rows.Schema))
	require.Equal(t, []string{`{"id":0,"v":"7"}`, `{"id":1,"v":"x"}`}, rows[:2])
	require.Contains(t, batch.Rows.Drift.Unfollowed["v"], "too often")
}

func TestAnUnchangedValueWithNoColumnMakesNone(t *testing.T) {
	batch, _ := decodeAll(t, byID(Options{}), text(`{"op":"u","after":{"id":1,"body":"__debezium_unavailable_value"}}`))
	require.Equal(t, "id long, _rescued string", columnsOf(batch.Rows.Schema))
	require.Equal(t, map[int][]string{0: {"body"}}, batch.Rows.Columnless)
}

func TestOnlyASnapshotsRowMayLackItsPlaceInTheLog(t *testing.T) {
	options := byID(Options{Rows: rowbuild.Options{Ordering: []string{"source.lsn"}}})
	batch, rows := decodeAll(t, options, text(`{"op":"r","after":{"id":1},"source":{}}`), text(`{"op":"u","after":{"id":2},"source":{}}`))
	require.Equal(t, []string{`{"id":1}`}, rows)
	require.Contains(t, batch.Rejects[0].Reason, `"source.lsn" is the ordering field`)
}

func TestDebeziumsOtherTypesInAvro(t *testing.T) {
	const columns = `{"name":"id","type":"int"},
		{"name":"iso","type":{"type":"string","connect.name":"io.debezium.time.IsoDate"}},
		{"name":"parts","type":{"type":"record","name":"StructuredDate","connect.name":"io.debezium.time.StructuredDate",
			"fields":[{"name":"year","type":"int"},{"name":"month","type":"int"},{"name":"day","type":"int"}]}},
		{"name":"days","type":{"type":"array","items":{"type":"int","connect.name":"io.debezium.time.Date"}}},
		{"name":"blob","type":"bytes"},
		{"name":"stock","type":["null",{"type":"map","values":"int"}]}`
	const placeholder = "__debezium_unavailable_value"
	var days []any
	for _, b := range []byte(placeholder) {
		days = append(days, int(b))
	}
	row := map[string]any{
		"id": 1, "iso": "2026-03-04Z", "parts": map[string]any{"year": 2026, "month": 3, "day": 5},
		"days": days, "blob": []byte(placeholder), "stock": nil, "__op": "u",
	}
	const enveloped = `{"name":"op","type":"string"},{"name":"after","type":{"type":"record","name":"Value","fields":[` + columns + `]}}`
	event := map[string]any{"op": "u", "after": row}

	r := &testRegistry{t: t}
	for name, m := range map[string]Message{
		"framed":    r.avro(enveloped)(event),
		"container": container(t, enveloped, event),
		"flattened": r.avro(columns + `,{"name":"__op","type":"string"}`)(row),
	} {
		batch, rows := decodeAll(t, byID(r.options(Avro)), m)
		require.Empty(t, batch.Rejects, name)
		require.Contains(t, rows[0], `{"id":1,"iso":"2026-03-04","parts":"2026-03-05"`, name)
		require.Len(t, batch.Rows.Unchanged[0], 2, name)
		for column, want := range map[string]string{"iso": "date", "parts": "date", "days": "list<date>", "stock": "map<string,long>"} {
			require.Equal(t, want, batch.Rows.Schema.Find(column).Last().TypeName(), name)
		}
	}
}

func TestAColumnFollowsItsTypeInProtobuf(t *testing.T) {
	r := &testRegistry{t: t}
	eventOf := func(typ string) func(string) Message {
		return r.protobuf(`message M { Value after = 1; string op = 2;
			message Value { int32 id = 1; ` + typ + ` v = 2; repeated int32 list = 3; } }`)
	}
	batch, rows := decodeAll(t, byID(r.options(Protobuf)),
		eventOf("int32")(`op: "c" after: {id: 1 v: 7}`), eventOf("string")(`op: "c" after: {id: 2 v: "x" list: [1]}`))
	require.Contains(t, rows[0], `"v":"7"`)
	require.Equal(t, `{"id":2,"v":"x","list":[1]}`, rows[1])
	require.Equal(t, "list<long>", batch.Rows.Schema.Find("list").Last().TypeName())
}
