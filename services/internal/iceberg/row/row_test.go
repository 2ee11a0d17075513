package row_test

import (
	"bytes"
	"encoding/json"
	"math"
	"slices"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/row/rowtest"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestRandomRowsCanBeSkippedSpelledProjectedAndEdited(t *testing.T) {
	for seed := range uint64(300) {
		random := rowtest.New(seed)
		root := random.Schema()
		r := random.Value(nil, root)
		require.Equal(t, len(r), row.Skip(root, r, 0), "seed %d", seed)
		require.True(t, json.Valid([]byte(rowtest.JSON(root, r))), "seed %d", seed)

		chosen := schema.Path{root.Children[random.IntN(len(root.Children))]}
		narrow := root.Select(chosen)
		projected := row.Project(root, narrow).Append(nil, r)
		require.Equal(t, row.Value(root, r, chosen), row.Value(narrow, projected, chosen), "seed %d", seed)

		for _, value := range [][]byte{nil, random.Value(nil, chosen[0])} {
			edited, _ := row.Replace(nil, root, r, 0, chosen, value)
			require.Equal(t, value, row.Value(root, edited, chosen), "seed %d", seed)
			restored, _ := row.Replace(nil, root, edited, 0, chosen, row.Value(root, r, chosen))
			require.Equal(t, r, restored, "seed %d", seed)
		}
	}
}

func TestTagsOfEveryLengthAreReadBack(t *testing.T) {
	for _, index := range []int{0, 126, 127, 128, 16382, 16383, 1 << 21} {
		encoded := row.AppendTag(nil, index)
		got, next := row.Tag(encoded, 0)
		assert.Equal(t, index, got)
		assert.Equal(t, len(encoded), next)
	}
}

func TestSortKeysSortAsTheirValues(t *testing.T) {
	long := func(n int64) []byte { return row.AppendWord(nil, uint64(n)) }
	double := func(f float64) []byte { return row.AppendWord(nil, math.Float64bits(f)) }
	text := func(s string) []byte { return row.AppendBytes(nil, []byte(s)) }
	decimal := func(fill, last byte) []byte {
		return row.AppendBytes(nil, append(bytes.Repeat([]byte{fill}, 15), last))
	}
	for kind, ascending := range map[schema.Kind][][]byte{
		schema.Long:    {long(math.MinInt64), long(-1), long(0), long(255), long(256), long(math.MaxInt64)},
		schema.Double:  {double(math.Inf(-1)), double(-2), double(-1), double(0), double(0.5), double(math.Inf(1))},
		schema.String:  {text(""), text("\x00"), text("\x00\x00"), text("a"), text("a\x00"), text("ab"), text("b")},
		schema.Decimal: {decimal(0xff, 0xfe), decimal(0xff, 0xff), decimal(0, 0), decimal(0, 1)},
	} {
		for i := 1; i < len(ascending); i++ {
			// The byte stands for a later column, which must not outweigh this one.
			lower := append(row.AppendSortValue(nil, kind, ascending[i-1]), 0xff)
			assert.Negative(t, bytes.Compare(lower, row.AppendSortValue(nil, kind, ascending[i])), "kind %d, value %d", kind, i)
		}
	}
}

func TestABufferGivesBackRowsOfAnySizeInOrder(t *testing.T) {
	var buffer row.Buffer
	var want [][]byte
	for i, size := range []int{1, 4087, 1, 5000, 1 << 20, 3, 200_000, 200_000} {
		want = append(want, bytes.Repeat([]byte{byte(i)}, size))
		buffer.Append(want[i])
	}
	require.Equal(t, len(want), buffer.Len())
	require.True(t, slices.EqualFunc(want, slices.Collect(buffer.All()), bytes.Equal))
	buffer.Release()
	require.Empty(t, slices.Collect(buffer.All()))
}
