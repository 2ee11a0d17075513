package datafile

import (
	"encoding/binary"
	"math/bits"

	"github.com/lakemill/lakemill/services/internal/row"
	"github.com/lakemill/lakemill/services/internal/schema"
)

// avroField turns the values of a field into Avro's binary encoding, and gathers their statistics.
type avroField struct {
	*schema.Field
	children []avroField
	// counted is set outside lists and maps, where a manifest has statistics.
	counted bool
	stats   stats
	seen    textRange
}

func newAvroField(f *schema.Field, counted bool) avroField {
	field := avroField{Field: f, counted: counted, stats: newStats(f.Kind), seen: noTexts, children: make([]avroField, len(f.Children))}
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

// The branches of ["null", T], as Avro spells 0 and 1.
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
			f.stats.addBytes(value)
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

// appendStruct writes the commonest values itself, in whole words, since a call would cost as much as they do.
func (f *avroField) appendStruct(dst, r []byte, at int) ([]byte, int) {
	const room = 32
	children, source := f.children, r[:cap(r)]
	for written := 0; ; {
		var index int
		if index, at = row.Tag(r, at); index < 0 {
			return appendNulls(dst, len(children)-written), at
		} else if index > written {
			dst = appendNulls(dst, index-written)
		}
		child := &children[index]
		if written = index + 1; cap(dst)-len(dst) < room || len(source)-at < room || child.Required {
			dst, at = child.appendPresent(dst, r, at)
			continue
		}
		from, to := (*[room]byte)(source[at:at+room]), (*[room]byte)(dst[len(dst):len(dst)+room])
		to[0] = avroPresent
		word := binary.LittleEndian.Uint64(from[:])
		switch child.stats.kind {
		case schema.String:
			length := int(from[0])
			if length >= 0x80 {
				dst, at = child.appendPresent(dst, r, at)
				continue
			}
			if key := keyOfText((*[16]byte)(from[1:]), length); child.seen.covers(key) {
				child.stats.values++
			} else {
				child.stats.addBytes(r[at+1 : at+1+length])
				child.seen.add(key)
			}
			if length > room-8 {
				dst = append(appendLong(dst[:len(dst)+1], int64(length)), r[at+1:at+1+length]...)
			} else {
				to[1], *(*[room - 8]byte)(to[2:]) = byte(length<<1), *(*[room - 8]byte)(from[1:])
				dst = dst[:len(dst)+2+length]
			}
			at += 1 + length
		case schema.Long, schema.Timestamp, schema.TimestampTz:
			child.stats.addInt(int64(word))
			zigzag := word<<1 ^ uint64(int64(word)>>63)
			if at += 8; zigzag < 0x80 {
				to[1], dst = byte(zigzag), dst[:len(dst)+2]
			} else if zigzag < 1<<56 {
				size := (bits.Len64(zigzag) + 6) / 7
				binary.LittleEndian.PutUint64(to[1:], spread(zigzag)|0x0080808080808080>>((64-8*size)&63))
				dst = dst[:len(dst)+1+size]
			} else {
				dst = appendLong(dst[:len(dst)+1], int64(word))
			}
		case schema.Boolean:
			child.stats.addInt(int64(word))
			to[1], dst, at = byte(word), dst[:len(dst)+2], at+8
		default:
			dst, at = child.append(dst[:len(dst)+1], r, at)
		}
	}
}

// spread puts seven bits of n into each byte.
func spread(n uint64) uint64 {
	n = n&0xfffffff | n>>28<<32
	n = n&0x00003fff00003fff | n&0x0fffc0000fffc000<<2
	return n&0x007f007f007f007f | n&0x3f803f803f803f80<<1
}

func appendNulls(dst []byte, count int) []byte {
	const few = 16
	if count > few || cap(dst)-len(dst) < few {
		return append(dst, make([]byte, count)...)
	}
	*(*[few]byte)(dst[len(dst) : len(dst)+few]) = [few]byte{}
	return dst[:len(dst)+count]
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

func (f *avroField) summarize(summary *Summary) {
	if f.Kind.IsPrimitive() {
		summary.Columns[f.ID] = f.stats.column(summary.Rows)
	} else if f.Kind == schema.Struct {
		for i := range f.children {
			f.children[i].summarize(summary)
		}
	}
}
