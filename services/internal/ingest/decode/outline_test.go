package decode

import (
	"fmt"
	"strings"
	"testing"

	"github.com/nats-io/nats.go"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// leavesOf names the columns of single values in their order, each with its type.
func leavesOf(batch Batch) string {
	var leaves []string
	for path := range batch.Rows.Schema.All() {
		if !path.Last().Kind.IsPrimitive() {
			continue
		}
		var names []string
		for _, field := range path {
			names = append(names, field.Name)
		}
		leaves = append(leaves, strings.Join(names, ".")+":"+path.Last().TypeName())
	}
	return strings.Join(leaves, " ")
}

func declaring(types, body string) Message {
	return Message{Header: nats.Header{events.TypesHeader: {types}}, Body: []byte(body)}
}

func TestAvroFieldsWithNoValueGetTheirColumns(t *testing.T) {
	const pair = `{"type":"record","name":"P","fields":[{"name":"z","type":"int"},{"name":"a","type":"string"}]}`
	message := container(t, `{"name":"none","type":["null","long"]},
		{"name":"box","type":{"type":"record","name":"B","fields":[{"name":"tags","type":{"type":"array","items":"int"}}]}},
		{"name":"pair","type":["null",`+pair+`]}, {"name":"pairs","type":{"type":"array","items":"P"}},
		{"name":"grid","type":["null",{"type":"array","items":{"type":"array","items":"int"}}]},
		{"name":"holes","type":{"type":"array","items":["null","string"]}}, {"name":"counts","type":{"type":"map","values":"int"}},
		{"name":"NONE","type":["null","string"]}, {"name":"void","type":"null"}`,
		map[string]any{
			"none": nil, "box": map[string]any{"tags": []any{}}, "pair": nil, "pairs": []any{}, "grid": nil, "holes": []any{nil},
			"counts": map[string]any{}, "NONE": nil, "void": nil,
		})
	batch, rows := decodeAll(t, Options{}, message)
	require.Equal(t, []string{`{"box":{"tags":[]},"pairs":[],"holes":[null],"counts":{}}`}, rows)
	require.Equal(t, "none:long box.tags.element:int pair.z:int pair.a:string pairs.element.z:int pairs.element.a:string "+
		"grid.element.element:int holes.element:string counts.key:string counts.value:int NONE_1:string", leavesOf(batch))
}

func TestAnOutlineAddsItsColumnsThoughTheEventFitsTheFastPath(t *testing.T) {
	const types = `{"[\"id\",\"s\"]":"json","id":"long","s.[\"a\",\"b\"]":"json","s.a":"long","s.b":"date"}`
	known := text(`{"id":1,"s":{"a":1}}`)
	batch, _ := decodeAll(t, Options{}, known, known, declaring(types, `{"id":2,"s":null}`))
	require.Equal(t, "id:long s.a:long s.b:date", leavesOf(batch))
}

func TestTypesWithNoOutlineWaitForAValueThatMayBeAList(t *testing.T) {
	const types = `{"tags":"int"}`
	batch, _ := decodeAll(t, Options{}, declaring(types, `{"id":1,"tags":null}`), declaring(types, `{"tags":[1]}`))
	require.Equal(t, "id:long tags.element:int", leavesOf(batch))
}

func TestAnOutlineGivesWayToTheSettings(t *testing.T) {
	const types = `{"[\"id\",\"n\",\"s\"]":"json","id":"long","n":"int","s.[\"a\",\"b\"]":"json","s.a":"int","s.b":"int"}`
	event := declaring(types, `{"id":1,"n":null,"s":null}`)
	options := Options{Rows: rowbuild.Options{Pins: map[string]schema.Pin{"n": {Type: schema.Type{Kind: schema.String}}}}}
	options.Transforms.Drop = []transform.Path{"s.a"}
	batch, _ := decodeAll(t, options, event)
	require.Equal(t, "id:long n:string s.b:int", leavesOf(batch))

	batch, _ = decodeAll(t, Options{Rows: rowbuild.Options{Key: []string{"n"}}}, event)
	require.Len(t, batch.Rejects, 1)
	require.Equal(t, "_rescued:string", leavesOf(batch), "a reject leaves no trace")

	options = Options{}
	options.Transforms.Unnest = "s"
	batch, _ = decodeAll(t, options, declaring(types, `{"id":1,"n":null,"s":[{"a":1}]}`))
	require.Equal(t, "a:long", leavesOf(batch), "the wrapper's fields are not the row's")
}

func TestAnOutlinePastTheColumnLimitLeavesTheRoomToValues(t *testing.T) {
	var names, types []string
	for i := range schema.MaxColumns + 1 {
		names = append(names, fmt.Sprint("c", i))
		types = append(types, fmt.Sprintf(`"s.c%d":"int"`, i))
	}
	header := fmt.Sprintf(`{%q:"json",%q:"json","id":"int",%s}`,
		rowbuild.FieldsMark("", []string{"s", "id"}), rowbuild.FieldsMark("s", names), strings.Join(types, ","))
	batch, _ := decodeAll(t, Options{}, declaring(header, `{"s":null,"id":1}`))
	require.Equal(t, "id:int", leavesOf(batch))
}
