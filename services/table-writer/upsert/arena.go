package upsert

import "slices"

// largestArenaBlock is the size at which an arena's blocks stop doubling.
const largestArenaBlock = 256 << 10

// arena hands out copies of short byte strings from larger blocks, which spares an allocation for each.
type arena struct{ block []byte }

// keep returns a copy of data. Appending to the copy does not touch its neighbours.
func (a *arena) keep(data []byte) []byte {
	if cap(a.block)-len(a.block) < len(data) {
		size := min(2*cap(a.block)+256, largestArenaBlock)
		a.block = make([]byte, 0, max(len(data), size))
	}
	start := len(a.block)
	a.block = append(a.block, data...)
	return slices.Clip(a.block[start:])
}
