package settings_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"
	"google.golang.org/protobuf/encoding/prototext"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/descriptorpb"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/control/settings/settingstest"
)

const orderProto = "syntax = \"proto3\";\npackage shop;\nimport \"shop/money.proto\";\nmessage Order { Money total = 1; }\n"

// loadWithSchemas checks settings, given as words, in a folder that has some schemas and the further files.
func loadWithSchemas(t *testing.T, words string, more map[string]string) (entries []settings.Entry, notices []string, err error) {
	folder := t.TempDir()
	files := map[string]string{
		"job.properties":   strings.ReplaceAll(words, " ", "\n"),
		"shop/order.proto": orderProto,
		"shop/money.proto": `syntax = "proto3"; package shop; message Money { int64 cents = 1; } message Rate {}`,
		"order.avsc":       `{"type":"record","name":"Order","fields":[{"name":"id","type":"long"}]}`,
	}
	require.NoError(t, os.Mkdir(filepath.Join(folder, "shop"), 0o755))
	for _, each := range []map[string]string{files, more} {
		for name, text := range each {
			require.NoError(t, os.WriteFile(filepath.Join(folder, name), []byte(text), 0o644))
		}
	}
	file, err := settings.Load(filepath.Join(folder, "job.properties"))
	if err != nil {
		return nil, nil, err
	}
	notices, err = settings.Check(file.Entries)
	return file.Entries, notices, err
}

func TestASchemaIsStoredWholeAndShownAsADigest(t *testing.T) {
	inUTF16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(orderProto)
	require.NoError(t, err)
	shown := map[string]bool{}
	for _, text := range []string{orderProto, "\ufeff// é\r\n" + strings.ReplaceAll(orderProto, "\n", "\r\n"), inUTF16} {
		entries, notices, err := loadWithSchemas(t, "lakemill.source.format=protobuf lakemill.source.schema=shop/order.proto",
			map[string]string{"shop/order.proto": text})
		require.NoError(t, err)
		require.Empty(t, notices)
		resolved, err := settings.Resolve(entries, "a.b")
		require.NoError(t, err)
		require.Contains(t, string(resolved.DecodeOptions().Reading.Schema), "cents")
		require.Regexp(t, `^order\.proto@[0-9a-f]{12}$`, resolved.Shown()["lakemill.source.schema"])
		shown[resolved.Shown()["lakemill.source.schema"]] = true
	}
	require.Len(t, shown, 1, "neither comments nor the encoding make another schema")
}

func TestAWrongSchemaIsRefusedWithItsPlace(t *testing.T) {
	more := map[string]string{
		"typo.proto":   "syntax = \"proto3\";\nmessage M {\n  strin a = 1;\n}",
		"import.proto": "syntax = \"proto3\";\nimport \"typo.proto\";",
		"lost.proto":   "syntax = \"proto3\";\nimport \"no-such-file.proto\";",
		"typo.avsc":    "{\"type\":\"record\",\"name\":\"R\",\n\"fields\":[{\"name\":\"a\",\"type\":\"lng\"}]}",
		"comma.avsc":   "{\n\"type\":\"record\",}",
		"long.avsc":    `"long"`,
		"order.txt":    orderProto,
		"huge.proto":   strings.Repeat("\n", 5<<20),
	}
	for words, want := range map[string]string{
		"format=protobuf schema=typo.proto":                       "typo.proto:3:3: field M.a: unknown type strin",
		"format=protobuf schema=import.proto":                     "typo.proto:3:3",
		"format=protobuf schema=lost.proto":                       "lost.proto:2:8: cannot import no-such-file.proto",
		"format=protobuf schema=gone.proto":                       "gone.proto: no such file",
		"format=protobuf schema=order.txt":                        "must end in .proto or .avsc",
		"format=protobuf schema=huge.proto":                       "past the limit of 4 MiB",
		"format=protobuf schema=order.avsc":                       "order.avsc is for avro",
		"format=protobuf schema=shop/money.proto":                 "has shop.Money, shop.Rate; set lakemill.source.message",
		"format=protobuf schema=shop/order.proto message=Order":   "no message Order; it has shop.Order",
		"format=protobuf":                                         "protobuf needs lakemill.source.schema=FILE",
		"format=avro schema=typo.avsc":                            `typo.avsc:2:30: the type "lng" is not defined`,
		"format=avro schema=comma.avsc":                           "comma.avsc:2:17: invalid character",
		"format=avro schema=long.avsc":                            "an event must be a record",
		"format=avro framing=confluent envelope=no-such-envelope": "no-such-envelope",
	} {
		_, _, err := loadWithSchemas(t, "lakemill.source."+strings.ReplaceAll(words, " ", " lakemill.source."), more)
		require.ErrorContains(t, err, want, words)
	}
}

func TestTablesCanShareASchemaAndNameTheirMessages(t *testing.T) {
	const shared = "table.a.*.lakemill.source.format=protobuf table.a.*.lakemill.source.schema=shop/money.proto "
	_, notices, err := loadWithSchemas(t, shared+"table.a.b.lakemill.source.message=shop.Rate", nil)
	require.NoError(t, err)
	require.Empty(t, notices)
}

func TestASetOfUnrelatedFilesNeedsItsMessageNamed(t *testing.T) {
	var set descriptorpb.FileDescriptorSet
	const files = `file: {name: "a.proto" message_type: {name: "A"}} file: {name: "b.proto" message_type: {name: "B"}}`
	require.NoError(t, prototext.Unmarshal([]byte(files), &set))
	data, err := proto.Marshal(&set)
	require.NoError(t, err)
	more := map[string]string{"all.binpb": string(data)}

	const words = "lakemill.source.format=protobuf lakemill.source.schema=all.binpb"
	_, _, err = loadWithSchemas(t, words, more)
	require.ErrorContains(t, err, "several files; set lakemill.source.message")
	_, _, err = loadWithSchemas(t, words+" lakemill.source.message=A", more)
	require.NoError(t, err)
}

func TestASchemaWithNoEffectGetsANotice(t *testing.T) {
	_, notices, err := loadWithSchemas(t, "lakemill.source.schema=order.avsc", nil)
	require.NoError(t, err)
	require.Len(t, notices, 1)
	require.Contains(t, notices[0], "lakemill.source.schema is ignored, because lakemill.source.format is json")
}

func TestAFieldThatTheSchemaLacksGetsANotice(t *testing.T) {
	more := map[string]string{
		"m.proto": `syntax = "proto3"; message M { repeated P people = 1; P after = 2; message P { string email = 1; map<string, P> by = 2; } }`,
		"r.avsc":  `{"type":"record","name":"R","fields":[{"name":"pan","type":"string","aliases":["card"]}]}`,
	}
	const inProtobuf, inAvro = "source.format=protobuf source.schema=m.proto ", "source.format=avro source.schema=r.avsc "
	for words, want := range map[string]string{
		inProtobuf + "transform.hash=People.email,people.by.x.email transform.drop=after": "",
		inProtobuf + "transform.hash=at,_nats.subject transform.set.at=subject":           "",
		inProtobuf + "transform.unnest=people transform.hash=email":                       "",
		inProtobuf + "source.envelope=debezium transform.hash=email":                      "",
		inAvro + "transform.drop=card":                                                    "",
		inAvro + "transform.drop=pan.number":                                              "drop names pan.number, and r.avsc has no such field",
		inProtobuf + "transform.hash=email":                                               "hash names email, and m.proto has no such field",
		inProtobuf + "transform.set.to=event.after.mail":                                  "set.to names after.mail",
		inProtobuf + "transform.require.known=has(event.name)":                            "require.known names name",
		inProtobuf + "transform.filter=has(event.name)":                                   "filter names name",
	} {
		_, notices, err := loadWithSchemas(t, "lakemill."+strings.ReplaceAll(words, " ", " lakemill."), more)
		require.NoError(t, err, words)
		require.Equal(t, want == "", len(notices) == 0, "%s: %s", words, notices)
		require.Contains(t, strings.Join(notices, "\n"), want)
	}
}

func TestNoServiceOpensAPathOrTrustsAStoredSchema(t *testing.T) {
	_, _, err := settings.Normalize([]settings.Entry{{Key: "lakemill.source.schema", Value: "order.proto"}})
	require.ErrorContains(t, err, "the file has not been read")
	_, err = settings.Check(settingstest.Entries(t, "lakemill.source.format=protobuf lakemill.source.schema=a.proto@0123456789ab:AAAA"))
	require.ErrorContains(t, err, "damaged")
}
