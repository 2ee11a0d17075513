package rowbuild

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// The functions here take text that is known to be a JSON number.

// asString lends text to strconv, which keeps no reference to it.
func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// parseLong reads an integer.
func parseLong(text []byte) (int64, bool) {
	if len(text) > 18 {
		n, err := strconv.ParseInt(asString(text), 10, 64)
		return n, err == nil
	}
	sign := int64(1)
	if text[0] == '-' {
		sign, text = -1, text[1:]
	}
	var n int64
	for _, c := range text {
		n = n*10 + int64(c-'0')
	}
	return sign * n, true
}

// parseWhole also takes 10.0 and 1e3, which a long holds exactly, but not -0.0, which it does not.
func parseWhole(text []byte, kind tape.Kind) (int64, bool) {
	if kind == tape.Integer {
		return parseLong(text)
	}
	n, exact, ok := parseScaled(text, 0, 18)
	return int64(n.low), ok && exact && (n.low != 0 || text[0] != '-')
}

// parseFloat gives the nearest float. It refuses an integer that would be rounded, and a number
// that would become infinite or zero.
func parseFloat(text []byte, kind tape.Kind, size int) (float64, bool) {
	if kind == tape.Integer && len(text) <= size/4-1 {
		n, _ := parseLong(text)
		return float64(n), true
	}
	if kind == tape.Real && size == 64 {
		if value, end := scanShort(text, 0); end == len(text) {
			return math.Float64frombits(value), true
		}
	}
	value, err := strconv.ParseFloat(asString(text), size)
	switch {
	case err != nil:
		return 0, false
	case kind == tape.Integer:
		return value, strconv.FormatFloat(value, 'f', 0, 64) == asString(text)
	case value == 0:
		digits, _, _ := splitExponent(text)
		return value, !bytes.ContainsAny(digits, "123456789")
	}
	return value, true
}

// isShortest reports whether the text is how its float is printed, so that no spelling is lost.
func isShortest(text []byte, size int) bool {
	value, err := strconv.ParseFloat(asString(text), size)
	shortest := strconv.FormatFloat(value, 'f', -1, size)
	return err == nil && (shortest == asString(text) || value == math.Trunc(value) && shortest+".0" == asString(text))
}

// splitExponent caps the exponent, far beyond what any column holds.
func splitExponent(text []byte) (digits []byte, exponent int, negative bool) {
	digits, negative = bytes.CutPrefix(text, []byte("-"))
	if at := bytes.IndexAny(digits, "eE"); at >= 0 {
		n, _ := strconv.ParseInt(asString(digits[at+1:]), 10, 30)
		digits, exponent = digits[:at], int(n)
	}
	return digits, exponent, negative
}

// int128 is a decimal's unscaled value, in two's complement.
type int128 struct{ high, low uint64 }

func (n int128) timesTenPlus(digit uint64) int128 {
	carry, low := bits.Mul64(n.low, 10)
	low, more := bits.Add64(low, digit, 0)
	return int128{n.high*10 + carry + more, low}
}

func (n int128) bytes() (out [16]byte) {
	binary.BigEndian.PutUint64(out[:], n.high)
	binary.BigEndian.PutUint64(out[8:], n.low)
	return out
}

// parseScaled returns the number times 10^scale, cut towards zero, and whether nothing was cut. It
// fails if the result has more digits than precision.
func parseScaled(text []byte, scale, precision int) (n int128, exact, ok bool) {
	digits, exponent, negative := splitExponent(text)
	point := bytes.IndexByte(digits, '.')
	if point < 0 {
		point = len(digits)
	}
	wanted, used, exact := point+exponent+scale, 0, true
	for _, c := range digits {
		switch {
		case c == '.':
			continue
		case wanted <= 0:
			exact = exact && c == '0'
		case used > 0 || c != '0':
			n, used = n.timesTenPlus(uint64(c-'0')), used+1
		}
		wanted--
	}
	if used > 0 && used+max(wanted, 0) > precision {
		return int128{}, false, false
	}
	for ; used > 0 && wanted > 0; wanted-- {
		n = n.timesTenPlus(0)
	}
	if negative {
		low, borrow := bits.Sub64(0, n.low, 0)
		n = int128{-n.high - borrow, low}
	}
	return n, exact, true
}
