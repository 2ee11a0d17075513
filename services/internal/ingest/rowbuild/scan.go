package rowbuild

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Quick ways to read the commonest spellings of doubles and times. Each checks its text, and returns a
// row's word and the offset after the text, or giveUp.

const zeros = 0x3030303030303030

// nonDigits has a bit set in the first byte of w that is no digit, and none before it.
func nonDigits(w uint64) uint64 {
	w ^= zeros
	return (w | (w + 0x7676767676767676)) & 0x8080808080808080
}

// eightDigits is the number in a word whose bytes are 0 to 9, with the first as the highest digit.
func eightDigits(w uint64) uint64 {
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

// scanShort reads a number with no exponent whose digits fit a word, and rounds it correctly.
func scanShort(text []byte, at int) (word uint64, end int) {
	var sign, digits uint64
	if text[at] == '-' {
		sign, at = 1<<63, at+1
	}
	for end = at; end < len(text) && text[end]-'0' <= 9; end++ {
		digits = digits*10 + uint64(text[end]-'0')
	}
	if end-at != 1 && (end == at || end-at > 15 || text[at] == '0') {
		return 0, giveUp
	}
	places := 0
	if end < len(text) && text[end] == '.' {
		end++
		start := end
		for ; end+8 <= len(text) && digits < 1e11; end += 8 {
			w := binary.LittleEndian.Uint64(text[end : end+8])
			if nonDigits(w) != 0 {
				break
			}
			digits = digits*1e8 + eightDigits(w^zeros)
		}
		for ; end < len(text) && text[end]-'0' <= 9; end++ {
			if digits >= 1e18 {
				return 0, giveUp
			}
			digits = digits*10 + uint64(text[end]-'0')
		}
		if places = end - start; places == 0 || places >= len(fives) {
			return 0, giveUp
		}
	} else if digits == 0 {
		sign = 0 // the integer -0 is 0
	}
	if end < len(text) && text[end]|0x20 == 'e' {
		return 0, giveUp
	}
	// Ten to the power of places is a power of five, and one of two that only moves the exponent.
	divisor := fives[places]
	var quotient float64
	if digits|divisor < 1<<53 {
		quotient = float64(int64(digits)) / float64(int64(divisor))
	} else {
		// The quotient has over 53 bits, so its lowest can stand for any remainder.
		up, down := bits.LeadingZeros64(digits), bits.LeadingZeros64(divisor)
		whole, remainder := bits.Div64(digits<<up>>2, digits<<up<<62, divisor<<down)
		quotient, places = float64(int64(whole|min(remainder, 1))), places+62+up-down
	}
	return math.Float64bits(quotient*math.Float64frombits(uint64(1023-places)<<52)) | sign, end
}

// timeForm is the text before and after the clock in a column's last time, with its quotes. The next time
// is likely to be on the same day and in the same zone.
type timeForm struct {
	day, zone literal
	midnight  int64
}

const dayLength = len(`"2006-01-02T`)

func (f *timeForm) learn(quoted []byte, micros int64) {
	clock, zone := parseClock(quoted[dayLength:])
	if midnight := micros - clock; inCalendar(midnight) && inCalendar(midnight+microsPerDay) {
		f.day.set(quoted[:dayLength])
		f.zone.set(zone)
		f.midnight = midnight
	}
}

func (f *timeForm) scan(text *window, start uint8) (word uint64, end int) {
	at := int(start)
	if !f.day.headAt(text, start) {
		return 0, giveUp
	}
	at += dayLength
	const colons, atColons = ':'<<16 | ':'<<40, 0xff<<16 | 0xff<<40
	w := binary.LittleEndian.Uint64(text[at : at+8])
	if w&atColons != colons || nonDigits(w^colons^zeros&atColons) != 0 {
		return 0, giveUp
	}
	w &= 0x0f0f0f0f0f0f0f0f &^ atColons
	w = w*10 + w>>8
	hour, minute, second := w&0xff, w>>24&0xff, w>>48&0xff
	if hour > 23 || minute > 59 || second > 59 {
		return 0, giveUp
	}
	word, at = uint64(f.midnight)+((hour*60+minute)*60+second)*microsPerSecond, at+8
	if text[at] == '.' {
		w = binary.LittleEndian.Uint64(text[at+1 : at+9])
		count := bits.TrailingZeros64(nonDigits(w)) >> 3
		if count == 0 {
			return 0, giveUp
		}
		word += eightDigits((w ^ zeros) &^ (math.MaxUint64 << (8 * count)) << 16)
		if at += 1 + count; text[at]-'0' <= 9 {
			at++ // nanoseconds
		}
	}
	if !f.zone.headAt(text, uint8(at)) {
		return 0, giveUp
	}
	return word, at + len(f.zone.text)
}
