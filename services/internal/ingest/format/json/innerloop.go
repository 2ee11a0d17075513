package json

import (
	"encoding/binary"
	"math/bits"

	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// innerLoop is a short cut for the steps that most events are made of: one of the two likeliest of its place,
// to a value that is short and plainly written. It stops before any other step, with nothing of that done.
//
// The masks on lengths and offsets change no value. They show the compiler that an index is inside its window.
func (f *fastPath) innerLoop(from *place, at int) (*place, int) {
	rows := f.out[:cap(f.out)]
	written := len(f.out)
	fields := f.fields[:cap(f.fields)]
	count := len(f.fields)
steps:
	for written+len(window{}) <= len(rows) && uint(count) < uint(len(fields)) {
		text := windowAt(f.text, at)
		s := from.steps[0]
		if !s.lead.headAt(text, 0) || len(s.lead.text) > 16 && !s.lead.restStarts(text) {
			s = from.steps[1]
			if !s.lead.headAt(text, 0) || !s.lead.restStarts(text) {
				break steps
			}
		}

		out := windowAt(rows, written)
		// end is how far the text is read, and size how much of the row is written.
		end := len(s.lead.text) & 63
		size := int(s.tagSize & 3)
		binary.LittleEndian.PutUint16(out[:], s.tag)
		next := s.to
		switch s.inner {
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
			} else {
				length = 16 + tape.CopyPlain((*[112]byte)(out[size+17:]), (*[112]byte)(text[end+17:]))
				if length >= 128 {
					break steps
				}
			}
			length &= 127
			if text[end+1+length] != '"' {
				break steps
			}
			out[size] = byte(length)
			size += 1 + length
			end += 2 + length
		case readLong:
			var word uint64
			start := end
			for ; end < start+15 && text[uint8(end)]-'0' <= 9; end++ {
				word = word*10 + uint64(text[uint8(end)]-'0')
			}
			if end != start+1 && (end == start || end == start+15 || text[start] == '0') {
				break steps
			}
			size = out.putWord(size, word)
		case readBoolean:
			if string(text[end:end+5]) == "false" {
				size = out.putWord(size, 0)
				end += 5
			} else if string(text[end:end+4]) == "true" {
				size = out.putWord(size, 1)
				end += 4
			} else {
				break steps
			}
		case readDouble:
			var word uint64
			word, end = scalar.ScanDouble(text[:], end)
			if end < 0 {
				break steps
			}
			size = out.putWord(size, word)
		case readTime:
			var word uint64
			word, end = s.node.times.scan(text, uint8(end))
			if end < 0 {
				break steps
			}
			size = out.putWord(size, word)
		case openList:
			if text[end] != '[' || text[end+1] == ']' || text[end+1] <= ' ' {
				break steps
			}
			next = &s.node.first
			end++
		case closeList:
		default:
			break steps
		}

		fields[count] = field{s.index, uint32(written)}
		from = next
		at += end
		written += size
		count += int(s.members)
	}
	f.out = f.out[:written]
	f.fields = f.fields[:count]
	return from, at
}

func (w *window) putWord(at int, word uint64) int {
	binary.LittleEndian.PutUint64(w[at:at+8], word)
	return at + 8
}
