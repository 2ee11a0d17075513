package avrojson

import (
	"bytes"
	"compress/bzip2"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/snappy"
	"github.com/klauspost/compress/zstd"
)

// unpacker decompresses blocks, and keeps its decompressor and its buffer from one to the next.
type unpacker struct {
	codec   string
	deflate io.ReadCloser
	zstd    *zstd.Decoder
	out     bytes.Buffer
}

func newUnpacker(codec string) (u *unpacker, err error) {
	u = &unpacker{codec: codec}
	switch codec {
	case "", "null", "snappy", "bzip2":
	case "deflate":
		u.deflate = flate.NewReader(bytes.NewReader(nil))
	case "zstandard":
		// With a concurrency of one the decoder starts no goroutine, and so needs no closing.
		u.zstd, err = zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderLowmem(true), zstd.WithDecoderMaxWindow(MaxRecord))
	default:
		err = fmt.Errorf("the Avro codec %.40q is not supported; write the file with deflate, snappy, zstandard, bzip2 or null", codec)
	}
	return u, err
}

// unpack returns full as soon as a block is known to hold more than room bytes.
func (u *unpacker) unpack(packed []byte, room int, full error) (block []byte, err error) {
	var stream io.Reader = bytes.NewReader(packed)
	switch u.codec {
	case "snappy":
		return unpackSnappy(packed, room, full)
	case "deflate":
		stream, err = u.deflate, u.deflate.(flate.Resetter).Reset(stream, nil)
	case "zstandard":
		stream, err = u.zstd, u.zstd.Reset(stream)
	case "bzip2":
		stream = bzip2.NewReader(stream)
	}
	if u.out.Reset(); err == nil {
		_, err = u.out.ReadFrom(io.LimitReader(stream, int64(room)+1))
	}
	if u.out.Len() > room {
		return nil, full
	}
	return u.out.Bytes(), err
}

func unpackSnappy(packed []byte, room int, full error) ([]byte, error) {
	const greatestRatio = 32
	if len(packed) < crc32.Size {
		return nil, io.ErrUnexpectedEOF
	}
	packed, sum := packed[:len(packed)-crc32.Size], packed[len(packed)-crc32.Size:]
	switch size, err := snappy.DecodedLen(packed); {
	case err != nil || size > greatestRatio*len(packed):
		return nil, snappy.ErrCorrupt
	case size > room:
		return nil, full
	}
	block, err := snappy.Decode(nil, packed)
	if err == nil && crc32.ChecksumIEEE(block) != binary.BigEndian.Uint32(sum) {
		err = errors.New("a block's checksum is wrong")
	}
	return block, err
}
