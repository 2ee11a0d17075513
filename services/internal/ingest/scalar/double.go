package scalar

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Zeros is a word of eight times the digit 0.
const Zeros = 0x3030303030303030

// NonDigits has a bit set in the first byte of w that is no digit, and none before it.
func NonDigits(w uint64) uint64 {
	w ^= Zeros
	return (w | (w + 0x7676767676767676)) & 0x8080808080808080
}

// EightDigits is the number in a word whose bytes are 0 to 9, with the first as the highest digit.
func EightDigits(w uint64) uint64 {
	w = (w*10 + w>>8) & 0x00ff00ff00ff00ff
	w = (w*100 + w>>16) & 0x0000ffff0000ffff
	return (w*10_000 + w>>32) & 0xffffffff
}

// fives are the powers of five that fit a word.
var fives = func() (powers [28]uint64) {
	powers[0] = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = 5 * powers[i-1]
	}
	return powers
}()

// ScanDouble is a quick way to read the commonest doubles: those with no exponent, whose digits fit a word. It
// checks the text, and rounds correctly. It returns the bits and the offset after the number, or an offset of -1.
func ScanDouble(text []byte, at int) (word uint64, end int) {
	var sign, digits uint64
	if text[at] == '-' {
		sign = 1 << 63
		at++
	}
	for end = at; end < len(text) && text[end]-'0' <= 9; end++ {
		digits = digits*10 + uint64(text[end]-'0')
	}
	if end-at != 1 && (end == at || end-at > 15 || text[at] == '0') {
		return 0, -1
	}

	places := 0
	if end < len(text) && text[end] == '.' {
		end++
		start := end
		for ; end+8 <= len(text) && digits < 1e11; end += 8 {
			w := binary.LittleEndian.Uint64(text[end : end+8])
			if NonDigits(w) != 0 {
				break
			}
			digits = digits*1e8 + EightDigits(w^Zeros)
		}
		for ; end < len(text) && text[end]-'0' <= 9; end++ {
			if digits >= 1e18 {
				return 0, -1
			}
			digits = digits*10 + uint64(text[end]-'0')
		}
		places = end - start
		if places == 0 || places >= len(fives) {
			return 0, -1
		}
	} else if digits == 0 {
		sign = 0 // the integer -0 is 0
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		return 0, -1
	}

	// Ten to the power of places is a power of five, and one of two that only moves the exponent.
	divisor := fives[places]
	var quotient float64
	if digits|divisor < 1<<53 {
		quotient = float64(int64(digits)) / float64(int64(divisor))
	} else {
		// The quotient has over 53 bits, so its lowest can stand for any remainder.
		up := bits.LeadingZeros64(digits)
		down := bits.LeadingZeros64(divisor)
		whole, remainder := bits.Div64(digits<<up>>2, digits<<up<<62, divisor<<down)
		quotient = float64(int64(whole | min(remainder, 1)))
		places += 62 + up - down
	}
	return math.Float64bits(quotient*math.Float64frombits(uint64(1023-places)<<52)) | sign, end
}
