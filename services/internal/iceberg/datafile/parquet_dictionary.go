package datafile

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"sync"

	"github.com/zeebo/xxh3"
)

// dictionaryBytes is where a chunk gives up its dictionary, as in other Parquet writers.
const dictionaryBytes = 1 << 20

// dictionary numbers the distinct values of one column chunk.
type dictionary struct {
	// plain holds the entries in plain encoding, and ends the offset after each.
	plain []byte
	ends  []uint32
	// count is how many entries the finished pages use.
	count int
	// slots is an open-addressed table: the high half of a hash, and the entry's number plus one.
	slots []uint64
	// closed is set once the chunk has given up its dictionary.
	closed bool
	// ratio is how well plain compressed when it had the measured size.
	measured int
	ratio    float64
}

// shortValue is a value of up to 16 bytes in plain encoding, and its entry's number plus one.
type shortValue struct {
	low, high uint64
	number    int32
}

func (d *dictionary) size() int { return len(d.plain) + 4*len(d.ends) + 8*len(d.slots) }

// encode appends the number of each value of a page. It reports false, for this page and the rest of the
// chunk, once the values repeat too little for a dictionary to pay.
func (d *dictionary) encode(indexes []int32, page []byte, width int) ([]int32, bool) {
	if d.closed || len(page) == 0 {
		return indexes, false
	}
	before := len(d.plain)
	limit := min(dictionaryBytes, before+len(page)*3/4)
	// Most values are short and were seen a moment ago, which two words show with no hashing of bytes.
	var recent [256]shortValue
	for len(page) > 0 {
		end := width
		if width == 0 {
			end = 4 + int(binary.LittleEndian.Uint32(page))
		}
		if end > dictionaryBytes {
			d.close(before)
			return indexes, false
		}
		var index int32
		if end > 16 || len(page) < 16 {
			index = d.find(page[:end])
		} else {
			low := binary.LittleEndian.Uint64(page) &^ (math.MaxUint64 << (8 * uint(end)))
			high := binary.LittleEndian.Uint64(page[8:]) &^ (math.MaxUint64 << (8 * uint(max(end-8, 0))))
			seen := &recent[(low*0x9e3779b97f4a7c15+high*0xc2b2ae3d27d4eb4f)>>56]
			if seen.number == 0 || seen.low != low || seen.high != high {
				*seen = shortValue{low, high, d.find(page[:end]) + 1}
			}
			index = seen.number - 1
		}
		if len(d.plain) > limit {
			d.close(before)
			return indexes, false
		}
		indexes = append(indexes, index)
		page = page[end:]
	}
	d.count = len(d.ends)
	return indexes, true
}

// close gives up the dictionary, and keeps so many bytes of its entries for the finished pages.
func (d *dictionary) close(kept int) {
	freeSlots(d.slots)
	*d = dictionary{plain: d.plain[:kept], count: d.count, closed: true}
}

// reset empties the dictionary for the next chunk.
func (d *dictionary) reset() {
	freeSlots(d.slots)
	*d = dictionary{plain: d.plain[:0]}
}

// find returns a value's number, and adds the value if it is new.
func (d *dictionary) find(value []byte) int32 {
	if 2*len(d.ends) >= len(d.slots) {
		d.grow()
	}
	hash := xxh3.Hash(value) >> 32
	mask := uint64(len(d.slots) - 1)
	for at := hash & mask; ; at = (at + 1) & mask {
		slot := d.slots[at]
		if slot == 0 {
			d.plain = append(d.plain, value...)
			d.ends = append(d.ends, uint32(len(d.plain)))
			d.slots[at] = hash<<32 | uint64(len(d.ends))
			return int32(len(d.ends) - 1)
		}
		if slot>>32 != hash {
			continue
		}
		index := int32(uint32(slot)) - 1
		var start uint32
		if index > 0 {
			start = d.ends[index-1]
		}
		if bytes.Equal(d.plain[start:d.ends[index]], value) {
			return index
		}
	}
}

func (d *dictionary) grow() {
	old := d.slots
	defer freeSlots(old)
	d.slots = newSlots(max(16, 4*len(old)))
	mask := uint64(len(d.slots) - 1)
	for _, slot := range old {
		if slot == 0 {
			continue
		}
		at := slot >> 32 & mask
		for d.slots[at] != 0 {
			at = (at + 1) & mask
		}
		d.slots[at] = slot
	}
}

// spareSlots has tables that are not in use, by the bit length of their size. They would be most of what a small file
// allocates.
var spareSlots [bits.UintSize]sync.Pool

// newSlots returns an empty table. Its size is a power of two.
func newSlots(size int) []uint64 {
	spare, found := spareSlots[bits.Len(uint(size))].Get().(*[]uint64)
	if !found {
		return make([]uint64, size)
	}
	clear(*spare)
	return *spare
}

func freeSlots(slots []uint64) {
	if slots != nil {
		spareSlots[bits.Len(uint(len(slots)))].Put(&slots)
	}
}
