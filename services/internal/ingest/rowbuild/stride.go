package rowbuild

import (
	"encoding/binary"
	"math/bits"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// stride is a short cut for the steps that most events are made of: one of the two likeliest of its place,
// to a value that is short and plainly spelled. It stops before any other step, with nothing of that done.
func (x *express) stride(from *place, at int) (*place, int) {
	rows, fields, written, count := x.out[:cap(x.out)], x.fields[:cap(x.fields)], len(x.out), len(x.fields)
steps:
	for written+len(window{}) <= len(rows) && uint(count) < uint(len(fields)) {
		text, s := windowAt(x.text, at), from.steps[0]
		if !s.lead.headAt(text, 0) || len(s.lead.text) > 16 && !s.lead.restStarts(text) {
			if s = from.steps[1]; !s.lead.headAt(text, 0) || !s.lead.restStarts(text) {
				break steps
			}
		}
		// end is how far the text is read, and size how much of the row is written.
		out, end, size := windowAt(rows, written), len(s.lead.text)&63, int(s.tagSize&3)
		binary.LittleEndian.PutUint16(out[:], s.tag)
		next := s.to
		switch s.stride {
		case readString:
			if text[end] != '"' {
				break steps
			}
			*(*[16]byte)(out[size+1:]) = *(*[16]byte)(text[end+1:])
			var length int
			if stops := tape.Stops(text.word(end + 1)); stops != 0 {
				length = bits.TrailingZeros64(stops) >> 3
			} else if stops := tape.Stops(text.word(end + 9)); stops != 0 {
				length = 8 + bits.TrailingZeros64(stops)>>3
			} else if length = 16 + tape.CopyPlain((*[112]byte)(out[size+17:]), (*[112]byte)(text[end+17:])); length >= 128 {
				break steps
			}
			if length &= 127; text[end+1+length] != '"' {
				break steps
			}
			out[size], size, end = byte(length), size+1+length, end+2+length
		case readLong:
			word, start := uint64(0), end
			for ; end < start+15 && text[uint8(end)]-'0' <= 9; end++ {
				word = word*10 + uint64(text[uint8(end)]-'0')
			}
			if end != start+1 && (end == start || end == start+15 || text[start] == '0') {
				break steps
			}
			size = out.putWord(size, word)
		case readBoolean:
			if string(text[end:end+5]) == "false" {
				size, end = out.putWord(size, 0), end+5
			} else if string(text[end:end+4]) == "true" {
				size, end = out.putWord(size, 1), end+4
			} else {
				break steps
			}
		case readDouble:
			var word uint64
			if word, end = scanShort(text[:], end); end < 0 {
				break steps
			}
			size = out.putWord(size, word)
		case readTime:
			var word uint64
			if word, end = s.node.times.scan(text, uint8(end)); end < 0 {
				break steps
			}
			size = out.putWord(size, word)
		case openList:
			if text[end] != '[' || text[end+1] == ']' || text[end+1] <= ' ' {
				break steps
			}
			next, end = &s.node.first, end+1
		case closeList:
		default:
			break steps
		}
		fields[count] = field{s.index, uint32(written)}
		from, at, written, count = next, at+end, written+size, count+int(s.members)
	}
	x.out, x.fields = x.out[:written], x.fields[:count]
	return from, at
}

func (w *window) putWord(at int, word uint64) int {
	binary.LittleEndian.PutUint64(w[at:at+8], word)
	return at + 8
}
