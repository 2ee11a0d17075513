package scan

import "math/bits"

// Bitmap is a set of a file's rows. A nil one is empty.
type Bitmap []uint64

// Has reports whether a row is in the set.
func (b Bitmap) Has(position int64) bool { return b != nil && b[position>>6]&(1<<(position&63)) != 0 }

// Count is the size of the set.
func (b Bitmap) Count() (n int64) {
	for _, word := range b {
		n += int64(bits.OnesCount64(word))
	}
	return n
}

// with adds a position to the set of a file with a number of rows. A position outside the file deletes nothing.
func (b Bitmap) with(position, rows int64) Bitmap {
	if position < 0 || position >= rows {
		return b
	}
	if b == nil {
		b = make(Bitmap, (rows+63)/64)
	}
	b[position>>6] |= 1 << (position & 63)
	return b
}
