package decode

import (
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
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

func TestAnIntColumnBecomesALongForAValueThatIsDeclaredAsOne(t *testing.T) {
	r := &testRegistry{t: t}
	const fields = "message M { int32 n = 1; repeated int32 list = 2; map<string, int32> by = 3; }"
	small := r.protobuf(fields)(`n: 1 list: 1 by: {key: "k" value: 1}`)
	large := r.protobuf(strings.ReplaceAll(fields, "int32", "int64"))(`n: 4294967296 list: [2, 4294967296] by: {key: "k" value: 4294967296}`)
	table := newStoredTable(t, r.options(Protobuf))
	table.commit(small)
	lastID := table.lastID
	rows := table.commit(small, large, small)
	require.Equal(t, `{"n":4294967296,"list":[2,4294967296],"by":{"k":4294967296}}`, rows[1])
	require.Equal(t, rows[0], rows[2])
	require.Equal(t, "n long, element long, key string, value long", columnsOf(table.columns))
	require.Equal(t, lastID, table.lastID, "the columns keep their ids")

	narrow := r.avro(`{"name":"n","type":"int"}`)(map[string]any{"n": 1})
	wide := r.avro(`{"name":"n","type":"long"}`)(map[string]any{"n": 1 << 32})
	require.Equal(t, `{"n":4294967296}`, newStoredTable(t, r.options(Avro)).commit(narrow, wide)[1])

	pinned := r.options(Avro)
	pinned.Rows.Pins = map[string]schema.Pin{"n": {Type: schema.Type{Kind: schema.Int}}}
	fromEngine := r.options(Avro)
	fromEngine.Rows.FromEngine = func(int) bool { return true }
	for _, options := range []Options{pinned, fromEngine} {
		table := newStoredTable(t, options)
		table.commit(narrow)
		require.Equal(t, []string{`{"_rescued":"{\"n\":4294967296}"}`}, table.commit(wide))
	}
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

func TestAMaskedRejectFollowsTheColumnsThatWereRenamedSince(t *testing.T) {
	r := &testRegistry{t: t}
	older := r.protobuf("message M { string from = 1; string to = 2; string card = 3; repeated N list = 4; } message N { int32 n = 1; }")
	newer := r.protobuf("message M { string to = 1; string from = 2; string pan = 3; repeated N all = 4; } message N { int32 count = 1; }")
	const sent = `from: "one" to: "two" card: "secret" list: {n: 4}`
	options := r.options(Protobuf)
	options.Transforms.Hash = []transform.Path{"card"}
	refusing := options
	refusing.Transforms.Require = named(t, "never", "subject == 'none'")
	refused, _ := decodeAll(t, refusing, older(sent))

	table := newStoredTable(t, options)
	table.commit(older(sent))
	table.options.Transforms.Hash = []transform.Path{"pan"}
	want := table.commit(newer(`to: "one" from: "two" pan: "secret" all: {count: 4}`))
	require.Equal(t, want, table.commit(replayOf(refused.Rejects)...))

	refusing = table.options
	refusing.Transforms.Require = named(t, "never", "subject == 'none'")
	d, err := New(table.columns, table.lastID, refusing)
	require.NoError(t, err)
	require.NoError(t, d.Decode(&replayOf(refused.Rejects)[0]))
	require.Equal(t, want, table.commit(replayOf(d.Seal().Rejects)...), "after it was refused once more")

	table = newStoredTable(t, options)
	table.commit(replayOf(refused.Rejects)...)
	table.options.Transforms.Hash = []transform.Path{"pan"}
	require.Equal(t, want, table.commit(newer(`to: "one" from: "two" pan: "secret" all: {count: 4}`)), "in columns that the replay made")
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
