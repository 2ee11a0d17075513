package datafile

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"

	"github.com/klauspost/compress/s2"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

const avroBlockSize = 64 << 10

// avroWriter writes an Avro container file. Its codec is snappy, the fastest one that every Avro
// reader has.
type avroWriter struct {
	out               *countingWriter
	root              *avroField
	sync              [16]byte
	block, compressed []byte
	blockSize         int
	blockRows, rows   int64
}

func newAvroWriter(out *countingWriter, root *schema.Field) (*avroWriter, error) {
	avroSchema, err := json.Marshal(avroRecord("table", root.Children))
	if err != nil {
		return nil, err
	}
	w := &avroWriter{out: out, blockSize: avroBlockSize, root: new(newAvroField(root, true))}
	rand.Read(w.sync[:])

	// The header is the magic, a map of two entries, and the marker that ends each block.
	header := appendLong([]byte(avrofile.Magic), 2)
	for _, text := range []string{"avro.schema", string(avroSchema), "avro.codec", "snappy"} {
		header = append(appendLong(header, int64(len(text))), text...)
	}
	header = append(header, 0)
	out.write(append(header, w.sync[:]...))
	return w, out.err
}

func (w *avroWriter) Write(r []byte) error {
	w.block, _ = w.root.append(w.block, r, 0)
	w.blockRows++
	if len(w.block) >= w.blockSize {
		w.flush()
	}
	return w.out.err
}

func (w *avroWriter) flush() {
	if w.blockRows == 0 {
		return
	}
	w.compressed = s2.EncodeSnappy(w.compressed[:cap(w.compressed)], w.block)
	w.compressed = binary.BigEndian.AppendUint32(w.compressed, crc32.ChecksumIEEE(w.block))

	// The block is compressed, so its buffer is free for the two counts that come before it.
	counts := appendLong(w.block[:0], w.blockRows)
	counts = appendLong(counts, int64(len(w.compressed)))
	w.out.write(counts)
	w.out.write(w.compressed)
	w.out.write(w.sync[:])

	w.rows += w.blockRows
	w.block = w.block[:0]
	w.blockRows = 0
}

func (w *avroWriter) Aim(size int64) { w.blockSize = int(min(avroBlockSize, max(size/4, 1<<10))) }

func (w *avroWriter) Size() int64 { return w.out.count }

func (w *avroWriter) Close() (Summary, error) {
	w.flush()
	summary := Summary{Rows: w.rows, Bytes: w.out.count, Columns: map[int]Column{}}
	w.root.summarize(&summary)
	return summary, w.out.err
}
