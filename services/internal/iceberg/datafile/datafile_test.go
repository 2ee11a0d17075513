package datafile

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"fmt"
	"io"
	"math"
	"math/big"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func write(t testing.TB, format Format, root *schema.Field, rows [][]byte, aim int64) ([]byte, Summary) {
	var data bytes.Buffer
	w, err := NewWriter(format, &data, root)
	require.NoError(t, err)
	if aim > 0 {
		w.Aim(aim)
	}
	for _, r := range rows {
		require.NoError(t, w.Write(r))
	}
	summary, err := w.Close()
	require.NoError(t, err)
	require.EqualValues(t, [2]int{len(rows), data.Len()}, [2]int{int(summary.Rows), int(summary.Bytes)})
	return data.Bytes(), summary
}

func readJSON(format Format, data []byte, root *schema.Field) (rows []string, err error) {
	err = Read(format, io.NewSectionReader(bytes.NewReader(data), 0, int64(len(data))), root, func(r []byte) error {
		rows = append(rows, rowtest.JSON(root, r))
		return nil
	})
	return rows, err
}

func random(seed uint64) (root *schema.Field, rows [][]byte, texts []string) {
	source := rowtest.New(seed)
	root = source.Schema()
	count := 1 + source.IntN(300)
	// A wide table has long tags, and long runs of nulls. It gets few rows, since checking them takes time by the square of its width.
	for seed%15 == 9 && len(root.Children) < 150 {
		root.Children, count = append(root.Children, source.Schema().Children...), 24
	}
	for range count {
		source.Absent = []int{25, 25, 90}[source.IntN(3)]
		// As in a buffer, other bytes follow most rows.
		r := source.Value(bytes.Repeat([]byte{0xff}, source.IntN(4)*100)[:0], root)
		rows, texts = append(rows, r), append(texts, rowtest.JSON(root, r))
	}
	return root, rows, texts
}

func TestRowsComeBackWithRightStatistics(t *testing.T) {
	for seed := range uint64(60) {
		root, rows, want := random(seed)
		columns := map[Format]map[int]Column{}
		for _, format := range []Format{Avro, Parquet} {
			// A small aim makes many pages and blocks.
			data, summary := write(t, format, root, rows, int64(seed%2))
			columns[format] = summary.Columns
			got, err := readJSON(format, data, root)
			require.NoError(t, err, "seed %d, %s", seed, format)
			require.Equal(t, want, got, "seed %d, %s", seed, format)
			for path := range root.All() {
				if column, has := summary.Columns[path.Last().ID]; path.Sortable() {
					checkColumn(t, root, path, rows, column)
				} else {
					require.False(t, has)
				}
			}
		}
		require.Equal(t, columns[Parquet], columns[Avro], "seed %d", seed)
	}
}

func checkColumn(t *testing.T, root *schema.Field, path schema.Path, rows [][]byte, column Column) {
	kind, nulls, nans := path.Last().Kind, int64(0), int64(0)
	// order compares a bound, in Iceberg's binary form, with a row's value.
	order := func(bound, r []byte, at int) int {
		if !kind.IsWord() {
			value, _ := row.Bytes(r, at)
			if kind == schema.Decimal {
				signed := func(b []byte) *big.Int {
					return new(big.Int).Sub(new(big.Int).SetBytes(b), new(big.Int).Lsh(big.NewInt(int64(b[0]>>7)), uint(8*len(b))))
				}
				return signed(bound).Cmp(signed(value))
			}
			return bytes.Compare(bound, value)
		}
		word, _ := row.Word(r, at)
		stored := binary.LittleEndian.Uint64(append(slices.Clone(bound), make([]byte, 8)...))
		if kind == schema.Float || kind == schema.Double {
			a, b := math.Float64frombits(stored), math.Float64frombits(word)
			if kind == schema.Float {
				a = float64(math.Float32frombits(uint32(stored)))
			}
			return cmp.Or(cmp.Compare(a, b), cmp.Compare(math.Copysign(1, a), math.Copysign(1, b)))
		}
		shift := 64 - 8*len(bound)
		return cmp.Compare(int64(stored<<shift)>>shift, int64(word))
	}
	tight := [2]bool{}
	for _, r := range rows {
		at := row.Seek(root, r, path)
		if at < 0 {
			nulls++
			continue
		}
		if kind == schema.Float || kind == schema.Double {
			if word, _ := row.Word(r, at); math.IsNaN(math.Float64frombits(word)) {
				nans++
				continue
			}
		}
		require.NotNil(t, column.Lower)
		require.LessOrEqual(t, order(column.Lower, r, at), 0)
		require.True(t, column.Upper == nil || order(column.Upper, r, at) >= 0)
		tight = [2]bool{tight[0] || order(column.Lower, r, at) == 0, tight[1] || column.Upper != nil && order(column.Upper, r, at) == 0}
	}
	require.Equal(t, nulls, column.Nulls)
	require.Equal(t, nans, *cmp.Or(column.NaNs, new(int64)))
	if kind == schema.String {
		require.True(t, utf8.Valid(column.Lower) && utf8.Valid(column.Upper) && utf8.RuneCount(column.Upper) <= 16)
	} else if kind != schema.Binary && nulls+nans < int64(len(rows)) {
		require.Equal(t, [2]bool{true, true}, tight)
	}
}

// goavro reads our files and writes its own from what it understood, which we read in turn.
func TestAvroIsEqualToGoavro(t *testing.T) {
	for seed := range uint64(60) {
		root, rows, want := random(seed)
		data, _ := write(t, Avro, root, rows, 0)
		theirs, err := goavro.NewOCFReader(bytes.NewReader(data))
		require.NoError(t, err, "seed %d", seed)
		var copied bytes.Buffer
		again, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &copied, Codec: theirs.Codec(),
			CompressionName: []string{"null", "deflate", "snappy"}[seed%3]})
		require.NoError(t, err)
		var records []any
		for theirs.Scan() {
			record, err := theirs.Read()
			require.NoError(t, err, "seed %d", seed)
			records = append(records, record)
		}
		require.NoError(t, cmp.Or(theirs.Err(), again.Append(records)), "seed %d", seed)
		got, err := readJSON(Avro, copied.Bytes(), root)
		require.NoError(t, err, "seed %d", seed)
		require.Len(t, got, len(want))
		for i := range want {
			require.JSONEq(t, want[i], got[i], "seed %d", seed)
		}
	}
}

func field(id int, name string, kind schema.Kind, children ...*schema.Field) *schema.Field {
	return &schema.Field{ID: id, Name: name, Type: schema.Type{Kind: kind}, Children: children}
}

func TestOldFilesUnderANewSchema(t *testing.T) {
	old := field(0, "", schema.Struct, field(1, "n", schema.Long), field(2, "gone", schema.String),
		field(3, "o", schema.Struct, field(5, "l", schema.List, field(6, "element", schema.Long))), field(4, "i", schema.Int))
	widened := field(8, "n", schema.Double)
	widened.Was = 1
	now := field(0, "", schema.Struct, field(4, "renamed", schema.Long), field(7, "new", schema.String),
		field(3, "o", schema.Struct, field(9, "k", schema.Long)), widened)
	build := func(n int64) []byte {
		r := row.AppendBytes(row.AppendTag(row.AppendWord(row.AppendTag(nil, 0), uint64(n)), 1), []byte("x"))
		r = append(row.AppendWord(append(row.AppendTag(row.AppendTag(r, 2), 0), row.Present), 1), row.Null, row.End, row.End)
		return append(row.AppendWord(row.AppendTag(r, 3), 7), row.End)
	}
	for _, format := range []Format{Avro, Parquet} {
		data, _ := write(t, format, old, [][]byte{build(-3), {row.End}, build(1 << 53)}, 0)
		got, err := readJSON(format, data, now)
		require.NoError(t, err)
		require.Equal(t, []string{`{"renamed":7,"o":{},"n":-3}`, `{}`, `{"renamed":7,"o":{},"n":9007199254740992}`}, got, format)

		data, _ = write(t, format, old, [][]byte{build(1<<53 + 1)}, 0)
		_, err = readJSON(format, data, now)
		require.ErrorIs(t, err, ErrRounded)
	}
}

func TestDictionariesGiveWayAndRowGroupsEnd(t *testing.T) {
	root, source := field(0, "", schema.Struct, field(1, "s", schema.String)), rowtest.New(1)
	var rows [][]byte
	for i := range 60_000 {
		text := fmt.Append(nil, i%3)
		for i >= 25_000 && len(text) < 2000 {
			text = fmt.Appendf(text, "%016x", source.Uint64())
		}
		rows = append(rows, append(row.AppendBytes(row.AppendTag(nil, 0), text), row.End))
	}
	data, summary := write(t, Parquet, root, rows, 0)
	require.Greater(t, len(summary.Splits), 1)
	require.NoError(t, Read(Parquet, io.NewSectionReader(bytes.NewReader(data), 0, summary.Bytes), root, func(r []byte) error {
		require.True(t, bytes.Equal(rows[0], r))
		rows = rows[1:]
		return nil
	}))
	require.Empty(t, rows)
}

func TestDamageIsAnErrorOrHarmless(t *testing.T) {
	root := field(0, "", schema.Struct, field(1, "s", schema.String))
	var rows [][]byte
	for i := range 200 {
		rows = append(rows, append(row.AppendBytes(row.AppendTag(nil, 0), fmt.Append(nil, strings.Repeat("v", i%9), i*7919)), row.End))
	}
	for _, format := range []Format{Avro, Parquet} {
		data, _ := write(t, format, root, rows, 0)
		want, _ := readJSON(format, data, root)
		for at := len(data) / 3; at < 2*len(data)/3; at += 7 {
			damaged := slices.Clone(data)
			damaged[at] ^= 0x55
			if got, err := readJSON(format, damaged, root); err == nil {
				require.Equal(t, want, got, "%s, byte %d", format, at)
			}
			_, err := readJSON(format, data[:at], root)
			require.Error(t, err)
		}
	}
}

func TestUpperBoundsOfLongValues(t *testing.T) {
	start, top := strings.Repeat("a", 14), string(utf8.MaxRune)
	for text, want := range map[string]string{
		start + "bc":              start + "bc",
		start + "bcd":             start + "bd",
		start + "b\ud7ffd":        start + "b\ue000",
		start + "b" + top + "d":   start + "c",
		strings.Repeat(top, 16+1): "",
	} {
		require.Equal(t, want, string(upperText([]byte(text))), "%q", text)
	}
	require.Equal(t, []byte(start+"c"), upperBytes([]byte(start+"b\xffd")))
	require.Nil(t, upperBytes(bytes.Repeat([]byte{0xff}, 17)))
}
