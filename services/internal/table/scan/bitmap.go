package scan

import (
	"iter"
	"math/bits"
)

// Bitmap is a set of a file's rows. A nil one is empty.
type Bitmap []uint64

// Has reports whether a row is in the set.
func (b Bitmap) Has(position int64) bool {
	return position >= 0 && position>>6 < int64(len(b)) && b[position>>6]&(1<<(position&63)) != 0
}

// All gives the positions in order.
func (b Bitmap) All() iter.Seq[int64] {
	return func(yield func(int64) bool) {
		for i, word := range b {
			for ; word != 0; word &= word - 1 {
				if !yield(int64(i)<<6 + int64(bits.TrailingZeros64(word))) {
					return
				}
			}
		}
	}
}

// Count is the size of the set.
func (b Bitmap) Count() (n int64) {
	for _, word := range b {
		n += int64(bits.OnesCount64(word))
	}
	return n
}

// With adds a position to the set of a file with a number of rows. A position outside the file deletes nothing.
func (b Bitmap) With(position, rows int64) Bitmap {
	if position < 0 || position >= rows {
		return b
	}
	if b == nil {
		b = make(Bitmap, (rows+63)/64)
	}
	b[position>>6] |= 1 << (position & 63)
	return b
}

// inverse returns the rows that are not in the set, of a file with a number of rows.
func (b Bitmap) inverse(rows int64) Bitmap {
	others := make(Bitmap, (rows+63)/64)
	copy(others, b)
	for i := range others {
		others[i] = ^others[i]
	}
	if inLastWord := rows & 63; inLastWord > 0 {
		others[len(others)-1] &= 1<<inLastWord - 1
	}
	return others
}

// drop takes a position of the file out of the set.
func (b Bitmap) drop(position int64) { b[position>>6] &^= 1 << (position & 63) }

// dropCommon takes the rows that two sets of one file share out of both. Neither may be nil.
func dropCommon(a, b Bitmap) {
	for i := range a {
		common := a[i] & b[i]
		a[i] &^= common
		b[i] &^= common
	}
}
