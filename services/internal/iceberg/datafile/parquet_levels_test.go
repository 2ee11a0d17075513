package datafile

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"runtime"
	"testing"

	"github.com/parquet-go/parquet-go"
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

func TestPagesInListsAreCutToTheirShareOfPlacesAndRowsComeBack(t *testing.T) {
	for seed := range uint64(60) {
		root, rows, want := random(seed)
		var data bytes.Buffer
		w, err := newParquetWriter(&countingWriter{out: &data}, root)
		require.NoError(t, err)
		w.shareListPlaces(len(w.columns) * int(1+seed%7))
		for _, r := range rows {
			require.NoError(t, w.Write(r))
		}
		_, err = w.Close()
		require.NoError(t, err)

		got, err := readJSON(Parquet, data.Bytes(), root)
		require.NoError(t, err, "seed %d", seed)
		require.Equal(t, want, got, "seed %d", seed)

		file, err := parquet.OpenFile(bytes.NewReader(data.Bytes()), int64(data.Len()))
		require.NoError(t, err)
		for i, chunk := range file.RowGroups()[0].ColumnChunks() {
			if column := w.columns[i]; column.maxRepeat > 0 {
				require.LessOrEqual(t, largestPage(t, chunk), column.mostPlaces, "seed %d", seed)
			}
		}
	}
}

// largestPage is the most values and nulls in a page of a chunk.
func largestPage(t *testing.T, chunk parquet.ColumnChunk) (largest int) {
	pages := chunk.Pages()
	defer pages.Close()
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			return largest
		}
		require.NoError(t, err)
		largest = max(largest, int(page.NumValues()))
	}
}

func TestAPageIsCutBetweenRowsUnlessOneRowIsTooLong(t *testing.T) {
	levels := pageLevels{defined: make([]byte, 9), repeats: []byte{0, 1, 0, 1, 2, 1, 1, 0, 1}}
	first, rest := levels.cut(4)
	require.Equal(t, []byte{0, 1}, first.repeats)
	first, rest = rest.cut(4)
	require.Equal(t, []byte{0, 1, 2, 1}, first.repeats)
	require.Equal(t, []byte{1, 0, 1}, rest.repeats)
}
