package decode

import (
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// The tests here are of what a table does when its schema changes, or when it is opened again.

func TestAColumnOfJSONTextStaysOneWhenItsTableIsOpenedAgain(t *testing.T) {
	r := &testRegistry{t: t}
	m := r.protobuf(`import "google/protobuf/struct.proto"; message M { repeated E all = 1; }
		message E { google.protobuf.Value any = 1; map<string, google.protobuf.Value> more = 2; }`)(
		`all: {any: {string_value: "1"} more: {key: "k" value: {string_value: "2"}}}`)
	record := r.avro(`{"name":"any","type":["int","string"]}`)(map[string]any{"any": goavro.Union("string", "1")})
	unnesting := r.options(Protobuf)
	unnesting.Transforms.Unnest = "all"
	_, sections := routeAll(t, r.options(Protobuf), []Message{m})

	for name, c := range map[string]struct {
		options Options
		message Message
	}{
		"protobuf": {r.options(Protobuf), m}, "unnested": {unnesting, m}, "routed": {Options{}, sections[0]}, "avro": {r.options(Avro), record},
	} {
		table := newStoredTable(t, c.options)
		first := table.commit(c.message)
		require.Contains(t, first[0], `"any":"\"1\""`, name)
		require.Equal(t, first, table.commit(c.message), name)
	}
}

func TestTheHashOfAFieldThatWouldBeJSONTextIsPlainText(t *testing.T) {
	r := &testRegistry{t: t}
	m := r.protobuf(`import "google/protobuf/struct.proto"; message M { google.protobuf.Value any = 1; }`)(`any: {string_value: "x"}`)
	options := r.options(Protobuf)
	options.Transforms.Hash = []transform.Path{"any"}
	table := newStoredTable(t, options)
	require.Equal(t, table.commit(m), table.commit(m))
}

func TestANumberThatComesBackWithAnotherNameAndTypeIsAnotherField(t *testing.T) {
	r := &testRegistry{t: t}
	older := r.protobuf("message M { string email = 1; int32 cents = 2; }")(`email: "a@b" cents: 1`)
	newer := r.protobuf("message M { bool member = 1; int64 amount = 2; }")(`member: true amount: 2`)
	table := newStoredTable(t, r.options(Protobuf))
	table.commit(older)
	want := []string{`{"amount":2,"member":true}`, `{"email":"a@b","amount":1}`}
	require.Equal(t, want, table.commit(newer, older))
	require.Equal(t, want, table.commit(newer, older))
}

func TestAnUnknownFieldInADroppedMapDoesNotShowItsKey(t *testing.T) {
	r := &testRegistry{t: t}
	m := r.protobuf("message M { int32 id = 1; map<string, int32> visits = 2; }")("id: 1")
	m.Body = append(m.Body, "\x12\x0b\x0a\x06secret\x12\x01x"...) // the entry's value is text
	options := r.options(Protobuf)
	options.Transforms.Drop = []transform.Path{"visits"}
	_, rows := decodeAll(t, options, m)
	require.Equal(t, []string{`{"id":1,"_rescued":"{\"visits[0].#2\":null}"}`}, rows)
}

func TestARenameDoesNotFreeTheNameOfAPartitionField(t *testing.T) {
	r := &testRegistry{t: t}
	older := r.protobuf("message M { string region = 1; }")(`region: "eu"`)
	newer := r.protobuf("message M { string zone = 1; string region = 2; }")(`zone: "eu" region: "west"`)
	table := newStoredTable(t, r.options(Protobuf))
	table.commit(older)
	d, err := New(table.columns, table.lastID, table.options)
	require.NoError(t, err)
	d.Reserve("region")
	require.NoError(t, d.Decode(&newer))
	require.Equal(t, "zone string, region_1 string", columnsOf(d.Seal().Rows.Schema))
}
