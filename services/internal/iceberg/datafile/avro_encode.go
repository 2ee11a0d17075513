package datafile

import (
	"encoding/binary"
	"math/bits"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// avroField turns the values of a field into Avro's binary encoding, and gathers their statistics.
type avroField struct {
	*schema.Field
	children []avroField
	// counted is set outside lists and maps, where a manifest has statistics.
	counted bool
	stats   stats
	seen    textRange
	// quick is the kind as innerLoop sees it: Long for a timestamp too. A required field has Struct, at which innerLoop stops.
	quick schema.Kind
}

func newAvroField(f *schema.Field, counted bool) avroField {
	field := avroField{Field: f, counted: counted, stats: newStats(f.Kind), seen: noTexts, children: make([]avroField, len(f.Children))}
	field.quick = f.Kind
	switch {
	case f.Required:
		field.quick = schema.Struct
	case f.Kind == schema.Timestamp, f.Kind == schema.TimestampTz:
		field.quick = schema.Long
	}
	for i, child := range f.Children {
		field.children[i] = newAvroField(child, counted && f.Kind == schema.Struct)
	}
	return field
}

func appendLong(dst []byte, n int64) []byte {
	zigzag := uint64(n<<1 ^ n>>63)
	for ; zigzag >= 0x80; zigzag >>= 7 {
		dst = append(dst, byte(zigzag)|0x80)
	}
	return append(dst, byte(zigzag))
}

// The branches of ["null", T], as Avro encodes 0 and 1.
const avroNull, avroPresent = 0, 2

// append encodes the value at r[at], and returns the offset after it.
func (f *avroField) append(dst, r []byte, at int) ([]byte, int) {
	switch f.Kind {
	case schema.Struct:
		return f.appendStruct(dst, r, at)
	case schema.List, schema.Map:
		return f.appendEntries(dst, r, at)
	case schema.String, schema.Binary:
		value, next := row.Bytes(r, at)
		if f.counted {
			f.addText(value)
		}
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

func (f *avroField) appendStruct(dst, r []byte, at int) ([]byte, int) {
	for written := 0; ; {
		var size, index int
		size, at, written = f.innerLoop(dst[len(dst):cap(dst)], r[:cap(r)], at, written)
		dst = dst[:len(dst)+size]

		// A field that the row lacks is a null, which is a zero byte.
		index, at = row.Tag(r, at)
		if index < 0 {
			return append(dst, make([]byte, len(f.children)-written)...), at
		}
		dst = append(dst, make([]byte, index-written)...)
		dst, at = f.children[index].appendPresent(dst, r, at)
		written = index + 1
	}
}

// innerLoop is a short cut for the commonest fields of a struct, which it writes in whole words and with no
// call. written counts the fields that are done. It stops before any other field, and gives the size of
// what it wrote.
func (f *avroField) innerLoop(dst, r []byte, at, written int) (size, next, fields int) {
	const room = 64
	for size+room <= len(dst) && at+room <= len(r) {
		from := (*[room]byte)(r[at : at+room])
		to := (*[room]byte)(dst[size : size+room])
		index := int(from[0]) - 1
		nulls := uint(index - written)
		if uint(index) >= uint(len(f.children)) || index >= 0x7f || nulls > 7 {
			break
		}
		child := &f.children[index]
		binary.LittleEndian.PutUint64(to[:], avroPresent<<(8*nulls))
		word := binary.LittleEndian.Uint64(from[1:])
		value := (*[room - 8]byte)(to[nulls+1:])
		// Each case adds to size what its value takes beyond one byte.
		switch child.quick {
		case schema.String:
			length := int(from[1])
			if length > 32 || !child.seen.covers(keyOfText((*[16]byte)(from[2:]), length)) {
				return size, at, written
			}
			child.stats.values++
			value[0] = byte(length << 1)
			*(*[16]byte)(value[1:]) = *(*[16]byte)(from[2:])
			*(*[16]byte)(value[17:]) = *(*[16]byte)(from[18:])
			size += length
			at += 2 + length
		case schema.Long:
			zigzag := word<<1 ^ uint64(int64(word)>>63)
			if zigzag < 0x80 {
				value[0] = byte(zigzag)
			} else if zigzag < 1<<56 {
				more := uint(bits.Len64(zigzag)-1) / 7
				binary.LittleEndian.PutUint64(value[:], spread(zigzag)|0x8080808080808080&(1<<(8*more&63)-1))
				size += int(more)
			} else {
				return size, at, written
			}
			child.stats.addInt(int64(word))
			at += 9
		case schema.Double:
			child.stats.addFloat(word)
			binary.LittleEndian.PutUint64(value[:], word)
			size += 7
			at += 9
		case schema.Boolean:
			child.stats.addInt(int64(word))
			value[0] = byte(word)
			at += 9
		default:
			return size, at, written
		}
		size += int(nulls) + 2
		written = index + 1
	}
	return size, at, written
}

// addText adds a value to the statistics. It skips the comparisons for a text that is within the bounds so far.
func (f *avroField) addText(value []byte) {
	if cap(value) < 16 || f.stats.kind != schema.String {
		f.stats.addBytes(value)
	} else if key := keyOfText((*[16]byte)(value[:16]), len(value)); f.seen.covers(key) {
		f.stats.values++
	} else {
		f.stats.addBytes(value)
		f.seen.add(key)
	}
}

// spread puts seven bits of n into each byte.
func spread(n uint64) uint64 {
	n = n&0xfffffff | n>>28<<32
	n = n&0x00003fff00003fff | n&0x0fffc0000fffc000<<2
	return n&0x007f007f007f007f | n&0x3f803f803f803f80<<1
}

func (f *avroField) appendPresent(dst, r []byte, at int) ([]byte, int) {
	if !f.Required {
		dst = append(dst, avroPresent)
	}
	return f.append(dst, r, at)
}

// appendEntries writes a list or a map in blocks of up to 63 entries. Such a count fits one byte,
// which can be filled in afterwards.
func (f *avroField) appendEntries(dst, r []byte, at int) ([]byte, int) {
	value := &f.children[len(f.children)-1]
	for r[at] != row.End {
		countAt := len(dst)
		dst = append(dst, 0)
		count := byte(0)
		for ; r[at] != row.End && count < 63; count++ {
			marker := r[at]
			at++
			if f.Kind == schema.Map {
				dst, at = f.children[0].append(dst, r, at)
			}
			if marker == row.Null {
				dst = append(dst, avroNull)
				continue
			}
			if !value.Required {
				dst = append(dst, avroPresent)
			}
			switch value.stats.kind {
			case schema.String:
				var text []byte
				text, at = row.Bytes(r, at)
				dst = append(appendLong(dst, int64(len(text))), text...)
			case schema.Double:
				dst = row.AppendWord(dst, binary.LittleEndian.Uint64(r[at:]))
				at += 8
			default:
				dst, at = value.append(dst, r, at)
			}
		}
		dst[countAt] = count << 1
	}
	return append(dst, 0), at + 1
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
