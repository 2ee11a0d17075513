// Package scalar reads numbers, dates and times from text, by the rules of docs/input.md. The row builder and JSON's
// fast path both use it, so that they agree on every value.
package scalar

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/bits"
	"strconv"
	"unsafe"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// The functions in this file take text that is known to be a JSON number.

// asString lends text to strconv, which keeps no reference to it.
func asString(text []byte) string { return unsafe.String(unsafe.SliceData(text), len(text)) }

// ParseLong reads an integer.
func ParseLong(text []byte) (int64, bool) {
	if len(text) > 18 {
		n, err := strconv.ParseInt(asString(text), 10, 64)
		return n, err == nil
	}
	sign := int64(1)
	if text[0] == '-' {
		sign = -1
		text = text[1:]
	}
	var n int64
	for _, c := range text {
		n = n*10 + int64(c-'0')
	}
	return sign * n, true
}

// ParseWhole is ParseLong for any number. It takes 10.0 and 1e3, which a long holds exactly, but not -0.0, which it does not.
func ParseWhole(text []byte, kind tape.Kind) (int64, bool) {
	if kind == tape.Integer {
		return ParseLong(text)
	}
	n, exact, ok := ParseScaled(text, 0, 18)
	return n.Int64(), ok && exact && (n.low != 0 || text[0] != '-')
}

// ParseFloat gives the nearest float. It refuses an integer that would be rounded, and a number
// that would become infinite or zero.
func ParseFloat(text []byte, kind tape.Kind, size int) (float64, bool) {
	if kind == tape.Integer && len(text) <= size/4-1 {
		n, _ := ParseLong(text)
		return float64(n), true
	}
	if kind == tape.Real && size == 64 {
		if value, end := ScanDouble(text, 0); end == len(text) {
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

// IsShortest reports whether the text is how its float is printed, so that a float loses nothing of the text.
func IsShortest(text []byte, size int) bool {
	value, err := strconv.ParseFloat(asString(text), size)
	shortest := strconv.FormatFloat(value, 'f', -1, size)
	return err == nil && (shortest == asString(text) || value == math.Trunc(value) && shortest+".0" == asString(text))
}

// splitExponent takes a number apart. It caps the exponent, far beyond what any column holds.
func splitExponent(text []byte) (digits []byte, exponent int, negative bool) {
	digits, negative = bytes.CutPrefix(text, []byte("-"))
	if at := bytes.IndexAny(digits, "eE"); at >= 0 {
		n, _ := strconv.ParseInt(asString(digits[at+1:]), 10, 30)
		digits = digits[:at]
		exponent = int(n)
	}
	return digits, exponent, negative
}

// Int128 is a decimal's unscaled value, in two's complement.
type Int128 struct{ high, low uint64 }

func (n Int128) timesTenPlus(digit uint64) Int128 {
	carry, low := bits.Mul64(n.low, 10)
	low, more := bits.Add64(low, digit, 0)
	return Int128{n.high*10 + carry + more, low}
}

func (n Int128) negated() Int128 {
	low, borrow := bits.Sub64(0, n.low, 0)
	return Int128{-n.high - borrow, low}
}

// powersOfTen has one for each precision of a decimal.
var powersOfTen = func() (powers [39]Int128) {
	powers[0].low = 1
	for i := 1; i < len(powers); i++ {
		powers[i] = powers[i-1].timesTenPlus(0)
	}
	return powers
}()

// FromUnscaled reads big-endian two's complement. It fails for more than 16 bytes, or more digits than precision.
func FromUnscaled(unscaled []byte, precision int) (n Int128, ok bool) {
	if len(unscaled) > 16 || precision >= len(powersOfTen) {
		return n, false
	}
	negative := len(unscaled) > 0 && unscaled[0] >= 0x80
	if negative {
		n = Int128{math.MaxUint64, math.MaxUint64}
	}
	for _, c := range unscaled {
		n = Int128{n.high<<8 | n.low>>56, n.low<<8 | uint64(c)}
	}

	size := n
	if negative {
		size = n.negated()
	}
	limit := powersOfTen[precision]
	return n, size.high < limit.high || size.high == limit.high && size.low < limit.low
}

// Int64 is the number, if it fits.
func (n Int128) Int64() int64 { return int64(n.low) }

// Bytes is the number as a row holds it.
func (n Int128) Bytes() (out [16]byte) {
	binary.BigEndian.PutUint64(out[:], n.high)
	binary.BigEndian.PutUint64(out[8:], n.low)
	return out
}

// ParseScaled returns the number times 10^scale, cut towards zero, and whether nothing was cut. It
// fails if the result has more digits than precision.
func ParseScaled(text []byte, scale, precision int) (n Int128, exact, ok bool) {
	digits, exponent, negative := splitExponent(text)
	point := bytes.IndexByte(digits, '.')
	if point < 0 {
		point = len(digits)
	}

	// wanted counts the digits that are left before the cut, and used the significant digits that were taken.
	wanted := point + exponent + scale
	used := 0
	exact = true
	for _, c := range digits {
		switch {
		case c == '.':
			continue
		case wanted <= 0:
			exact = exact && c == '0'
		case used > 0 || c != '0':
			n = n.timesTenPlus(uint64(c - '0'))
			used++
		}
		wanted--
	}
	if used > 0 && used+max(wanted, 0) > precision {
		return Int128{}, false, false
	}
	for ; used > 0 && wanted > 0; wanted-- {
		n = n.timesTenPlus(0)
	}
	if negative {
		n = n.negated()
	}
	return n, exact, true
}
