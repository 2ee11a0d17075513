// Package avrofile reads the frame of an Avro container file: its header, its schema and its blocks. It trusts
// no size or count in the file. What a block's records become is up to the caller: rows for a table's data
// file, and events for a message.
package avrofile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

// Magic is how a container begins.
const Magic = "Obj\x01"

var (
	// ErrDamaged means that the frame contradicts itself.
	ErrDamaged = errors.New("a block's count, size or marker is wrong, so the file is damaged")
	// ErrStoredTooLarge means that the header, or a block as it is stored, is past the caller's limit.
	ErrStoredTooLarge = errors.New("a length is out of range")
)

// Header is the start of a container.
type Header struct {
	// Schema is the JSON for ParseSchema.
	Schema string
	// Metadata has all that the header says, by key.
	Metadata map[string]string
	codec    string
	// marker ends each block.
	marker [16]byte
}

// ReadHeader reads a header of up to limit bytes.
func ReadHeader(in *bufio.Reader, limit int) (Header, error) {
	start, err := in.Peek(len(Magic))
	if err != nil && !errors.Is(err, io.EOF) {
		return Header{}, err
	}
	if string(start) != Magic {
		return Header{}, errors.New("this is not an Avro container file")
	}
	_, _ = in.Discard(len(Magic)) // they were just peeked

	metadata, err := readMetadata(in, limit)
	if err != nil {
		return Header{}, notAtEnd(err)
	}
	header := Header{Schema: metadata["avro.schema"], Metadata: metadata, codec: metadata["avro.codec"]}
	_, err = io.ReadFull(in, header.marker[:])
	return header, notAtEnd(err)
}

// readMetadata reads an Avro map of bytes.
func readMetadata(in *bufio.Reader, limit int) (map[string]string, error) {
	// costOfString makes the limit bound the number of empty strings too.
	const costOfString = 16
	metadata := map[string]string{}
	var buffer bytes.Buffer
	for {
		count, err := binary.ReadVarint(in)
		if err == nil && count < 0 {
			count = -count
			_, err = binary.ReadVarint(in) // the run's size in bytes
		}
		if err != nil || count == 0 {
			return metadata, err
		}
		for range count {
			var pair [2]string
			for i := range pair {
				if err := readSized(in, &buffer, limit); err != nil {
					return nil, err
				}
				pair[i] = buffer.String()
				limit -= buffer.Len() + costOfString
			}
			metadata[pair[0]] = pair[1]
		}
	}
}

// readSized reads a length and that many bytes. It fills the buffer as they arrive, so that a false length
// allocates nothing.
func readSized(in *bufio.Reader, buffer *bytes.Buffer, limit int) error {
	size, err := binary.ReadVarint(in)
	switch {
	case err != nil:
		return err
	case size < 0:
		return ErrDamaged
	case size > int64(limit):
		return ErrStoredTooLarge
	}
	buffer.Reset()
	_, err = io.CopyN(buffer, in, size)
	return err
}

// notAtEnd is for an error in a place where the file must go on.
func notAtEnd(err error) error {
	if err == io.EOF { //nolint:errorlint // a wrapped EOF is the store's error, and keeps its class
		return io.ErrUnexpectedEOF
	}
	return err
}

// codecs are by their name in a header.
var codecs = map[string]compress.Codec{
	"": compress.None, "null": compress.None, "deflate": compress.Deflate, "snappy": compress.Snappy,
	"zstandard": compress.Zstd, "bzip2": compress.Bzip2,
}

// Block is some records in Avro's binary encoding.
type Block struct {
	Records int64
	// Data is valid until the next block is read.
	Data []byte
}

// Blocks reads the blocks after a header. It holds one at a time, and needs no closing.
type Blocks struct {
	in           *bufio.Reader
	marker       [16]byte
	maxStored    int
	stored       bytes.Buffer
	decompressor compress.Decompressor
}

// NewBlocks reads blocks of up to maxStored bytes each, as they are stored.
func NewBlocks(in *bufio.Reader, header Header, maxStored int) (*Blocks, error) {
	codec, known := codecs[header.codec]
	if !known {
		return nil, fmt.Errorf("the Avro codec %.40q is not supported; write the file with deflate, snappy, zstandard, bzip2 or null, "+
			"or convert it with avro-tools recodec --codec deflate", header.codec)
	}
	decompressor := compress.Decompressor{Codec: codec, MaxWindow: maxStored}
	return &Blocks{in: in, marker: header.marker, maxStored: maxStored, decompressor: decompressor}, nil
}

// More reports whether another block follows.
func (b *Blocks) More() (bool, error) {
	_, err := b.in.Peek(1)
	if errors.Is(err, io.EOF) {
		return false, nil
	}
	return err == nil, err
}

// Next reads a block. It returns compress.ErrTooLarge for one of more than limit bytes once decompressed.
func (b *Blocks) Next(limit int) (Block, error) {
	// Records without fields take no bytes, so the block's size alone does not bound their count.
	const mostEmptyRecords = 1 << 16
	records, err := binary.ReadVarint(b.in)
	if err != nil {
		return Block{}, notAtEnd(err)
	}
	if err := readSized(b.in, &b.stored, b.maxStored); err != nil {
		return Block{}, notAtEnd(err)
	}
	var marker [16]byte
	if _, err := io.ReadFull(b.in, marker[:]); err != nil {
		return Block{}, notAtEnd(err)
	}
	if marker != b.marker || records < 0 {
		return Block{}, ErrDamaged
	}
	data, err := b.decompress(b.stored.Bytes(), limit)
	if err != nil {
		return Block{}, notAtEnd(err)
	}
	if records > int64(max(len(data), mostEmptyRecords)) {
		return Block{}, ErrDamaged
	}
	return Block{Records: records, Data: data}, nil
}

// decompress also checks the checksum that Avro puts after a snappy block.
func (b *Blocks) decompress(stored []byte, limit int) ([]byte, error) {
	if b.decompressor.Codec != compress.Snappy {
		return b.decompressor.Block(stored, limit)
	}
	end := len(stored) - crc32.Size
	if end < 0 {
		return nil, io.ErrUnexpectedEOF
	}
	data, err := b.decompressor.Block(stored[:end], limit)
	if err == nil && crc32.ChecksumIEEE(data) != binary.BigEndian.Uint32(stored[end:]) {
		return nil, errors.New("a block's checksum is wrong")
	}
	return data, err
}
