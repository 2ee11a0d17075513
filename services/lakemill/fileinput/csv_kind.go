package fileinput

import (
	"bytes"
	"math"
	"regexp"
	"strconv"
	"time"
)

// kind is what a CSV cell, or a whole column, holds.
type kind uint8

const (
	empty kind = iota
	textual
	boolean
	date
	timestamp
	timestampTz
	// whole fits both a long and a double, long only a long, and huge only a decimal.
	whole
	long
	huge
	fractional
)

func (k kind) isNumber() bool { return k >= whole }

// with is the kind that holds the values of both without changing any.
func (k kind) with(other kind) kind {
	low := min(k, other)
	high := max(k, other)
	if low == empty || low == high || low == whole || low == long && high == huge {
		return high
	}
	return textual
}

// nonFinite maps the ways in which common programs write NaN and the infinities to those that the writer reads.
var nonFinite = map[string]string{
	"NaN": "NaN", "nan": "NaN", "Infinity": "Infinity", "Inf": "Infinity", "inf": "Infinity",
	"-Infinity": "-Infinity", "-Inf": "-Infinity", "-inf": "-Infinity",
}

var isoTime = regexp.MustCompile(`\A\d{4}-\d\d-\d\d([Tt ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d+)?)?` +
	`([Zz]|[+-]\d\d(?::?\d\d)?)?)?\z`)

// kindOf is the kind of a cell that has no spaces around it, under a decimal mark.
func kindOf(cell []byte, mark byte) kind {
	var scratch [40]byte
	if _, k := appendNumber(scratch[:0], cell, mark); k != textual {
		return k
	}
	if isBoolean(cell) {
		return boolean
	}
	parts := isoTime.FindSubmatch(cell)
	if parts == nil {
		return textual
	}
	switch _, err := time.Parse(time.DateOnly, string(cell[:len(time.DateOnly)])); {
	case err != nil:
		return textual
	case parts[2] != nil:
		return timestampTz
	case parts[1] != nil:
		return timestamp
	}
	return date
}

func isBoolean(cell []byte) bool {
	switch string(cell) {
	case "true", "True", "TRUE", "false", "False", "FALSE":
		return true
	}
	return false
}

// appendNumber appends a cell as a JSON number, unless the kind is empty or textual. Text includes
// what would lose something as a number: 01234, +4930123, 12E3, and more digits than a double has.
func appendNumber(out, cell []byte, mark byte) ([]byte, kind) {
	if len(cell) == 0 {
		return out, empty
	}
	number := out
	if n := prefixLength(cell, "-", "\u2212"); n > 0 {
		number = append(number, '-')
		cell = cell[n:]
	}

	start := len(number)
	separator := '.' + ',' - mark // whichever of the two is not the mark
	number, cell = appendWhole(number, cell, separator)
	digits := len(number) - start
	if digits > 1 && number[start] == '0' || digits > 38 {
		return out, textual
	}
	if digits > 0 && len(cell) == 0 {
		return number, wholeKind(number[len(out):])
	}

	// With no fraction, only an exponent that has a sign makes a number.
	if len(cell) > 1 && cell[0] == mark && countDigits(cell[1:]) > 0 {
		if digits == 0 {
			number = append(number, '0')
		}
		end := 1 + countDigits(cell[1:])
		number = append(number, '.')
		number = append(number, cell[1:end]...)
		cell = cell[end:]
	} else if digits == 0 || len(cell) < 2 || cell[1] != '+' && cell[1] != '-' {
		return out, textual
	}

	significant := bytes.Trim(number[start:], "0.")
	if len(cell) > 0 && !isExponent(cell) || len(significant)-bytes.Count(significant, []byte(".")) > 17 {
		return out, textual
	}
	number = append(number, cell...)
	if value, err := strconv.ParseFloat(string(number[start:]), 64); err != nil || value == 0 && len(significant) > 0 {
		return out, textual
	}
	return number, fractional
}

// appendWhole appends the leading digits, which may come in groups of three.
func appendWhole(out, cell []byte, separator byte) (number, rest []byte) {
	n := countDigits(cell)
	number = append(out, cell[:n]...)
	rest = cell[n:]
	if n == 0 || n > 3 || cell[0] == '0' {
		return number, rest
	}
	groups := 1
	for ; len(rest) > 0; groups++ {
		// A plain space is left out, since it groups telephone numbers too.
		n := prefixLength(rest, "\u00a0", "\u202f")
		if rest[0] == separator {
			n = 1
		}
		if n == 0 || countDigits(rest[n:]) != 3 {
			break
		}
		number = append(number, rest[n:n+3]...)
		rest = rest[n+3:]
	}
	if separator == '.' && groups == 4 && len(rest) == 0 && cell[n] == '.' { // an IP address
		return out, cell
	}
	return number, rest
}

func wholeKind(number []byte) kind {
	const exactInDouble = 1 << 53
	switch n, err := strconv.ParseInt(string(number), 10, 64); {
	case err != nil:
		return huge
	case math.Abs(float64(n)) >= exactInDouble:
		return long
	}
	return whole
}

func isExponent(text []byte) bool {
	if len(text) < 2 || text[0] != 'e' && text[0] != 'E' {
		return false
	}
	text = text[1:]
	if text[0] == '+' || text[0] == '-' {
		text = text[1:]
	}
	return len(text) > 0 && countDigits(text) == len(text)
}

// prefixLength is that of the first of the prefixes that the text starts with, or 0.
func prefixLength(text []byte, prefixes ...string) int {
	for _, prefix := range prefixes {
		if len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix {
			return len(prefix)
		}
	}
	return 0
}

func countDigits(text []byte) (n int) {
	for n < len(text) && text[n]-'0' <= 9 {
		n++
	}
	return n
}
