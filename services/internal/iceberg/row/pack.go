package row

import (
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// packer has the scratch space of one Pack.
type packer struct{ joined, compressed []byte }

var packers = sync.Pool{New: func() any { return new(packer) }}

// Pack compresses the rows that were added since the last Pack. The buffer and its marks work as before, but each
// reading of those rows unpacks them into new memory.
func (b *Buffer) Pack() {
	first := len(b.blocks)
	for first > 0 && !b.blocks[first-1].isPacked() {
		first--
	}

	p := packers.Get().(*packer)
	var packed []block
	for rest := b.blocks[first:]; len(rest) > 0; {
		count := countToJoin(rest)
		packed = append(packed, p.pack(rest[:count]))
		rest = rest[count:]
	}
	// A row may be larger than a block, and its scratch space is not worth keeping.
	if cap(p.joined) <= 2*fullBlock {
		packers.Put(p)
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

func (p *packer) pack(blocks []block) block {
	p.joined = p.joined[:0]
	for _, k := range blocks {
		p.joined = append(p.joined, k.data...)
	}
	p.compressed = s2.Encode(p.compressed[:cap(p.compressed)], p.joined)
	return block{start: blocks[0].start, data: slices.Clone(p.compressed), packedFrom: len(p.joined)}
}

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
