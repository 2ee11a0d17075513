// Package compress decompresses messages, files and Avro blocks, within limits that the caller sets.
package compress

import (
	"bytes"
	"compress/bzip2"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"
)

// Codec is a way to compress.
type Codec string

// The codecs.
const (
	None    Codec = "none"
	Gzip    Codec = "gzip"
	Zstd    Codec = "zstd"
	Deflate Codec = "deflate"
	Bzip2   Codec = "bzip2"
	// Snappy is the block format, which cannot be read as a stream.
	Snappy Codec = "snappy"
)

// The bytes that a compressed file begins with.
const (
	GzipMagic = "\x1f\x8b"
	ZstdMagic = "\x28\xb5\x2f\xfd"
)

// ErrTooLarge means that the data is past the caller's limit once decompressed.
var ErrTooLarge = errors.New("too large once decompressed")

// IsWindowTooLarge reports whether an error is that of a zstd frame which asks for more than MaxWindow.
func IsWindowTooLarge(err error) bool {
	return errors.Is(err, zstd.ErrWindowSizeExceeded) || errors.Is(err, zstd.ErrDecoderSizeExceeded)
}

// Decompressor reads one codec, and keeps its tables and its buffer from one call to the next. It starts no
// goroutine, needs no closing, and is not safe for concurrent use.
type Decompressor struct {
	Codec Codec
	// MaxWindow is the most memory that a zstd frame may ask for. Zstd needs it.
	MaxWindow int

	deflate io.Reader
	zstd    *zstd.Decoder
	out     []byte
}

// Stream returns a reader of the decompressed data, which is valid until the next call.
func (d *Decompressor) Stream(in io.Reader) (io.Reader, error) {
	switch d.Codec {
	case None:
		return in, nil
	case Gzip:
		return gzip.NewReader(in)
	case Bzip2:
		return bzip2.NewReader(in), nil
	case Deflate:
		if d.deflate == nil {
			d.deflate = flate.NewReader(in)
			return d.deflate, nil
		}
		return d.deflate, d.deflate.(flate.Resetter).Reset(in, nil)
	case Zstd:
		if d.zstd != nil {
			return d.zstd, d.zstd.Reset(in)
		}
		var err error
		// With a concurrency of one the decoder starts no goroutine.
		d.zstd, err = zstd.NewReader(in, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxWindow(uint64(d.MaxWindow)))
		return d.zstd, err
	}
	return nil, fmt.Errorf("%s cannot be read as a stream", d.Codec)
}

// Block returns the decompressed data, which is valid until the next call. It returns ErrTooLarge as soon as
// the data is known to have more than limit bytes.
func (d *Decompressor) Block(packed []byte, limit int) ([]byte, error) {
	switch {
	case d.Codec == Snappy:
		return d.snappyBlock(packed, limit)
	case d.Codec == None && len(packed) > limit:
		return nil, ErrTooLarge
	case d.Codec == None:
		return packed, nil
	}
	return d.streamBlock(packed, limit)
}

// streamBlock reads large data twice, the first time only for its size. A buffer that grew would take three times
// the memory, and would take it for data past the limit too.
func (d *Decompressor) streamBlock(packed []byte, limit int) ([]byte, error) {
	const largestGrown = 8 << 20
	stream, err := d.Stream(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	stream = io.LimitReader(stream, int64(limit)+1)
	out := bytes.NewBuffer(d.out[:0])
	size, err := out.ReadFrom(io.LimitReader(stream, largestGrown))
	d.out = out.Bytes()
	if err == nil && size == largestGrown {
		var rest int64
		rest, err = io.Copy(io.Discard, stream)
		size += rest
	}
	if size > int64(limit) {
		return nil, ErrTooLarge
	}
	if err != nil || size == int64(len(d.out)) {
		return d.out, err
	}

	stream, err = d.Stream(bytes.NewReader(packed))
	if err != nil {
		return nil, err
	}
	d.out = slices.Grow(d.out[:0], int(size))[:size]
	_, err = io.ReadFull(stream, d.out)
	return d.out, err
}

func (d *Decompressor) snappyBlock(packed []byte, limit int) ([]byte, error) {
	// Snappy cannot shrink data by more than this, so a greater length is false and gets no memory.
	const greatestRatio = 32
	size, err := s2.DecodedLen(packed)
	if err != nil || size > greatestRatio*len(packed) {
		return nil, s2.ErrCorrupt
	}
	if size > limit {
		return nil, ErrTooLarge
	}
	d.out, err = s2.Decode(d.out[:cap(d.out)], packed)
	return d.out, err
}
