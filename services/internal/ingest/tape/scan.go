package tape

import (
	"encoding/binary"
	"math/bits"
	"unicode/utf8"
)

// The scanners return the offset after what they read, or the complement of the offset at which the text is wrong.

// ScanWord reads true, false or null.
func ScanWord(text []byte, i int, word string) int {
	if len(text)-i < len(word) || string(text[i:i+len(word)]) != word {
		return ^i
	}
	return i + len(word)
}

// ScanNumber reads the JSON number at text[i]. The offset after it is negative if there is none.
func ScanNumber(text []byte, i int) (int, Kind) {
	if i < len(text) && text[i] == '-' {
		i++
	}
	if i < len(text) && text[i] == '0' {
		i++
	} else {
		i = scanDigits(text, i)
	}
	if i < 0 {
		return i, Integer
	}
	kind := Integer
	if i < len(text) && text[i] == '.' {
		kind = Real
		i = scanDigits(text, i+1)
		if i < 0 {
			return i, kind
		}
	}
	if i < len(text) && text[i]|0x20 == 'e' {
		i++
		if i < len(text) && (text[i] == '+' || text[i] == '-') {
			i++
		}
		return scanDigits(text, i), Real
	}
	return i, kind
}

func scanDigits(text []byte, start int) int {
	i := start
	for i < len(text) && text[i]-'0' <= 9 {
		i++
	}
	if i == start {
		return ^i
	}
	return i
}

// Stops looks at eight bytes of a string. Its lowest set bit is in the first quote, backslash, control
// character or byte outside ASCII.
func Stops(w uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// Flipping one bit makes the quote the next byte after the control characters.
	return (((w ^ 2*ones) - 0x21*ones) | ((w ^ '\\'*ones) - ones) | w) & highs
}

// ScanString reads the rest of a string whose opening quote is before text[i].
func ScanString(text []byte, i int) (int, Kind) {
	kind := String
	for {
		for i+8 <= len(text) {
			if stops := Stops(binary.LittleEndian.Uint64(text[i:])); stops != 0 {
				i += bits.TrailingZeros64(stops) >> 3
				break
			}
			i += 8
		}
		if i >= len(text) {
			return ^i, kind
		}
		switch c := text[i]; {
		case c == '"':
			return i + 1, kind
		case c == '\\':
			kind = Escaped
			i = scanEscape(text, i+1)
			if i < 0 {
				return i, kind
			}
		case c < ' ':
			return ^i, kind
		case c < utf8.RuneSelf:
			i++
		default:
			_, size := utf8.DecodeRune(text[i:])
			if size == 1 {
				return ^i, kind
			}
			i += size
		}
	}
}

func scanEscape(text []byte, i int) int {
	if i >= len(text) {
		return ^i
	}
	switch text[i] {
	case '"', '\\', '/', 'b', 'f', 'n', 'r', 't':
		return i + 1
	case 'u':
		if hex4(text[i+1:]) >= 0 {
			return i + 5
		}
	}
	return ^i
}
