package avro

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"math/big"
	"runtime"
	"strings"
	"testing"
	"time"

	"github.com/klauspost/compress/zstd"
	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

func recordOf(fieldType string) string {
	return `{"type":"record","name":"R","fields":[{"name":"v","type":` + fieldType + `}]}`
}

func written(t testing.TB, schema, codec string, records ...any) []byte {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: schema, CompressionName: codec})
	require.NoError(t, err)
	for _, record := range records {
		require.NoError(t, w.Append([]any{record}))
	}
	return file.Bytes()
}

func long(n int64) string { return string(binary.AppendVarint(nil, n)) }

func sized(text string) string { return long(int64(len(text))) + text }

// framed is a container of one block, for what goavro refuses to write.
func framed(schema, codec string, count int64, block string) []byte {
	const marker = "0123456789abcdef"
	return []byte(Magic + long(2) + sized("avro.schema") + sized(schema) + sized("avro.codec") + sized(codec) + long(0) + marker +
		long(count) + sized(block) + marker)
}

func readAll(file []byte, limit int64) (records []string, types map[string]string, err error) {
	r, err := openContainer(bytes.NewReader(file), limit, nil, false)
	if err != nil {
		return nil, nil, err
	}
	for {
		record, err := r.NextJSON()
		if errors.Is(err, io.EOF) {
			return records, r.Types(), nil
		} else if err != nil {
			return records, r.Types(), err
		}
		records = append(records, string(record))
	}
}

func TestValuesAndTypes(t *testing.T) {
	type object = map[string]any
	at := time.Date(1969, 12, 31, 23, 59, 58, 123_456_000, time.UTC)
	const pair = `{"type":"record","name":"P","fields":[{"name":"z","type":"int"},{"name":"a","type":"string"}]}`
	for _, c := range []struct {
		schema      string
		value       any
		json, types string
	}{
		{`"boolean"`, true, `true`, "v:boolean"},
		{`"int"`, -7, `-7`, "v:int"},
		{`"long"`, int64(math.MinInt64), `-9223372036854775808`, "v:long"},
		{`"float"`, float32(0.1), `0.1`, "v:float"},
		{`"float"`, float32(1e12), `1000000000000.0`, "v:float"},
		{`"double"`, math.Inf(-1), `"-Infinity"`, "v:double"},
		{`"double"`, math.NaN(), `"NaN"`, "v:double"},
		{`"string"`, "é\"\n\x00", `"é\"\n\u0000"`, "v:string"},
		{`"bytes"`, []byte{0, 255}, `"AP8="`, "v:binary"},
		{`{"type":"fixed","name":"F","size":2}`, []byte{0, 255}, `"AP8="`, "v:fixed[2]"},
		{`{"type":"enum","name":"E","symbols":["A","B"]}`, "B", `"B"`, "v:string"},
		{`{"type":"bytes","logicalType":"decimal","precision":10,"scale":2}`, big.NewRat(-5, 100), `-0.05`, "v:decimal(10,2)"},
		{`{"type":"bytes","logicalType":"decimal","precision":50,"scale":1}`, big.NewRat(128, 10), `12.8`, "v:string"},
		{`{"type":"int","logicalType":"date"}`, time.Date(1960, 2, 29, 0, 0, 0, 0, time.UTC), `"1960-02-29"`, "v:date"},
		{`{"type":"int","logicalType":"time-millis"}`, 3_723_500 * time.Millisecond, `"01:02:03.5"`, "v:time"},
		{`{"type":"long","logicalType":"timestamp-micros"}`, at, `"1969-12-31T23:59:58.123456Z"`, "v:timestamptz"},
		{`{"type":"long","logicalType":"local-timestamp-millis"}`, 1500, `"1970-01-01T00:00:01.5"`, "v:timestamp"},
		{`{"type":"fixed","name":"U","size":16,"logicalType":"uuid"}`, []byte("0123456789abcdef"),
			`"30313233-3435-3637-3839-616263646566"`, "v:uuid"},
		{`["null","int"]`, nil, `null`, "v:int"},
		{`["int","null"]`, goavro.Union("int", 1), `1`, "v:int"},
		{`["int","string"]`, goavro.Union("string", "1"), `"1"`, "v:json"},
		{`{"type":"array","items":"float"}`, []any{1, 2.5}, `[1.0,2.5]`, "v:float"},
		{`{"type":"array","items":` + pair + `}`, []any{object{"z": 1, "a": "x"}}, `[{"z":1,"a":"x"}]`, "v.a:string v.z:int"},
		{`{"type":"map","values":"int"}`, object{"k": 1}, `{"k":1}`, "v:map<string,int>"},
		{`{"type":"map","values":` + pair + `}`, object{}, `{}`, "v:map<string,json>"},
		{`["null","R"]`, goavro.Union("R", object{"v": nil}), `{"v":null}`, "v:json"},
	} {
		t.Run(c.schema, func(t *testing.T) {
			records, types, err := readAll(written(t, recordOf(c.schema), "null", object{"v": c.value}), 0)
			require.NoError(t, err)
			require.Equal(t, []string{`{"v":` + c.json + `}`}, records)
			require.Equal(t, "map["+c.types+"]", fmt.Sprint(rowbuild.WithoutOutline(types)))
			for _, spelling := range types {
				_, err := schema.ParsePin(spelling)
				require.NoError(t, err)
			}
		})
	}
}

func TestCodecs(t *testing.T) {
	packer, err := zstd.NewWriter(nil)
	require.NoError(t, err)
	files := [][]byte{framed(recordOf(`"int"`), "zstandard", 2, string(packer.EncodeAll([]byte{2, 4}, nil)))}
	for _, codec := range []string{"null", "deflate", "snappy"} {
		files = append(files, written(t, recordOf(`"int"`), codec, map[string]any{"v": 1}, map[string]any{"v": 2}))
	}
	for _, file := range files {
		records, _, err := readAll(file, 14)
		require.NoError(t, err)
		require.Equal(t, []string{`{"v":1}`, `{"v":2}`}, records)
		_, _, err = readAll(file, 13)
		require.ErrorIs(t, err, ErrTooLarge)
		_, _, err = readAll(file[:len(file)-1], 0)
		require.ErrorContains(t, err, "cut off")
	}
}

func TestDamageIsRefusedCheaply(t *testing.T) {
	doubling := `{"type":"record","name":"T0","fields":[]}`
	for i := 1; i < 60; i++ {
		doubling = fmt.Sprintf(`{"type":"record","name":"T%d","fields":[{"name":"a","type":%s},{"name":"b","type":"T%d"}]}`, i,
			doubling, i-1)
	}
	nulls, text := recordOf(`{"type":"array","items":"null"}`), recordOf(`"string"`)
	for name, c := range map[string]struct {
		file []byte
		want string
	}{
		"endless array":    {framed(nulls, "null", 1, long(math.MaxInt32)), "more than 1 MiB"},
		"endless records":  {framed(recordOf(`"null"`), "null", math.MaxInt64, ""), "damaged"},
		"endless type":     {framed(recordOf(`"R"`), "null", 1, ""), "1000 levels"},
		"deep value":       {framed(recordOf(`["null","R"]`), "null", 1, strings.Repeat("\x02", 1000)+"\x00"), "1000 levels"},
		"doubling columns": {framed(doubling, "null", 1, ""), "names of its columns"},
		"doubling values":  {framed(recordOf(`["int",`+doubling+`]`), "null", 1, "\x02"), "more than 1 MiB"},
		"deflate bomb":     {written(t, text, "deflate", map[string]any{"v": strings.Repeat("x", 8<<20)}), "more than 1 MiB"},
		"snappy size":      {framed(text, "snappy", 1, "\xff\xff\xff\xff\x07abcd"), "corrupt"},
		"long string":      {framed(text, "null", 1, long(1<<40)), "short buffer"},
		"wide int":         {framed(recordOf(`"int"`), "null", 1, long(1<<40)), "32 bits"},
		"wide long":        {framed(recordOf(`"long"`), "null", 1, strings.Repeat("\xff", 10)+"\x01"), "64 bits"},
		"union branch":     {framed(recordOf(`["null"]`), "null", 1, long(1)), "no choice 1"},
		"bytes left over":  {framed(text, "null", 1, "\x00\x00"), "damaged"},
		"header size":      {[]byte(Magic + long(1) + long(1<<40)), "4 MiB"},
		"unknown type":     {framed(recordOf(`"X"`), "null", 1, ""), "not defined"},
		"unknown codec":    {framed(text, "xz", 1, ""), "not supported"},
		"not records":      {framed(`"int"`, "null", 1, "\x00"), "must be a record"},
	} {
		t.Run(name, func(t *testing.T) {
			var before, after runtime.MemStats
			runtime.ReadMemStats(&before)
			_, _, err := readAll(c.file, 1<<20)
			runtime.ReadMemStats(&after)
			require.ErrorContains(t, err, c.want)
			require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(64<<20))
		})
	}
}

func TestBadTextSpoilsOnlyItsRecord(t *testing.T) {
	records, _, err := readAll(framed(recordOf(`"string"`), "null", 2, sized("\xff")+sized("ok")), 0)
	require.NoError(t, err)
	require.Equal(t, []string{"{\"v\":\"\xff\"}", `{"v":"ok"}`}, records)
}

func FuzzAvro(f *testing.F) {
	f.Add(written(f, recordOf(`"string"`), "deflate", map[string]any{"v": "x"}))
	f.Add(written(f, recordOf(`"double"`), "snappy", map[string]any{"v": 1.5}))
	f.Add(framed(recordOf(`["null","R",{"type":"map","values":{"type":"array","items":"long"}}]`), "null", 1,
		"\x02\x04\x02\x02k\x02\x02\x00\x00"))
	f.Add(framed(recordOf(`{"type":"bytes","logicalType":"decimal","precision":9,"scale":2}`), "null", 1, sized("\xff\x01")))
	f.Fuzz(func(t *testing.T, file []byte) {
		records, types, _ := readAll(file, 1<<16)
		for _, record := range records {
			require.True(t, json.Valid([]byte(record)), record)
		}
		for _, spelling := range types {
			_, err := schema.ParsePin(spelling)
			require.NoError(t, err)
		}
	})
}
