package protobuf

import (
	"bytes"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/reflect/protodesc"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
)

func TestColumnsFollowTheDeclaredTypes(t *testing.T) {
	const imports = `import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
		import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto"; import "google/protobuf/empty.proto";
		import "google/type/date.proto"; import "google/type/timeofday.proto";
		import "confluent/meta.proto"; import "confluent/type/decimal.proto";
		enum E { NONE = 0; ONE = 1; } message N { int32 n = 1; }`
	const cents = `[(confluent.field_meta) = {params: [{key: "precision", value: "9"}, {key: "scale", value: "2"}]}]`
	for _, c := range []struct{ field, sent, column, value string }{
		{"int32 v = 1", "", "int", "0"},
		{"uint32 v = 1", "v: 4294967295", "long", "4294967295"},
		{"uint64 v = 1", "v: 18446744073709551615", "decimal(20,0)", "18446744073709551615"},
		{"float v = 1", "v: 0.1", "float", "0.1"},
		{"double v = 1", "v: 2", "double", "2"},
		{"string v = 1", `v: "2024-01-02T03:04:05Z"`, "string", `"2024-01-02T03:04:05Z"`},
		{"bytes v = 1", `v: "\xff"`, "binary", `"/w=="`},
		{"E v = 1", "", "string", `"NONE"`},
		{"E v = 1", "v: 9", "string", `"9"`},
		{"optional bool v = 1", "v: false", "boolean", "false"},
		{"repeated sint32 v = 1", "v: [-1, 2]", "list<int>", "[-1,2]"},
		{"repeated N v = 1", "v: [{}, {n: 2}]", "list<struct>", `[{"n":0},{"n":2}]`},
		{"map<int32, double> v = 1", "v: {key: -1, value: 0.5}", "map<string,double>", `{"-1":0.5}`},
		{"map<string, N> v = 1", `v: {key: "a"}`, "map<string,string>", `{"a":"{\"n\":0}"}`},
		{"M v = 1", "v: {v: {}}", "string", `"{\"v\":{}}"`},
		{"google.protobuf.Timestamp v = 1", "v: {seconds: 60, nanos: 1999}", "timestamptz", `"1970-01-01T00:01:00.000001Z"`},
		{"google.protobuf.Int64Value v = 1", "v: {}", "long", "0"},
		{"google.protobuf.Duration v = 1", "v: {seconds: -1, nanos: -5}", "decimal(21,9)", `"-1.000000005"`},
		{"google.protobuf.Value v = 1", `v: {string_value: "a"}`, "string", `"\"a\""`},
		{"google.protobuf.Empty v = 1", "v: {}", "string", `"{}"`},
		{"google.type.Date v = 1", "v: {year: 2024, month: 2, day: 29}", "date", `"2024-02-29"`},
		{"google.type.TimeOfDay v = 1", "v: {hours: 1, seconds: 3}", "time", `"01:00:03"`},
		{"confluent.type.Decimal v = 1 " + cents, `v: {value: "\xff", scale: 2}`, "decimal(9,2)", `"-0.01"`},
	} {
		of := declared(t, imports+"message M { "+c.field+"; }")
		s := newTable(t, of, true)
		s.read(of.encode(t, c.sent), of.encode(t, c.sent))
		batch, rows := s.seal()
		want := `{"v":` + c.value + `}`
		assert.Equal(t, []string{want, want}, rows, c.field)
		assert.Equal(t, c.column, batch.Schema.Children[0].TypeName(), c.field)
	}
}

func TestOnlyAFieldWithPresenceCanBeNull(t *testing.T) {
	of := declared(t, "message M { int32 a = 1; optional int32 b = 2; oneof o { int32 c = 3; string d = 4; } }")
	s := newTable(t, of, true)
	s.read(of.encode(t, "b: 0 c: 0"), of.encode(t, `d: ""`), nil)
	_, rows := s.seal()
	require.Equal(t, []string{`{"a":0,"b":0,"c":0}`, `{"a":0,"d":""}`, `{"a":0}`}, rows)
}

func TestUnknownFieldsAndImpossibleTimesAreRescued(t *testing.T) {
	const text = `import "google/protobuf/timestamp.proto";
		message M { int32 a = 1; repeated N list = 2; google.protobuf.Timestamp at = 3; %s } message N { int32 n = 1; %s }`
	newer := declared(t, fmt.Sprintf(text, "repeated string more = 9;", "bool extra = 2;"))
	s := newTable(t, declared(t, fmt.Sprintf(text, "", "")), true)
	for _, sent := range []string{"list: {} at: {}", `more: ["x", "y"] list: [{}, {extra: true}]`, "at: {nanos: -1}"} {
		s.read(newer.encode(t, sent))
	}
	_, rows := s.seal()
	require.Equal(t, []string{
		`{"a":0,"list":[{"n":0},{"n":0}],"_rescued":"{\"list[1].#2\":\"EAE=\",\"#9\":\"SgF4SgF5\"}"}`,
		`{"a":0,"list":[],"_rescued":"{\"at\":{\"seconds\":0,\"nanos\":-1}}"}`,
	}, rows[1:])
}

func TestADamagedBodyIsARejectWithItsPlace(t *testing.T) {
	of := declared(t, "message M { string a = 1; M inner = 2; repeated fixed32 list = 3; }")
	deep := []byte{}
	for range maxDepth {
		deep = protowire.AppendBytes([]byte{0x12}, deep)
	}
	for body, reason := range map[string]string{
		"\x0a\x01a\x0a\x05abc":         "the field 1 at byte 3 is cut off or damaged",
		"\x0a\xff\xff\xff\xff\xff\x7f": "the field 1 at byte 0 is cut off or damaged",
		"\x12\x01\x00":                 "byte 2 starts no field",
		"\x1a\x03abc":                  "a number of the field list is cut off or damaged",
		`{"a":"json"}`:                 "the field 15 at byte 0 is cut off or damaged",
		string(deep):                   "messages nest deeper than 400 levels",
	} {
		s := newTable(t, of, true)
		s.read([]byte(body))
		require.Equal(t, []string{"not a Protobuf message of the type M: " + reason}, s.reasons)
	}
}

func TestASmallBodyOfManyDefaultsNeedsRoom(t *testing.T) {
	var fields strings.Builder
	for i := range 500 {
		fmt.Fprintf(&fields, "int64 field_%d = %d;", i, i+1)
	}
	s := newTable(t, declared(t, "message M { repeated N list = 1; } message N {"+fields.String()+"}"), true)
	s.read([]byte{0x0a, 0})
	s.spare = 1 << 20
	require.ErrorIs(t, s.reader.Read(&message.Message{Body: bytes.Repeat([]byte{0x0a, 0}, 10_000)}, s), format.ErrNoRoom)
}

func TestSeveralCoresMakeTheRowsThatOneDoes(t *testing.T) {
	of := fromTestdata(t, "Everything")
	g := generator{rand.New(rand.NewPCG(3, 4))}
	s := newTable(t, of, true)
	var bodies [][]byte
	for range 60 {
		bodies = append(bodies, g.body(t, of))
	}
	s.read(bodies...)
	s.read(bodies[0])
	s.seal()

	shortcut, _ := s.Shortcut()
	made := s.reader.(format.ParallelReader).ReadParallel(bodies, 3, shortcut)
	defer made.Release()
	for i, row := range made.ByMessage {
		if row != nil {
			s.rows.AddRows(row)
			s.read(bodies[i])
		}
	}
	_, rows := s.seal()
	require.Greater(t, len(rows), 10)
	for i := 0; i < len(rows); i += 2 {
		require.Equal(t, rows[i+1], rows[i])
	}
}

func TestAWrongSchemaIsRefusedWithItsPlace(t *testing.T) {
	for text, want := range map[string]string{
		"message M {\n  strin a = 1;\n}":         "folder/m.proto:3:3: field M.a: unknown type strin",
		"message M { int32 a = 1 }":              "folder/m.proto:2:25: syntax error",
		"\nimport \"gone.proto\";\nmessage M {}": "folder/m.proto:3:8: ",
	} {
		_, err := Compile("m.proto", func(name string) (Source, error) {
			if name != "m.proto" {
				return Source{}, fs.ErrNotExist
			}
			return Source{Place: "folder/m.proto", Text: "syntax = \"proto3\";\n" + text}, nil
		})
		require.ErrorContains(t, err, want)
	}
}

func TestADescriptorSetNeedsItsOwnImportsOnly(t *testing.T) {
	of := fromTestdata(t, "Everything")
	main := protodesc.ToFileDescriptorProto(of.ParentFile())
	legacy := protodesc.ToFileDescriptorProto(of.Fields().ByName("legacy").Message().ParentFile())
	complete := func(files ...*descriptorpb.FileDescriptorProto) ([]byte, error) {
		data, err := proto.Marshal(&descriptorpb.FileDescriptorSet{File: files})
		require.NoError(t, err)
		return Complete(data)
	}
	_, err := complete(main)
	require.ErrorContains(t, err, "the set lacks legacy.proto")

	of.compiled, err = complete(legacy, main)
	require.NoError(t, err)
	s := newTable(t, of, true)
	s.read(of.encode(t, "legacy: {level: 3}"))
	require.Contains(t, s.events[0], `"legacy":{"level":3,`)
}
