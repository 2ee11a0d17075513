//go:build interop

package e2e

import (
	"strings"
	"testing"
)

const everyProtobufType = `syntax = "proto3";
import "google/protobuf/duration.proto"; import "google/protobuf/struct.proto";
import "google/protobuf/timestamp.proto"; import "google/protobuf/wrappers.proto";
message M {
	int32 grows = 1; sint32 s32 = 2; sfixed32 sf32 = 3; int64 i64 = 4; sint64 s64 = 5; sfixed64 sf64 = 6;
	uint32 u32 = 7; fixed32 f32 = 8; uint64 u64 = 9; fixed64 f64 = 10;
	float ratio = 11; double amount = 12; bool flag = 13; string buyer = 14; bytes data = 15; Color color = 16;
	Item item = 17; repeated Item items = 18; repeated uint64 sizes = 19; map<int32, string> names = 20; map<string, Item> by_name = 21;
	oneof choice { string word = 22; int64 count = 23; }
	google.protobuf.Timestamp at = 24; google.protobuf.Duration took = 25; google.protobuf.Int64Value maybe = 26;
	google.protobuf.Struct details = 27;
	enum Color { NONE = 0; RED = 1; }
	message Item { string sku = 1; Item part = 2; }
}`

func TestInteropProtobufOfEveryTypeIsReadThroughARename(t *testing.T) {
	const (
		sent = `s32: -2 sf32: -3 i64: -9223372036854775808 s64: -5 sf64: -6 u32: 4294967295 f32: 8 u64: 18446744073709551615 f64: 10
			ratio: 1.5 amount: -0.25 flag: true buyer: "é漢" data: "\x00\xff" color: RED item: {sku: "a"} items: {sku: "b" part: {}}
			sizes: [1, 18446744073709551615] names: {key: -1 value: "x"} by_name: {key: "k" value: {}} count: 0
			at: {seconds: 60 nanos: 1000} took: {seconds: -1 nanos: -500000000} maybe: {} details: {fields: {key: "n" value: {bool_value: true}}}`
		row = `"s32":-2,"sf32":-3,"i64":-9223372036854775808,"s64":-5,"sf64":-6,"u32":4294967295,"f32":8,"u64":18446744073709551615,` +
			`"f64":10,"ratio":1.5,"amount":-0.25,"flag":true,"customer":"é漢","data":"AP8=","color":"RED","item":{"code":"a"},` +
			`"sizes":[1,18446744073709551615],"names":{"-1":"x"},"count":0,"at":"1970-01-01T00:01:00.000001Z","maybe":0,` +
			`"took":"-1.500000000","details":"{\"n\":true}",`
		// JSON text has the names that the fields had when it was written.
		asText = `"items":[{"code":"b","part":"{\"NAME\":\"\"}"}],"by_name":{"k":"{\"NAME\":\"\"}"}`
	)
	changes := strings.NewReplacer("buyer", "customer", "sku", "code", "int32 grows", "int64 grows")
	newer := changes.Replace(everyProtobufType)
	want := objects(t,
		`{"grows":-1,`+row+strings.ReplaceAll(asText, "NAME", "sku")+`}`,
		`{"grows":4294967296,`+row+strings.ReplaceAll(asText, "NAME", "code")+`}`)

	j, _ := realJob(t)
	py := newPyIceberg(j)
	j.up("self-optimizing.enabled=false", "lakemill.source.format=protobuf", "lakemill.source.schema="+j.file("m.proto", everyProtobufType))
	j.commit("a.b", protobufOf(t, everyProtobufType)("grows: -1 "+sent))
	j.run("config", "set", "lakemill.source.schema="+j.file("m.proto", newer))
	j.commit("a.b", protobufOf(t, newer)("grows: 4294967296 "+changes.Replace(sent)))

	requireRows(t, want, py.scan(j, "a.b", "").Rows, false)
	requireRows(t, want, py.scan(j, "a.b", "customer = 'é漢'").Rows, false)
	j.run("optimize", "a.b", "--full")
	// PyIceberg cannot filter on a long column while some file has the bounds of an int for it.
	requireRows(t, want[:1], py.scan(j, "a.b", "grows < 0").Rows, false)
	requireRows(t, want, py.scan(j, "a.b", "").Rows, false)
}
