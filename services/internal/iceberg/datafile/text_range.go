package datafile

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// textKey is all that a manifest's bounds show of an ASCII text: its first 16 bytes as big-endian
// numbers, and its length up to 17. Keys sort as their texts do.
type textKey struct{ high, low, length uint64 }

// textMasks keep so many bytes of two big-endian words.
var textMasks = func() (masks [boundLength + 2][2]uint64) {
	for n := range masks {
		masks[n] = [2]uint64{^(math.MaxUint64 >> (8 * n)), ^(math.MaxUint64 >> (8 * max(n-8, 0)))}
	}
	return masks
}()

// keyOfText takes the text's first bytes, with whatever follows a short one.
func keyOfText(head *[16]byte, length int) textKey {
	length = min(length, boundLength+1)
	return textKey{
		binary.BigEndian.Uint64(head[:]) & textMasks[length][0],
		binary.BigEndian.Uint64(head[8:]) & textMasks[length][1],
		uint64(length),
	}
}

// before is 1 if k sorts before other, and else 0. It is a number so that covers needs no branch.
func (k textKey) before(other textKey) uint64 {
	_, borrow := bits.Sub64(k.length, other.length, 0)
	_, borrow = bits.Sub64(k.low, other.low, borrow)
	_, borrow = bits.Sub64(k.high, other.high, borrow)
	return borrow
}

// textRange tells cheaply which texts cannot change a manifest's bounds.
type textRange struct{ least, most textKey }

var noTexts = textRange{least: textKey{high: math.MaxUint64}}

func (r *textRange) covers(k textKey) bool { return k.before(r.least)|r.most.before(k) == 0 }

// add widens the range to a key. It passes over a long text that is not ASCII, since its bound
// has more than its key.
func (r *textRange) add(k textKey) {
	if k.length > boundLength && (k.high|k.low)&0x8080808080808080 != 0 {
		return
	}
	if k.before(r.least) == 1 {
		r.least = k
	}
	if r.most.before(k) == 1 {
		r.most = k
	}
}
