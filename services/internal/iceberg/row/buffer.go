package row

import (
	"encoding/binary"
	"iter"
	"sort"
	"sync"
)

const (
	firstBlock = 4 << 10
	fullBlock  = 256 << 10
)

var fullBlocks = sync.Pool{New: func() any { return new([fullBlock]byte) }}

// Buffer holds rows in the order in which they came. It grows by blocks, so it never copies, and
// starts small, so a thousand quiet tables cost little.
type Buffer struct {
	blocks []block
	rows   int
	// length counts the bytes of the rows, each with its length.
	length int
	// size and held are the sums of the blocks' own.
	size, held int
	// largest is the size of the largest row.
	largest int
}

// block has whole rows, each after its length as four bytes little-endian.
type block struct {
	// start is the buffer's length before the block.
	start int
	data  []byte
	// packedFrom is the length of the rows if data is compressed, and otherwise 0.
	packedFrom int
}

func (k *block) isPacked() bool { return k.packedFrom > 0 }

func (k *block) end() int {
	if k.isPacked() {
		return k.start + k.packedFrom
	}
	return k.start + len(k.data)
}

// size is the memory that the block takes when it is not packed.
func (k *block) size() int {
	if k.isPacked() {
		return k.packedFrom
	}
	return cap(k.data)
}

// Append copies a row in.
func (b *Buffer) Append(row []byte) {
	need := 4 + len(row)
	if !b.hasRoom(need) {
		b.grow(need)
	}
	last := &b.blocks[len(b.blocks)-1]
	last.data = append(binary.LittleEndian.AppendUint32(last.data, uint32(len(row))), row...)
	b.rows++
	b.length += need
	b.largest = max(b.largest, len(row))
}

func (b *Buffer) hasRoom(need int) bool {
	if len(b.blocks) == 0 {
		return false
	}
	last := &b.blocks[len(b.blocks)-1]
	return !last.isPacked() && cap(last.data)-len(last.data) >= need
}

func (b *Buffer) grow(need int) {
	size := max(need, min(max(b.held/4, firstBlock), fullBlock))
	if size == fullBlock {
		b.push(block{start: b.length, data: fullBlocks.Get().(*[fullBlock]byte)[:0]})
		return
	}
	b.push(block{start: b.length, data: make([]byte, 0, size)})
}

func (b *Buffer) push(k block) {
	b.blocks = append(b.blocks, k)
	b.size += k.size()
	b.held += cap(k.data)
}

// dropFrom removes the block at an index and all after it, and lets others use their memory.
func (b *Buffer) dropFrom(index int) {
	for _, k := range b.blocks[index:] {
		b.size -= k.size()
		b.held -= cap(k.data)
		if cap(k.data) == fullBlock {
			fullBlocks.Put((*[fullBlock]byte)(k.data[:fullBlock]))
		}
	}
	clear(b.blocks[index:])
	b.blocks = b.blocks[:index]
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

// Size is the memory that the rows take while they are all in use. It is the same as Held, but after Pack.
func (b *Buffer) Size() int { return b.size }

// Held is the memory that the buffer holds.
func (b *Buffer) Held() int { return b.held }

// Largest is the size of the largest row.
func (b *Buffer) Largest() int { return b.largest }

// Mark is the end of a buffer at some moment. The zero Mark is its start.
type Mark struct{ length, rows, largest int }

// Mark returns the end of the buffer.
func (b *Buffer) Mark() Mark { return Mark{length: b.length, rows: b.rows, largest: b.largest} }

// firstAfter is the index of the first block that has a row after a mark, or else the number of blocks.
func (b *Buffer) firstAfter(m Mark) int {
	return sort.Search(len(b.blocks), func(i int) bool { return b.blocks[i].end() > m.length })
}

// Truncate drops the rows after a mark, and lets others use their memory.
func (b *Buffer) Truncate(m Mark) {
	first := b.firstAfter(m)
	if first < len(b.blocks) && b.blocks[first].start < m.length {
		b.dropFrom(first + 1)
		b.shortenLast(m.length)
	} else {
		b.dropFrom(first)
	}
	b.length = m.length
	b.rows = m.rows
	b.largest = m.largest
}

// shortenLast makes the last block end at a length of the buffer.
func (b *Buffer) shortenLast(length int) {
	index := len(b.blocks) - 1
	if packed := b.blocks[index]; packed.isPacked() {
		unpacked := block{start: packed.start, data: packed.rows()}
		b.dropFrom(index)
		b.push(unpacked)
	}
	last := &b.blocks[index]
	last.data = last.data[:length-last.start]
}

// All yields each row. The bytes last until the buffer next changes but by Append, and only Edit may change them.
func (b *Buffer) All() iter.Seq[[]byte] { return b.Since(Mark{}) }

// Since is All for the rows after a mark.
func (b *Buffer) Since(m Mark) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for _, k := range b.blocks[b.firstAfter(m):] {
			for row := range rowsIn(k.rows()[max(m.length-k.start, 0):]) {
				if !yield(row) {
					return
				}
			}
		}
	}
}

// rowsIn yields rows that each come after their length.
func rowsIn(rows []byte) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		for len(rows) > 0 {
			end := 4 + int(binary.LittleEndian.Uint32(rows))
			if !yield(rows[4:end]) {
				return
			}
			rows = rows[end:]
		}
	}
}

// Edit lets a function change the bytes of each row.
func (b *Buffer) Edit(edit func(row []byte)) {
	for i := range b.blocks {
		k := &b.blocks[i]
		rows := k.rows()
		for row := range rowsIn(rows) {
			edit(row)
		}
		if k.isPacked() {
			b.held -= cap(k.data)
			k.data = compress(rows)
			b.held += cap(k.data)
		}
	}
}

// Release empties the buffer, and lets others use its memory.
func (b *Buffer) Release() { b.Truncate(Mark{}) }
