package datafile

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"

	"github.com/klauspost/compress/flate"
	"github.com/klauspost/compress/s2"
	"github.com/klauspost/compress/zstd"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// largestAvroBlock keeps a damaged length from asking for all memory.
const largestAvroBlock = 1 << 30

// avroContainer reads the framing of an Avro file. It keeps the first error.
type avroContainer struct {
	in   *bufio.Reader
	size int64
	err  error
}

func (c *avroContainer) long() (n int64) {
	if c.err == nil {
		n, c.err = binary.ReadVarint(c.in)
	}
	return n
}

func (c *avroContainer) bytes(buffer []byte, n int64) []byte {
	if c.err == nil && (n < 0 || n > c.size) {
		c.err = fmt.Errorf("a length of %d is out of range", n)
	}
	if c.err != nil {
		return nil
	}
	if int64(cap(buffer)) < n {
		buffer = make([]byte, n)
	}
	_, c.err = io.ReadFull(c.in, buffer[:n])
	return buffer[:n]
}

func (c *avroContainer) header() (map[string][]byte, []byte) {
	if magic := c.bytes(nil, 4); c.err == nil && string(magic) != avroMagic {
		c.err = errors.New("it is not an Avro file")
	}
	metadata := map[string][]byte{}
	for count := c.long(); count != 0 && c.err == nil; count = c.long() {
		if count < 0 {
			count = -count
			c.long()
		}
		for ; count > 0 && c.err == nil; count-- {
			key := c.bytes(nil, c.long())
			metadata[string(key)] = c.bytes(nil, c.long())
		}
	}
	return metadata, c.bytes(nil, 16)
}

func readAvro(file *io.SectionReader, root *schema.Field, each func([]byte) error) (err error) {
	inCallback := false
	defer damaged(&err, &inCallback)
	c := avroContainer{in: bufio.NewReaderSize(file, int(min(file.Size()+1, 4<<20))), size: file.Size()}
	metadata, sync := c.header()
	if c.err != nil {
		return c.err
	}
	var stored any
	if err := json.Unmarshal(metadata["avro.schema"], &stored); err != nil {
		return fmt.Errorf("its schema is not JSON: %w", err)
	}
	written, err := parseAvro(stored, map[string]*avroNode{})
	if err != nil {
		return err
	}
	plan, err := planAvro(written, root)
	if err != nil {
		return err
	}
	var decoder avroDecoder
	var compressed, block, marker, out []byte
	for {
		if _, err := c.in.Peek(1); errors.Is(err, io.EOF) {
			return nil
		}
		rows := c.long()
		compressed = c.bytes(compressed, c.long())
		if marker = c.bytes(marker, 16); c.err != nil {
			return c.err
		}
		if !bytes.Equal(marker, sync) {
			return errors.New("a block does not end in the file's sync marker")
		}
		if block, err = decompress(string(metadata["avro.codec"]), block, compressed); err != nil {
			return err
		}
		decoder = avroDecoder{in: block[:len(block):len(block)]}
		for range rows {
			if out = decoder.value(out[:0], plan); decoder.err != nil {
				return decoder.err
			}
			inCallback = true
			if err := each(out); err != nil {
				return err
			}
			inCallback = false
		}
		if decoder.at != len(block) {
			return errors.New("a block holds more than its rows")
		}
	}
}

func decompress(codec string, dst, src []byte) ([]byte, error) {
	switch codec {
	case "", "null":
		return append(dst[:0], src...), nil
	case "snappy":
		body := src[:len(src)-4]
		if size, err := s2.DecodedLen(body); err != nil || size > largestAvroBlock {
			return nil, errors.New("a block's length is damaged")
		}
		dst, err := s2.Decode(dst[:cap(dst)], body)
		if err == nil && crc32.ChecksumIEEE(dst) != binary.BigEndian.Uint32(src[len(body):]) {
			err = errors.New("a block fails its checksum")
		}
		return dst, err
	case "deflate":
		return readAll(dst, flate.NewReader(bytes.NewReader(src)))
	case "zstandard":
		decoder, err := zstd.NewReader(bytes.NewReader(src), zstd.WithDecoderConcurrency(1))
		if err != nil {
			return nil, err
		}
		defer decoder.Close()
		return readAll(dst, decoder)
	}
	return nil, fmt.Errorf("lakemill does not read the Avro codec %q", codec)
}

func readAll(dst []byte, in io.Reader) ([]byte, error) {
	buffer := bytes.NewBuffer(dst[:0])
	_, err := buffer.ReadFrom(io.LimitReader(in, largestAvroBlock))
	return buffer.Bytes(), err
}
