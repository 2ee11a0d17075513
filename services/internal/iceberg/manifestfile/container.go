package manifestfile

import (
	"bytes"
	"crypto/rand"
	"encoding/binary"
	"maps"
	"slices"
	"strconv"
	"sync"

	"github.com/klauspost/compress/flate"

	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// blockBytes is the size from which a block takes no more records.
const blockBytes = 64 << 10

// compressors has idle *flate.Writer values. Making one costs far more than compressing a small manifest does.
var compressors = sync.Pool{New: func() any {
	compressor, _ := flate.NewWriter(nil, flate.DefaultCompression) // only an unknown level is refused
	return compressor
}}

// container builds an Avro container file in memory. Its codec is deflate, which every Iceberg reader has.
type container struct {
	file   []byte
	marker [16]byte
	// block has the encoded records that are not yet in the file. The caller appends one, and calls endRecord.
	block   []byte
	records int64
}

func newContainer(records *layout, metadata map[string]string) *container {
	header := map[string]string{"avro.schema": records.text, "avro.codec": "deflate", "format-version": strconv.Itoa(formatVersion)}
	maps.Copy(header, metadata)

	c := &container{file: []byte(avrofile.Magic)}
	c.file = binary.AppendVarint(c.file, int64(len(header)))
	for _, key := range slices.Sorted(maps.Keys(header)) {
		c.file = appendSized(c.file, key)
		c.file = appendSized(c.file, header[key])
	}
	c.file = append(c.file, 0)
	rand.Read(c.marker[:])
	c.file = append(c.file, c.marker[:]...)
	return c
}

func appendSized[T string | []byte](to []byte, value T) []byte {
	return append(binary.AppendVarint(to, int64(len(value))), value...)
}

func (c *container) endRecord() {
	c.records++
	if len(c.block) >= blockBytes {
		c.flush()
	}
}

func (c *container) flush() {
	if c.records == 0 {
		return
	}
	var compressed bytes.Buffer
	compressor := compressors.Get().(*flate.Writer)
	compressor.Reset(&compressed)
	// Neither call can fail, since a buffer takes any write.
	_, _ = compressor.Write(c.block)
	_ = compressor.Close()
	compressors.Put(compressor)

	c.file = binary.AppendVarint(c.file, c.records)
	c.file = appendSized(c.file, compressed.Bytes())
	c.file = append(c.file, c.marker[:]...)
	c.block = c.block[:0]
	c.records = 0
}

// close returns the whole file.
func (c *container) close() []byte {
	c.flush()
	return c.file
}
