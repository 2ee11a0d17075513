package rewrite

import (
	"cmp"
	"math"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestSortingIsStableInMemoryAndOnDisk(t *testing.T) {
	root := schema.Empty()
	for _, kind := range []schema.Kind{schema.String, schema.Double, schema.Long} {
		root.Children = append(root.Children, &schema.Field{Type: schema.Type{Kind: kind}})
	}
	type item struct {
		text   string
		number float64
		order  uint64
	}
	for _, runBytes := range []int{1 << 20, 2000} {
		r, s := rand.New(rand.NewPCG(1, 1)), sorter{scratch: t.TempDir(), runBytes: runBytes}
		var items []item
		for order := range uint64(1000) {
			it := item{strings.Repeat([]string{"a", "\x00", "b"}[r.IntN(3)], r.IntN(3)), float64(r.IntN(7)) - 3.5, order}
			encoded := row.AppendBytes(row.AppendTag(nil, 0), []byte(it.text))
			encoded = row.AppendWord(row.AppendTag(encoded, 1), math.Float64bits(it.number))
			encoded, items = append(row.AppendWord(row.AppendTag(encoded, 2), order), row.End), append(items, it)
			require.NoError(t, s.add(row.AppendSortKey(nil, root, []schema.Path{root.Children[:1], root.Children[1:2]}, encoded), encoded))
		}
		require.Equal(t, runBytes == 2000, len(s.runs) > 10)
		slices.SortStableFunc(items, func(a, b item) int { return cmp.Or(cmp.Compare(a.text, b.text), cmp.Compare(a.number, b.number)) })
		require.NoError(t, s.drain(t.Context(), func(encoded []byte) error {
			order, _ := row.Word(encoded, row.Seek(root, encoded, root.Children[2:]))
			require.Equal(t, items[0].order, order)
			items = items[1:]
			return nil
		}))
		require.Empty(t, items)
		s.close()
	}
}
