package row

import (
	"encoding/binary"
	"iter"
	"sync"
)

const (
	firstBlock = 4 << 10
	fullBlock  = 256 << 10
)

var blocks = sync.Pool{New: func() any { return new([fullBlock]byte) }}

// Buffer holds rows in the order in which they came. It grows by blocks, so it never copies, and
// starts small, so a thousand quiet tables cost little.
type Buffer struct {
	blocks [][]byte
	rows   int
	size   int
	// largest is the size of the largest row.
	largest int
}

// Append copies a row in.
func (b *Buffer) Append(row []byte) {
	need := 4 + len(row)
	if n := len(b.blocks); n == 0 || cap(b.blocks[n-1])-len(b.blocks[n-1]) < need {
		var block []byte
		if size := max(need, min(max(b.size/4, firstBlock), fullBlock)); size == fullBlock {
			block = blocks.Get().(*[fullBlock]byte)[:0]
		} else {
			block = make([]byte, 0, size)
		}
		b.blocks = append(b.blocks, block)
		b.size += cap(block)
	}
	last := &b.blocks[len(b.blocks)-1]
	*last = append(binary.LittleEndian.AppendUint32(*last, uint32(len(row))), row...)
	b.rows++
	b.largest = max(b.largest, len(row))
}

// AppendAll copies in rows that each come after their length, as four bytes little-endian. It counts them.
func (b *Buffer) AppendAll(rows []byte) (n int) {
	for ; len(rows) > 0; n++ {
		end := 4 + binary.LittleEndian.Uint32(rows)
		b.Append(rows[4:end])
		rows = rows[end:]
	}
	return n
}

// Len is the number of rows.
func (b *Buffer) Len() int { return b.rows }

// Size is the memory that the buffer holds.
func (b *Buffer) Size() int { return b.size }

// Largest is the size of the largest row.
func (b *Buffer) Largest() int { return b.largest }

// Mark is the end of a buffer at some moment. The zero Mark is its start.
type Mark struct {
	// blocks counts the buffer's blocks, and filled is the length of the last.
	blocks, filled      int
	rows, size, largest int
}

// Mark returns the end of the buffer.
func (b *Buffer) Mark() Mark {
	m := Mark{blocks: len(b.blocks), rows: b.rows, size: b.size, largest: b.largest}
	if m.blocks > 0 {
		m.filled = len(b.blocks[m.blocks-1])
	}
	return m
}

// Truncate drops the rows after a mark, and lets others use their memory.
func (b *Buffer) Truncate(m Mark) {
	for _, block := range b.blocks[m.blocks:] {
		if cap(block) == fullBlock {
			blocks.Put((*[fullBlock]byte)(block[:fullBlock]))
		}
	}
	clear(b.blocks[m.blocks:])
	*b = Buffer{blocks: b.blocks[:m.blocks], rows: m.rows, size: m.size, largest: m.largest}
	if m.blocks > 0 {
		b.blocks[m.blocks-1] = b.blocks[m.blocks-1][:m.filled]
	}
}

// All yields each row. The bytes belong to the buffer.
func (b *Buffer) All() iter.Seq[[]byte] { return b.Since(Mark{}) }

// Since is All for the rows after a mark.
func (b *Buffer) Since(m Mark) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for i, block := range b.blocks[max(m.blocks-1, 0):] {
			if i == 0 {
				block = block[m.filled:]
			}
			for len(block) > 0 {
				end := 4 + int(binary.LittleEndian.Uint32(block))
				if !yield(block[4:end]) {
					return
				}
				block = block[end:]
			}
		}
	}
}

// Release empties the buffer, and lets others use its memory.
func (b *Buffer) Release() { b.Truncate(Mark{}) }
