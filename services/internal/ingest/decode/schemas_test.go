package decode

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/big"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/descriptorpb"
	"google.golang.org/protobuf/types/dynamicpb"

	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format/protobuf"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

// The tests here are of the formats that need a schema, where they meet envelopes, transforms and the table's columns.

// testRegistry has the schemas by id, from 1 on.
type testRegistry struct {
	t       *testing.T
	schemas []*schemaregistry.Schema
}

func (r *testRegistry) find(id int) (*schemaregistry.Schema, error) {
	if id < 1 || id > len(r.schemas) {
		return nil, fmt.Errorf("%w: none has the id %d", schemaregistry.ErrUnusable, id)
	}
	return r.schemas[id-1], nil
}

func (r *testRegistry) options(format string) Options {
	options := Options{Format: format, Framed: true}
	options.Reading.Registry = r.find
	options.Transforms.HashKey = []byte("a key of sixteen bytes")
	return options
}

// add returns the frame of the schema.
func (r *testRegistry) add(of schemaregistry.Type, text string) string {
	r.schemas = append(r.schemas, &schemaregistry.Schema{ID: len(r.schemas) + 1, Type: of, Text: text})
	return string(binary.BigEndian.AppendUint32([]byte{0}, uint32(len(r.schemas))))
}

// compileProtobuf returns a file as the settings store it, and one of its messages.
func compileProtobuf(t testing.TB, file string, message protoreflect.FullName) ([]byte, protoreflect.MessageDescriptor) {
	compiled, err := protobuf.Compile("m.proto", func(name string) (protobuf.Source, error) {
		if name != "m.proto" {
			return protobuf.Source{}, fs.ErrNotExist
		}
		return protobuf.Source{Text: file}, nil
	})
	require.NoError(t, err)
	var set descriptorpb.FileDescriptorSet
	require.NoError(t, proto.Unmarshal(compiled, &set))
	files, err := protodesc.NewFiles(&set)
	require.NoError(t, err)
	descriptor, err := files.FindDescriptorByName(message)
	require.NoError(t, err)
	return compiled, descriptor.(protoreflect.MessageDescriptor)
}

// protobuf adds a file whose first message is M. It returns a function that makes such a message of its text format.
func (r *testRegistry) protobuf(file string) func(string) Message {
	file = `syntax = "proto3"; ` + file
	frame := r.add(schemaregistry.Protobuf, file) + "\x00"
	_, descriptor := compileProtobuf(r.t, file, "M")
	return func(fields string) Message {
		m := dynamicpb.NewMessage(descriptor)
		require.NoError(r.t, prototext.Unmarshal([]byte(fields), m))
		body, err := proto.Marshal(m)
		require.NoError(r.t, err)
		return text(frame + string(body))
	}
}

// avro adds a record with these fields, and returns a function that makes its messages.
func (r *testRegistry) avro(fields string) func(map[string]any) Message {
	record := `{"type":"record","name":"R","fields":[` + fields + `]}`
	frame := r.add(schemaregistry.Avro, record)
	codec, err := goavro.NewCodec(record)
	require.NoError(r.t, err)
	return func(value map[string]any) Message {
		body, err := codec.BinaryFromNative([]byte(frame), value)
		require.NoError(r.t, err)
		return Message{Body: body}
	}
}

// storedTable gives each batch a new decoder, which has only what a table stores of the batches before.
type storedTable struct {
	t       *testing.T
	options Options
	columns *schema.Field
	lastID  int
}

func newStoredTable(t *testing.T, options Options) *storedTable {
	return &storedTable{t: t, options: options, columns: schema.Empty()}
}

func (s *storedTable) commit(messages ...Message) (rows []string) {
	d, err := New(s.columns, s.lastID, s.options)
	require.NoError(s.t, err)
	for _, m := range messages {
		require.NoError(s.t, d.Decode(&m))
	}
	batch := d.Seal()
	require.Empty(s.t, batch.Rejects)
	s.columns = batch.Rows.Schema
	s.lastID = batch.Rows.LastID
	if batch.Rows.Numbers != nil {
		s.options.Rows.Numbers = batch.Rows.Numbers
	}
	s.options.FieldNames = batch.FieldNames
	for r := range batch.Rows.Rows.All() {
		rows = append(rows, rowtest.JSON(s.columns, r))
	}
	return rows
}

// columnsOf lists the columns of single values, with their types.
func columnsOf(root *schema.Field) string {
	var columns []string
	for path := range root.All() {
		if c := path.Last(); c.Kind.IsPrimitive() {
			columns = append(columns, c.Name+" "+c.TypeName())
		}
	}
	return strings.Join(columns, ", ")
}

func TestColumnsFollowFieldsByNumber(t *testing.T) {
	for name, c := range map[string]struct{ newer, sent, olderRow, newerRow string }{
		"a rename":             {"int32 z = 1; N b = 2;", "z: 3", `{"z":1,"b":{"n":2}}`, `{"z":3}`},
		"a swap":               {"int32 b = 1; N a = 2;", "b: 3", `{"b":1,"a":{"n":2}}`, `{"b":3}`},
		"a name that is taken": {"N a = 2;", "a: {n: 3}", `{"a_1":1,"a":{"n":2}}`, `{"a":{"n":3}}`},
		"a new field": {
			"int32 z = 1; N b = 2; string a = 3;", `z: 3 a: "x"`, `{"z":1,"b":{"n":2}}`, `{"z":3,"a":"x"}`,
		},
	} {
		r := &testRegistry{t: t}
		older := r.protobuf("message M { int32 a = 1; N b = 2; } message N { int32 n = 1; }")("a: 1 b: {n: 2}")
		newer := r.protobuf("message M {" + c.newer + "} message N { int32 n = 1; }")(c.sent)
		want := []string{c.olderRow, c.newerRow, c.olderRow, c.newerRow}

		require.Equal(t, want, newStoredTable(t, r.options(Protobuf)).commit(older, newer, older, newer), name)
		table := newStoredTable(t, r.options(Protobuf))
		table.commit(older)
		require.Equal(t, want[1:2], table.commit(newer), name)
		require.Equal(t, want[2:], table.commit(older, newer), "%s: an older schema renames nothing back", name)
	}
}

// Each field sends its own number as its value, under schemas that name the fields at random.
func TestEachFieldKeepsOneColumnThroughAnyRenames(t *testing.T) {
	const fields, versions = 4, 4
	for seed := range uint64(40) {
		random := rand.New(rand.NewPCG(seed, 0))
		r := &testRegistry{t: t}
		var encoders []func(string) Message
		var names [][]string
		for range versions {
			pool := []string{"a", "b", "c", "d", "a_1", "b_2"}
			random.Shuffle(len(pool), func(i, k int) { pool[i], pool[k] = pool[k], pool[i] })
			declared := ""
			for i, name := range pool[:fields] {
				declared += fmt.Sprintf("optional int32 %s = %d; ", name, i+1)
			}
			names = append(names, pool[:fields])
			encoders = append(encoders, r.protobuf("message M {"+declared+"}"))
		}

		table := newStoredTable(t, r.options(Protobuf))
		fieldOfColumn := map[int]int{}
		for range 6 {
			var messages []Message
			for range 1 + random.IntN(3) {
				version, field := random.IntN(versions), random.IntN(fields)
				messages = append(messages, encoders[version](fmt.Sprintf("%s: %d", names[version][field], field+1)))
			}
			for _, row := range table.commit(messages...) {
				var values map[string]int
				require.NoError(t, json.Unmarshal([]byte(row), &values), "seed %d", seed)
				require.Len(t, values, 1, "seed %d", seed)
				for _, column := range table.columns.Children {
					if field, filled := values[column.Name]; filled {
						require.Contains(t, []int{0, field}, fieldOfColumn[column.ID], "seed %d", seed)
						fieldOfColumn[column.ID] = field
					}
				}
			}
		}
		require.Len(t, table.columns.Children, len(slices.Compact(slices.Sorted(maps.Values(fieldOfColumn)))), "seed %d", seed)

		table.commit(encoders[versions-1](names[versions-1][0] + ": 1"))
		for _, column := range table.columns.Children {
			require.Equal(t, names[versions-1][max(fieldOfColumn[column.ID], 1)-1], column.Name, "seed %d: the newest names it", seed)
		}
	}
}

func TestAColumnThatTheSettingsNameKeepsItsName(t *testing.T) {
	r := &testRegistry{t: t}
	older := r.protobuf("message M { int32 id = 1; repeated N list = 2; } message N { int32 n = 1; }")
	newer := r.protobuf("message M { int32 key = 1; repeated N all = 2; } message N { int32 count = 1; }")
	options := r.options(Protobuf)
	options.Rows = rowbuild.Options{Key: []string{"id"}, Fixed: []string{"id"}}
	table := newStoredTable(t, options)
	table.commit(older("id: 1 list: {n: 1}"))
	require.Equal(t, []string{`{"id":2,"all":[{"count":3}]}`}, table.commit(newer("key: 2 all: {count: 3}")))
}

func TestAMaskHoldsThroughARenameAndOverUnknownFields(t *testing.T) {
	r := &testRegistry{t: t}
	const people = " message M { repeated P people = 1; } "
	older := r.protobuf(people + "message P { int64 phone = 1; string card = 2; }")
	newer := r.protobuf(people + "message P { int64 mobile = 1; string payment = 2; }")
	stray := newer(`people: {}`)
	stray.Body = append(stray.Body, "\x0a\x08\x4a\x06secret"...)
	messages := []Message{older(`people: {phone: 987654321 card: "secret"}`), newer(`people: {mobile: 987654321 payment: "secret"}`), stray}
	requireMasked := func(rows []string) {
		require.NotRegexp(t, `secret|SgZzZWNyZXQ|987654321\b`, rows)
		require.Regexp(t, `"[0-9a-f]{64}"`, rows[0])
		require.Contains(t, rows[len(rows)-1], `"_rescued":"{\"people[1].#9\":null}"`)
	}

	for unnest, prefix := range map[transform.Path]transform.Path{"": "people.", "people": ""} {
		options := r.options(Protobuf)
		options.Transforms.Unnest = unnest
		options.Transforms.Hash = []transform.Path{prefix + "phone"}
		options.Transforms.Drop = []transform.Path{prefix + "card"}
		table := newStoredTable(t, options)
		table.commit(messages[0])
		requireMasked(table.commit(messages[1:]...))

		_, sections := routeAll(t, options, messages)
		require.NotRegexp(t, `secret|SgZzZWNyZXQ|987654321\b`, string(sections[0].Body))
		_, rows := decodeAll(t, options, sections...)
		requireMasked(rows)
	}
}

func TestAMaskHoldsForAColumnThatAnEngineHasRenamed(t *testing.T) {
	r := &testRegistry{t: t}
	m := r.protobuf("message M { string email = 1; }")(`email: "secret"`)
	options := r.options(Protobuf)
	options.Transforms.Hash = []transform.Path{"email"}
	table := newStoredTable(t, options)
	before := table.commit(m)[0]
	table.columns.Children[0].Name = "contact"
	require.Equal(t, []string{strings.Replace(before, "email", "contact", 1)}, table.commit(m))
}

func TestAMaskHoldsForAnAvroFieldsAlias(t *testing.T) {
	r := &testRegistry{t: t}
	record := r.avro(`{"name":"id","type":"int"},{"name":"payment","type":"string","aliases":["card"]}`)
	options := r.options(Avro)
	options.Transforms.Drop = []transform.Path{"card"}
	_, rows := decodeAll(t, options, record(map[string]any{"id": 1, "payment": "secret"}))
	require.Equal(t, []string{`{"id":1}`}, rows)
}

func TestDeclaredTypesLastThroughUnnestingRoutingAndReplay(t *testing.T) {
	r := &testRegistry{t: t}
	batchOf := r.protobuf(`import "google/protobuf/timestamp.proto"; import "google/protobuf/struct.proto";
		message M { string n = 1; repeated E batch = 2; }
		message E { int32 n = 1; uint64 big = 2; bytes data = 3; float f = 4; map<string, int32> counts = 5;
			google.protobuf.Timestamp at = 6; google.protobuf.Value any = 7; string secret = 8; }`)
	m := batchOf(`n: "web" batch: {n: 9} batch: {
		n: 1 big: 18446744073709551615 data: "\xff" f: nan counts: {key: "a"} at: {seconds: 60} any: {string_value: "x"}}`)
	const columns = "n int, big decimal(20,0), data binary, f float, key string, value int, at timestamptz, any string"
	const row = `"n":1,"big":18446744073709551615,"data":"/w==","f":"NaN","counts":{"a":0},"at":"1970-01-01T00:01:00Z","any":"\"x\""`

	for _, drop := range [][]transform.Path{nil, {"secret"}} {
		options := r.options(Protobuf)
		options.Transforms.Unnest = "batch"
		options.Transforms.Filter = compiled(t, "event.n < 5 || event.big > 0")
		options.Transforms.Set = named(t, "sender", "parent.n")
		options.Transforms.Drop = drop
		refusing := options
		refusing.Transforms.Require = named(t, "never", "event.n < 0")
		refused, _ := decodeAll(t, refusing, m)
		_, sections := routeAll(t, options, []Message{m})

		for _, messages := range [][]Message{{m}, sections, replayOf(refused.Rejects)} {
			batch, rows := decodeAll(t, options, messages...)
			require.Len(t, rows, 1)
			require.Contains(t, rows[0], row)
			require.Contains(t, rows[0], `"sender":"web"`)
			require.Contains(t, columnsOf(batch.Rows.Schema), columns)
		}
	}
}

func TestAMaskedTableKeepsNoBodyThatItCannotParse(t *testing.T) {
	r := &testRegistry{t: t}
	damaged := r.protobuf("message M { string card = 1; }")(`card: "secret"`)
	damaged.Body = append(damaged.Body, 0xff)
	options := r.options(Protobuf)
	options.Transforms.Drop = []transform.Path{"card"}
	batch, _ := decodeAll(t, options, damaged)
	require.Len(t, batch.Rejects, 1)
	require.Empty(t, batch.Rejects[0].Body)
}

func TestAFrameNamesTheSchemaOrIsTheReasonForAReject(t *testing.T) {
	r := &testRegistry{t: t}
	frame := r.add(schemaregistry.Protobuf, `syntax = "proto3"; message A { int32 a = 1; } message B { message C { int32 c = 1; } }`)
	_, rows := decodeAll(t, r.options(Protobuf), text(frame+"\x00\x08\x01"), text(frame+"\x04\x02\x00\x08\x02"), text(frame+"\x00"))
	require.Equal(t, []string{`{"a":1}`, `{"c":2}`, `{"a":0}`}, rows)

	for body, reason := range map[string]string{
		"\x08\x01":                 "it lacks Confluent's frame",
		frame + "\x04\x02":         "indexes in its frame are cut off",
		frame + "\x01":             "indexes in its frame are cut off or damaged",
		frame + "\x02\x08":         "no message with the indexes [4]",
		frame + "\x00\x08":         "not a Protobuf message of the type A",
		"\x00\x00\x00\x01\x00\x00": "none has the id 256",
		r.add(schemaregistry.Avro, `"long"`) + "\x00":        "is for AVRO, and the table reads PROTOBUF",
		r.add(schemaregistry.Protobuf, "message {") + "\x00": "cannot use the schema",
	} {
		batch, _ := decodeAll(t, r.options(Protobuf), text(body))
		require.Len(t, batch.Rejects, 1, reason)
		require.Contains(t, batch.Rejects[0].Reason, reason)
		require.Equal(t, body, string(batch.Rejects[0].Body))
	}
}

func TestAPartOfFramedJSONKeepsItsFrameInAReject(t *testing.T) {
	r := &testRegistry{t: t}
	frame := r.add(schemaregistry.JSON, `{"type":"object"}`)
	options := r.options(JSON)
	options.Transforms.Require = named(t, "small", "event.n < 2")
	batch, rows := decodeAll(t, options, text(frame+`{"n":1}`), text(frame+"{\"n\":0}\n{\"n\":2}"))
	require.Equal(t, []string{`{"n":1}`, `{"n":0}`}, rows)
	_, rows = decodeAll(t, r.options(JSON), replayOf(batch.Rejects)...)
	require.Equal(t, []string{`{"n":2}`}, rows)
}

func TestAnAvroSchemaCanReferToAnother(t *testing.T) {
	r := &testRegistry{t: t}
	frame := r.add(schemaregistry.Avro, `{"type":"record","name":"R","fields":[{"name":"total","type":"shop.Money"}]}`)
	r.schemas[0].References = []schemaregistry.Reference{
		{Name: "shop.Money", Text: `{"type":"record","name":"Money","namespace":"shop","fields":[{"name":"cents","type":"int"}]}`},
	}
	_, rows := decodeAll(t, r.options(Avro), text(frame+"\x0e"))
	require.Equal(t, []string{`{"total":{"cents":7}}`}, rows)
}

func TestARegistryThatDoesNotAnswerRejectsNothing(t *testing.T) {
	away := errors.New("it is away")
	options := Options{Format: Avro, Framed: true}
	options.Reading.Registry = func(int) (*schemaregistry.Schema, error) { return nil, away }
	d, err := New(schema.Empty(), 0, options)
	require.NoError(t, err)
	require.ErrorIs(t, d.Decode(new(text("\x00\x00\x00\x00\x01\x02"))), away)
}

// requireChanges decodes a create, an update that leaves out the note, a delete and a tombstone.
func requireChanges(t *testing.T, options Options, messages []Message, columns, created string) {
	options.Envelope = Debezium
	options.Rows = rowbuild.Options{Key: []string{"id"}, Ordering: []string{"source.lsn"}}
	batch, rows := decodeAll(t, options, append(messages, text(""))...)
	require.Empty(t, batch.Rejects)
	require.Equal(t, []rowbuild.Op{rowbuild.Upsert, rowbuild.Upsert, rowbuild.Delete}, batch.Rows.Ops)
	require.Equal(t, map[int][]int{1: {1}}, batch.Rows.Unchanged)
	require.Equal(t, columns, columnsOf(batch.Rows.Schema))
	require.Equal(t, created, rows[0])
	require.Equal(t, `{"id":1,"source":{"lsn":3}}`, rows[2])
}

func TestDebeziumsEventsInAvro(t *testing.T) {
	r := &testRegistry{t: t}
	event := r.avro(`{"name":"before","type":["null",{"type":"record","name":"Value","fields":[
			{"name":"id","type":"int"},
			{"name":"note","type":"string"},
			{"name":"day","type":{"type":"int","connect.name":"io.debezium.time.Date"}},
			{"name":"clock","type":{"type":"long","connect.name":"io.debezium.time.MicroTime"}},
			{"name":"at","type":["null",{"type":"long","connect.name":"io.debezium.time.MicroTimestamp"}]},
			{"name":"zoned","type":{"type":"string","connect.name":"io.debezium.time.ZonedTimestamp"}},
			{"name":"price","type":{"type":"bytes","logicalType":"decimal","precision":64,"scale":2,
				"connect.name":"org.apache.kafka.connect.data.Decimal","connect.parameters":{"scale":"2"}}},
			{"name":"rate","type":{"type":"record","name":"VariableScaleDecimal","connect.name":"io.debezium.data.VariableScaleDecimal",
				"fields":[{"name":"scale","type":"int"},{"name":"value","type":"bytes"}]}}]}]},
		{"name":"after","type":["null","Value"]},
		{"name":"source","type":{"type":"record","name":"Source","fields":[{"name":"lsn","type":"long"}]}},
		{"name":"op","type":"string"}`)
	change := func(op, side, note string, lsn int) Message {
		row := map[string]any{
			"id": 1, "note": note, "day": 1, "clock": 1_500_000, "at": goavro.Union("long", 60_000_001),
			"zoned": "2024-01-01T02:00:00+02:00", "price": big.NewRat(-5, 4), "rate": map[string]any{"scale": 3, "value": []byte{7}},
		}
		fields := map[string]any{"op": op, "before": nil, "after": nil, "source": map[string]any{"lsn": lsn}}
		fields[side] = goavro.Union("Value", row)
		return event(fields)
	}
	requireChanges(t, r.options(Avro),
		[]Message{change("c", "after", "long", 1), change("u", "after", "__debezium_unavailable_value", 2), change("d", "before", "", 3)},
		"id long, note string, day date, clock time, at timestamp, zoned timestamptz, "+
			"price decimal(38,2), rate string, lsn long, _rescued string",
		`{"id":1,"note":"long","day":"1970-01-02","clock":"00:00:01.5","at":"1970-01-01T00:01:00.000001",`+
			`"zoned":"2024-01-01T00:00:00Z","price":"-1.25","rate":"0.007","source":{"lsn":1}}`)
}

func TestDebeziumsEventsInProtobuf(t *testing.T) {
	r := &testRegistry{t: t}
	event := r.protobuf(`import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		import "google/type/date.proto"; import "confluent/meta.proto"; import "confluent/type/decimal.proto";
		message M {
			Value before = 1; Value after = 2; Source source = 3; string op = 4;
			message Source { optional int64 lsn = 1; }
			message Value {
				int32 id = 1; google.protobuf.StringValue note = 2; google.type.Date day = 3; google.protobuf.Timestamp at = 4;
				confluent.type.Decimal price = 5 [(confluent.field_meta) = {params: [{key: "scale", value: "2"}]}];
				VariableScaleDecimal rate = 6;
				message VariableScaleDecimal { int32 scale = 1; bytes value = 2; }
			}
		}`)
	requireChanges(t, r.options(Protobuf), []Message{
		event(`op: "c" source: {lsn: 1} after: {id: 1 note: {value: "long"} day: {year: 1970 month: 1 day: 2} at: {seconds: 60}
			price: {value: "\x83" scale: 2} rate: {scale: 3 value: "\x07"}}`),
		event(`op: "u" source: {lsn: 2} after: {id: 1 note: {value: "__debezium_unavailable_value"}}`),
		event(`op: "d" source: {lsn: 3} before: {id: 1}`),
	},
		"id long, note string, day date, at timestamptz, price decimal(38,2), rate string, lsn long, _rescued string",
		`{"id":1,"note":"long","day":"1970-01-02","at":"1970-01-01T00:01:00Z","price":"-1.25","rate":"0.007","source":{"lsn":1}}`)
}

func FuzzFramedBody(f *testing.F) {
	f.Add([]byte("\x00\x00\x00\x00\x01\x02\x02a\x02\x02\x00\x00"))
	f.Add([]byte("\x00\x00\x00\x00\x02\x04\x00\x00\x08\x01"))
	f.Fuzz(func(t *testing.T, body []byte) {
		r := &testRegistry{t: t}
		r.add(schemaregistry.Avro, `{"type":"record","name":"R","fields":[{"name":"n","type":"int"},{"name":"s","type":"string"},
			{"name":"more","type":{"type":"array","items":["R","null"]}}]}`)
		r.add(schemaregistry.Protobuf, `syntax = "proto3"; message M { message N { int32 n = 1; } repeated M more = 1; }`)
		for _, format := range []string{Avro, Protobuf} {
			batch, rows := decodeAll(t, r.options(format), Message{Body: body})
			require.Equal(t, 1, len(rows)+len(batch.Rejects), "a message is one row or one reject")
		}
	})
}
