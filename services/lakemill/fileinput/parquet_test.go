package fileinput

import (
	"bytes"
	"io"
	"strings"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

func parquetOf[T any](t *testing.T, rows ...T) []byte {
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, rows, parquet.MaxRowsPerRowGroup(2)))
	return file.Bytes()
}

func TestParquetLogicalTypes(t *testing.T) {
	type order struct {
		N     int32            `parquet:"n"`
		Big   uint64           `parquet:"big"`
		F     float32          `parquet:"f"`
		Price int64            `parquet:"price,decimal(2:10)"`
		Day   int32            `parquet:"day,date"`
		At    int64            `parquet:"at,timestamp(millisecond)"`
		Old   deprecated.Int96 `parquet:"old"`
		ID    [16]byte         `parquet:"id,uuid"`
		Raw   []byte           `parquet:"raw"`
		Doc   string           `parquet:"doc,json"`
	}
	file := parquetOf(t, order{-1, 1 << 63, 0.1, -1205, 1, -500, deprecated.Int96{1000, 0, 2_440_589}, [16]byte{15: 1}, []byte{255},
		`{"a": 1}`})
	o := read(t, bytes.NewReader(file), "-", "")
	require.NoError(t, o.err)
	require.Equal(t, []string{`{"n":-1,"big":9223372036854775808,"f":0.1,"price":-12.05,"day":"1970-01-02","at":"1969-12-31T23:59:59.5Z",` +
		`"old":"1970-01-02T00:00:00.000001Z","id":"00000000-0000-0000-0000-000000000001","raw":"/w==","doc":{"a":1}}`}, o.events)
	require.Equal(t, map[string]string{
		"n": "int", "big": "decimal(20,0)", "f": "float", "price": "decimal(10,2)", "day": "date", "at": "timestamptz",
		"old": "timestamptz", "id": "uuid", "raw": "binary", "doc": "json",
	}, rowbuild.WithoutOutline(o.types))
}

func TestParquetNesting(t *testing.T) {
	type item struct {
		Note *string `parquet:"note"`
		Tags []int32 `parquet:"tags"`
	}
	type order struct {
		Items  []item           `parquet:"items,list"`
		Gift   *item            `parquet:"gift"`
		Counts map[int32]string `parquet:"counts"`
	}
	note := "x"
	file := parquetOf(t, order{[]item{{&note, []int32{1, 2}}, {}, {nil, []int32{3}}}, &item{}, map[int32]string{7: "a"}}, order{}, order{})
	const none = `{"items":[],"gift":null,"counts":{}}`
	want := []string{`{"items":[{"note":"x","tags":[1,2]},{"note":null,"tags":[]},{"note":null,"tags":[3]}],"gift":{"note":null,"tags":[]},"counts":{"7":"a"}}`, none, none}
	for _, in := range []io.Reader{bytes.NewReader(file), bytes.NewBuffer(file), strings.NewReader(gzipped(string(file)))} {
		o := read(t, in, "-", "")
		require.NoError(t, o.err)
		require.Equal(t, want, o.events)
		require.Equal(t, map[string]string{"items.note": "string", "items.tags": "int", "gift.note": "string", "gift.tags": "int",
			"counts": "map<string,string>", `["items","gift","counts"]`: "json", `items.["note","tags"]`: "json", `gift.["note","tags"]`: "json",
			"items.[]": "json", "items.tags.[]": "json", "gift.tags.[]": "json"}, o.types)
	}
}

func TestAnOutlineThatNoHeaderHoldsIsLeftOut(t *testing.T) {
	long := strings.Repeat("n", 40<<10)
	types := map[string]string{long: "int", long + ".[]": "json", rowbuild.FieldsMark("", []string{long}): "json", "doc": "json"}
	require.Equal(t, map[string]string{long: "int", "doc": "json"}, fitHeader(types))
}

func TestAFieldOfTheTypeNullGetsANotice(t *testing.T) {
	var notices []string
	types := map[string]string{`["n","s","void"]`: "json", "n": "int", `s.["none"]`: "json", "s.none.[]": "json"}
	noticeUntyped(types, Options{Notice: func(text string) { notices = append(notices, text) }})
	require.Equal(t, []string{`no column is made for what has the type null: "s.none, void"`}, notices)
}

func TestAFileWithNoRowsGetsANotice(t *testing.T) {
	var notices []string
	options := Options{Notice: func(text string) { notices = append(notices, text) }}
	require.NoError(t, Read(bytes.NewReader(parquetOf[struct{ N int32 }](t)), options, nil))
	require.Equal(t, []string{"it has no rows, so it makes no table and adds no column"}, notices)
}
