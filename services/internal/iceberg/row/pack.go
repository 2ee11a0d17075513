package row

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// Pack compresses the rows that were added since the last Pack. The buffer and its marks work as before, but each
// reading of those rows unpacks them into new memory.
func (b *Buffer) Pack() {
	first := len(b.blocks)
	for first > 0 && !b.blocks[first-1].isPacked() {
		first--
	}

	var packed []block
	for rest := b.blocks[first:]; len(rest) > 0; {
		count := countToJoin(rest)
		packed = append(packed, pack(rest[:count]))
		rest = rest[count:]
	}

	b.dropFrom(first)
	for _, k := range packed {
		b.push(k)
	}
}

// countToJoin says how many of the first blocks to compress as one, since a small block compresses badly.
func countToJoin(blocks []block) int {
	count := 1
	for count < len(blocks) && blocks[count].end()-blocks[0].start <= fullBlock {
		count++
	}
	return count
}

func pack(blocks []block) block {
	rows := blocks[0].data
	if len(blocks) > 1 {
		joined := fullBlocks.Get().(*[fullBlock]byte)
		defer fullBlocks.Put(joined)
		rows = joined[:0]
		for _, k := range blocks {
			rows = append(rows, k.data...)
		}
	}
	return block{start: blocks[0].start, data: compress(rows), packedFrom: len(rows)}
}

// compress returns memory of its own, and no more than it needs.
func compress(rows []byte) []byte {
	scratch := scratchBlocks.Get().(*[2 * fullBlock]byte)
	defer scratchBlocks.Put(scratch)
	return slices.Clone(s2.Encode(scratch[:], rows))
}

var scratchBlocks = sync.Pool{New: func() any { return new([2 * fullBlock]byte) }}

// rows returns the block's rows, each after its length.
func (k *block) rows() []byte {
	if !k.isPacked() {
		return k.data
	}
	rows, err := s2.Decode(nil, k.data)
	if err != nil {
		panic("rows were damaged in memory: " + err.Error())
	}
	return rows
}
