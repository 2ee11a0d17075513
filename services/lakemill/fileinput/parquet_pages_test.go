package fileinput

import (
	"bytes"
	"encoding/binary"
	"testing"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress"
	"github.com/parquet-go/parquet-go/format"
	"github.com/stretchr/testify/require"
)

type word struct {
	Text *string `parquet:"text,optional,plain"`
}

func wordsIn(t *testing.T, codec compress.Codec, words ...word) []byte {
	var file bytes.Buffer
	require.NoError(t, parquet.Write(&file, words, parquet.Compression(codec), parquet.DataPageStatistics(false)))
	return file.Bytes()
}

// hadoopLZ4 writes the older LZ4 codec, which puts both sizes before a block.
type hadoopLZ4 struct{ compress.Codec }

func (hadoopLZ4) CompressionCodec() format.CompressionCodec { return format.Lz4 }

func (c hadoopLZ4) Encode(dst, src []byte) ([]byte, error) {
	block, err := c.Codec.Encode(nil, src)
	dst = binary.BigEndian.AppendUint32(dst[:0], uint32(len(src)))
	dst = binary.BigEndian.AppendUint32(dst, uint32(len(block)))
	return append(dst, block...), err
}

func TestParquetInTheOlderLZ4CodecIsRead(t *testing.T) {
	o := read(t, bytes.NewReader(wordsIn(t, hadoopLZ4{&parquet.Lz4Raw}, word{new("hello")})), "a.parquet", "")
	require.NoError(t, o.err)
	require.Equal(t, []string{`{"text":"hello"}`}, o.events)
}

func TestAParquetPageWithAWrongChecksumGivesNoEvent(t *testing.T) {
	file := wordsIn(t, &parquet.Uncompressed, word{new("hello")})
	o := read(t, bytes.NewReader(bytes.ReplaceAll(file, []byte("hello"), []byte("jello"))), "a.parquet", "")
	require.ErrorContains(t, o.err, "the file is damaged")
	require.Empty(t, o.events)
}

// bareSnappy leaves no bytes of an empty page.
type bareSnappy struct{ compress.Codec }

func (c bareSnappy) Encode(dst, src []byte) ([]byte, error) {
	if len(src) == 0 {
		return dst[:0], nil
	}
	return c.Codec.Encode(dst, src)
}

func TestAParquetPageThatCannotBeDecodedNamesAWayToConvertTheFile(t *testing.T) {
	o := read(t, bytes.NewReader(wordsIn(t, bareSnappy{&parquet.Snappy}, word{})), "a.parquet", "")
	require.ErrorContains(t, o.err, rewriteAdvice)
}
