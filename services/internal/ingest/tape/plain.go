package tape

import (
	"encoding/binary"
	"math/bits"
)

// copyPlain copies the bytes of a string that come before the first of Stops, and maybe more. It returns
// how many come before it.
func copyPlain(dst, src *[112]byte) int {
	for at := 0; at < len(src); at += 8 {
		word := binary.LittleEndian.Uint64(src[at : at+8])
		binary.LittleEndian.PutUint64(dst[at:at+8], word)
		if stops := Stops(word); stops != 0 {
			return at + bits.TrailingZeros64(stops)>>3
		}
	}
	return len(src)
}
