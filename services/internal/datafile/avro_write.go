package datafile

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/json"
	"hash/crc32"

	"github.com/klauspost/compress/s2"

	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/schema"
)

const (
	avroMagic     = "Obj\x01"
	avroBlockSize = 64 << 10
)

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

type avroField struct {
	*schema.Field
	children []avroField
	stats    stats
}

func newAvroField(f *schema.Field) avroField {
	field := avroField{Field: f, stats: newStats(f.Kind), children: make([]avroField, len(f.Children))}
	for i, child := range f.Children {
		field.children[i] = newAvroField(child)
	}
	return field
}

func newAvroWriter(out *countingWriter, root *schema.Field) (*avroWriter, error) {
	avroSchema, err := json.Marshal(avroRecord("table", root.Children))
	if err != nil {
		return nil, err
	}
	w := &avroWriter{out: out, blockSize: avroBlockSize, root: new(newAvroField(root))}
	rand.Read(w.sync[:])
	header := appendLong([]byte(avroMagic), 2)
	for _, text := range []string{"avro.schema", string(avroSchema), "avro.codec", "snappy"} {
		header = append(appendLong(header, int64(len(text))), text...)
	}
	out.write(append(append(header, 0), w.sync[:]...))
	return w, out.err
}

func appendLong(dst []byte, n int64) []byte {
	zigzag := uint64(n<<1 ^ n>>63)
	for ; zigzag >= 0x80; zigzag >>= 7 {
		dst = append(dst, byte(zigzag)|0x80)
	}
	return append(dst, byte(zigzag))
}

func (w *avroWriter) Write(r []byte) error {
	w.block, _ = w.root.append(w.block, r, 0)
	w.blockRows++
	if len(w.block) >= w.blockSize {
		w.flush()
	}
	return w.out.err
}

// The branches of ["null", T], as Avro spells 0 and 1.
const avroNull, avroPresent = 0, 2

// append encodes the value at r[at], and returns the offset after it.
func (f *avroField) append(dst, r []byte, at int) ([]byte, int) {
	switch f.Kind {
	case schema.Struct:
		index, at := row.Tag(r, at)
		for i := range f.children {
			if i != index {
				dst = append(dst, avroNull)
				continue
			}
			child := &f.children[i]
			if !child.Required {
				dst = append(dst, avroPresent)
			}
			// The commonest kinds are written here, since a call would cost as much as they do.
			switch child.stats.kind {
			case schema.String:
				var value []byte
				value, at = row.Bytes(r, at)
				child.stats.addBytes(value)
				dst = append(appendLong(dst, int64(len(value))), value...)
			case schema.Long, schema.TimestampTz, schema.Boolean:
				word, next := row.Word(r, at)
				if child.stats.addInt(int64(word)); child.stats.kind == schema.Boolean {
					dst, at = append(dst, byte(word)), next
				} else {
					dst, at = appendLong(dst, int64(word)), next
				}
			default:
				dst, at = child.append(dst, r, at)
			}
			index, at = row.Tag(r, at)
		}
		return dst, at
	case schema.List, schema.Map:
		return f.appendEntries(dst, r, at)
	case schema.String, schema.Binary:
		value, next := row.Bytes(r, at)
		f.stats.addBytes(value)
		return append(appendLong(dst, int64(len(value))), value...), next
	case schema.Fixed, schema.UUID, schema.Decimal:
		value, next := row.Bytes(r, at)
		f.stats.addBytes(value)
		return append(dst, value[len(value)-f.Width():]...), next
	}
	word, next := row.Word(r, at)
	switch f.Kind {
	case schema.Double:
		f.stats.addFloat(word)
		return binary.LittleEndian.AppendUint64(dst, word), next
	case schema.Float:
		f.stats.addFloat(word)
		return binary.LittleEndian.AppendUint32(dst, narrow(word)), next
	case schema.Boolean:
		f.stats.addInt(int64(word))
		return append(dst, byte(word)), next
	}
	f.stats.addInt(int64(word))
	return appendLong(dst, int64(word)), next
}

// appendEntries writes a list or a map in blocks of up to 63 entries. Such a count fits one byte,
// which can be filled in afterwards.
func (f *avroField) appendEntries(dst, r []byte, at int) ([]byte, int) {
	value := &f.children[len(f.children)-1]
	for r[at] != row.End {
		countAt, count := len(dst), byte(0)
		for dst = append(dst, 0); r[at] != row.End && count < 63; count++ {
			marker := r[at]
			if at++; f.Kind == schema.Map {
				dst, at = f.children[0].append(dst, r, at)
			}
			if marker == row.Null {
				dst = append(dst, avroNull)
				continue
			}
			if !value.Required {
				dst = append(dst, avroPresent)
			}
			dst, at = value.append(dst, r, at)
		}
		dst[countAt] = count << 1
	}
	return append(dst, 0), at + 1
}

func (w *avroWriter) flush() {
	if w.blockRows == 0 {
		return
	}
	w.compressed = s2.EncodeSnappy(w.compressed[:cap(w.compressed)], w.block)
	w.compressed = binary.BigEndian.AppendUint32(w.compressed, crc32.ChecksumIEEE(w.block))
	w.out.write(appendLong(appendLong(w.block[:0], w.blockRows), int64(len(w.compressed))))
	w.out.write(w.compressed)
	w.out.write(w.sync[:])
	w.rows += w.blockRows
	w.block, w.blockRows = w.block[:0], 0
}

func (w *avroWriter) Aim(size int64) { w.blockSize = int(min(avroBlockSize, max(size/4, 1<<10))) }

func (w *avroWriter) Size() int64 { return w.out.count }

func (w *avroWriter) Close() (Summary, error) {
	w.flush()
	summary := Summary{Rows: w.rows, Bytes: w.out.count, Columns: map[int]Column{}}
	w.root.summarize(&summary)
	return summary, w.out.err
}

func (f *avroField) summarize(summary *Summary) {
	if f.Kind.IsPrimitive() {
		summary.Columns[f.ID] = f.stats.column(summary.Rows)
	} else if f.Kind == schema.Struct {
		for i := range f.children {
			f.children[i].summarize(summary)
		}
	}
}
