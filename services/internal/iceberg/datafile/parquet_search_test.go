package datafile

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"io"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// meteredReader counts the bytes that are read.
type meteredReader struct {
	io.ReaderAt
	bytes int
}

func (r *meteredReader) ReadAt(p []byte, offset int64) (int, error) {
	r.bytes += len(p)
	return r.ReaderAt.ReadAt(p, offset)
}

func TestASearchFetchesOnlyItsColumnsOfTheWantedRowGroups(t *testing.T) {
	root := &schema.Field{Type: schema.Type{Kind: schema.Struct}}
	root.Children = []*schema.Field{
		{ID: 1, Name: "text", Type: schema.Type{Kind: schema.String}},
		{ID: 2, Name: "id", Type: schema.Type{Kind: schema.Long}},
	}
	const groups, groupRows = 4, 1000
	var file bytes.Buffer
	w, err := newParquetWriter(&countingWriter{out: &file}, root)
	require.NoError(t, err)
	for id := range groups * groupRows {
		r := row.AppendBytes(row.AppendTag(nil, 0), []byte(rand.Text()))
		r = row.AppendWord(row.AppendTag(r, 1), uint64(id))
		require.NoError(t, w.Write(append(r, row.End)))
		if id%groupRows == groupRows-1 {
			require.NoError(t, w.endPages())
			require.NoError(t, w.endRowGroup())
		}
	}
	_, err = w.Close()
	require.NoError(t, err)

	has2500 := func(group Summary) (bool, error) {
		ids := group.Columns[2]
		return binary.LittleEndian.Uint64(ids.Lower) <= 2500 && 2500 <= binary.LittleEndian.Uint64(ids.Upper), nil
	}
	var positions []int64
	in := &meteredReader{ReaderAt: bytes.NewReader(file.Bytes())}
	stored := io.NewSectionReader(in, 0, int64(file.Len()))
	rows, err := SearchParquet(stored, root.Select(root.Find("id")), has2500, func(position int64, r []byte) error {
		id, _ := row.Word(r, 1)
		require.EqualValues(t, id, position)
		positions = append(positions, position)
		return nil
	})
	require.NoError(t, err)
	require.EqualValues(t, groups*groupRows, rows)
	require.Len(t, positions, groupRows)
	require.EqualValues(t, 2000, positions[0])
	require.Less(t, in.bytes, file.Len()/20)
}
