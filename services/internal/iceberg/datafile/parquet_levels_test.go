package datafile

import (
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

func TestTheNullsInAListOfSparseObjectsTakeNoMemory(t *testing.T) {
	const columns, entries = 500, 40_000
	element := &schema.Field{ID: 2, Name: "element", Type: schema.Type{Kind: schema.Struct}}
	for i := range columns {
		element.Children = append(element.Children, &schema.Field{ID: 3 + i, Name: fmt.Sprint("c", i), Type: schema.Type{Kind: schema.Long}})
	}
	list := &schema.Field{ID: 1, Name: "list", Type: schema.Type{Kind: schema.List}, Children: []*schema.Field{element}}
	root := schema.Empty()
	root.Children = append(root.Children, list)

	r := row.AppendTag(nil, 0)
	for i := range entries {
		r = row.AppendTag(append(r, row.Present), i%columns)
		r = append(row.AppendWord(r, 1), row.End)
	}
	r = append(r, row.End, row.End)

	// The race detector makes the pool of compressors drop them at random, so only the splitting is measured.
	w, err := newParquetWriter(&countingWriter{out: io.Discard}, root)
	require.NoError(t, err)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	require.NoError(t, w.Write(r))
	runtime.ReadMemStats(&after)
	require.Less(t, after.TotalAlloc-before.TotalAlloc, uint64(columns*entries/2))
}
