package datafile

import (
	"encoding/binary"
	"hash/crc32"
	"math/bits"
	"sync"

	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

// pageEncoder is the scratch space that a writer's columns share.
type pageEncoder struct {
	body, scratch []byte
	indexes       []int32
	// filled has a buffer for each depth of structs, in which levels get their gaps filled.
	filled []*pageLevels
	// spare are the buffers of the last file's columns, so that those of the next need not grow again.
	spare [][]byte
}

func (e *pageEncoder) levelsAt(depth int) *pageLevels {
	for len(e.filled) <= depth {
		e.filled = append(e.filled, new(pageLevels))
	}
	return e.filled[depth]
}

// lend gives the columns the spare buffers. With the same schema, each column gets those that it had.
func (e *pageEncoder) lend(columns []*parquetColumn) {
	rest := e.spare
	for _, c := range columns {
		for _, buffer := range c.buffers() {
			if len(rest) > 0 {
				*buffer = rest[0]
				rest = rest[1:]
			}
		}
	}
	clear(e.spare)
	e.spare = e.spare[:0]
}

// release takes the buffers back, up to the size of two pages, and lets another writer use the encoder.
func (e *pageEncoder) release(columns []*parquetColumn) {
	size := 0
	for _, c := range columns {
		for _, buffer := range c.buffers() {
			size += cap(*buffer)
			if size <= 2*pageBytes {
				e.spare = append(e.spare, (*buffer)[:0])
			}
			*buffer = nil
		}
	}
	pageEncoders.Put(e)
}

func (c *parquetColumn) buffers() [4]*[]byte {
	return [...]*[]byte{&c.page.defined, &c.plain, &c.chunk, &c.dictionary.plain}
}

var (
	pageEncoders = sync.Pool{New: func() any { return new(pageEncoder) }}
	pageCodec    = &zstd.Codec{Level: zstd.SpeedFastest}
)

// appendLevels adds definition or repetition levels to the page's body. A column whose highest is zero has none.
func (e *pageEncoder) appendLevels(levels []byte, highest byte) (err error) {
	if highest == 0 {
		return nil
	}
	encoding := rle.Encoding{BitWidth: bits.Len8(highest)}
	e.scratch, err = encoding.EncodeLevels(e.scratch, levels)
	e.body = binary.LittleEndian.AppendUint32(e.body, uint32(len(e.scratch)))
	e.body = append(e.body, e.scratch...)
	return err
}

// appendPage compresses body and appends it with its header. It also returns the size that the
// two would have without compression.
func (e *pageEncoder) appendPage(dst, body []byte, header format.PageHeader) (_ []byte, size int64, err error) {
	e.scratch, err = pageCodec.Encode(e.scratch, body)
	if err != nil {
		return dst, 0, err
	}
	header.UncompressedPageSize = int32(len(body))
	header.CompressedPageSize = int32(len(e.scratch))
	header.CRC = int32(crc32.ChecksumIEEE(e.scratch))
	encoded, err := thrift.Marshal(new(thrift.CompactProtocol), &header)
	dst = append(dst, encoded...)
	return append(dst, e.scratch...), int64(len(encoded) + len(body)), err
}
