package avrofile

import (
	"bufio"
	"bytes"
	"io"
	"testing"

	"github.com/linkedin/goavro/v2"
	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

// containerOf has one block of the longs 1, 2 and 3.
func containerOf(t *testing.T, codec string) []byte {
	var file bytes.Buffer
	w, err := goavro.NewOCFWriter(goavro.OCFConfig{W: &file, Schema: `"long"`, CompressionName: codec})
	require.NoError(t, err)
	require.NoError(t, w.Append([]any{1, 2, 3}))
	return file.Bytes()
}

func firstBlock(file []byte, limit int) (Block, error) {
	in := bufio.NewReader(bytes.NewReader(file))
	header, err := ReadHeader(in, 1<<10)
	if err != nil {
		return Block{}, err
	}
	blocks, err := NewBlocks(in, header, 1<<10)
	if err != nil {
		return Block{}, err
	}
	return blocks.Next(limit)
}

func TestABlockIsReadWholeOrRefused(t *testing.T) {
	for _, codec := range []string{"null", "deflate", "snappy"} {
		file := containerOf(t, codec)
		block, err := firstBlock(file, 3)
		require.NoError(t, err)
		require.Equal(t, Block{Records: 3, Data: []byte{2, 4, 6}}, block)

		_, err = firstBlock(file, 2)
		require.ErrorIs(t, err, compress.ErrTooLarge)
		for length := len(Magic); length < len(file); length++ {
			_, err = firstBlock(file[:length], 3)
			require.ErrorIs(t, err, io.ErrUnexpectedEOF, "%s cut to %d bytes", codec, length)
		}
		file[len(file)-1]++
		_, err = firstBlock(file, 3)
		require.ErrorIs(t, err, ErrDamaged)
	}
}

func TestNamedTypesAreSharedAndCyclesAreReported(t *testing.T) {
	twice, err := ParseSchema(`{"type":"record","name":"n.R","fields":[
		{"name":"a","field-id":7,"type":{"type":"fixed","name":"F","size":2}},{"name":"b","type":"n.F"}]}`)
	require.NoError(t, err)
	require.False(t, twice.Recursive)
	require.Same(t, twice.Root.Children[0], twice.Root.Children[1])
	require.Equal(t, 2, twice.Root.Children[1].Size)
	require.Equal(t, 7.0, twice.Root.FieldAttributes[0]["field-id"])

	list, err := ParseSchema(`{"type":"record","name":"R","fields":[{"name":"next","type":["null","R"]}]}`)
	require.NoError(t, err)
	require.True(t, list.Recursive)
}
