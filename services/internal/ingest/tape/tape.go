// Package tape checks JSON text and indexes it, without copying or converting anything. It accepts
// exactly RFC 8259 in valid UTF-8, and leaves numbers and strings as spans of the input.
package tape

import (
	"encoding/binary"
	"fmt"
	"math/bits"
	"unicode/utf8"
)

// MaxDepth is the deepest nesting that Parse accepts.
const MaxDepth = 1000

// Kind is the type of a JSON value.
type Kind uint8

// The kinds of value.
const (
	Null Kind = iota
	False
	True
	// Integer is a number with no fraction and no exponent.
	Integer
	// Real is any other number.
	Real
	// String has no escapes, so its content is the text between its quotes.
	String
	// Escaped is a string that needs Unescape.
	Escaped
	Array
	Object
)

// Token is one value, or one key. An array's elements follow it, and so do an object's keys and
// values in turn.
type Token struct {
	// Start and End span the value's text, with its quotes or brackets.
	Start, End uint32
	// Next is the index of the first token after the value and all that it holds.
	Next uint32
	Kind Kind
}

// Tape is the index of one value. It can be used again and again.
type Tape struct {
	Text   []byte
	Tokens []Token
}

// SyntaxError says where the text stops being JSON.
type SyntaxError struct {
	Offset  int
	Problem string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s at byte %d", e.Problem, e.Offset) }

// Raw is the text of token i.
func (t *Tape) Raw(i uint32) []byte { return t.Text[t.Tokens[i].Start:t.Tokens[i].End] }

// Parse indexes the value that starts at text[at], and returns the offset after it.
func (t *Tape) Parse(text []byte, at int) (int, error) {
	t.Text, t.Tokens = text, t.Tokens[:0]
	end := t.value(SkipSpace(text, at), 0)
	if end >= 0 {
		return end, nil
	}
	offset := ^end
	problem := "the text ends early"
	if offset < len(text) {
		r, size := utf8.DecodeRune(text[offset:])
		switch {
		case r == utf8.RuneError && size == 1:
			problem = "invalid UTF-8"
		case t.depthAt() >= MaxDepth:
			problem = fmt.Sprintf("nesting deeper than the limit of %d levels", MaxDepth)
		default:
			problem = fmt.Sprintf("unexpected %q", r)
		}
	}
	return offset, &SyntaxError{offset, problem}
}

// depthAt counts the containers that were open when parsing stopped.
func (t *Tape) depthAt() (open int) {
	for _, token := range t.Tokens {
		if token.End == 0 {
			open++
		}
	}
	return open
}

// SkipSpace returns the offset of the first byte from i on that is not JSON white space.
func SkipSpace(text []byte, i int) int {
	for i < len(text) && text[i] <= ' ' && (text[i] == ' ' || text[i] == '\n' || text[i] == '\t' || text[i] == '\r') {
		i++
	}
	return i
}

// The scanners below return the offset after what they read, or the complement of the offset at
// which it went wrong.

func (t *Tape) value(i, depth int) int {
	text := t.Text
	if i >= len(text) {
		return ^i
	}
	var end int
	var kind Kind
	switch text[i] {
	case '"':
		end, kind = ScanString(text, i+1)
	case '{':
		return t.container(i, depth, Object, '}')
	case '[':
		return t.container(i, depth, Array, ']')
	case 't':
		end, kind = ScanWord(text, i, "true"), True
	case 'f':
		end, kind = ScanWord(text, i, "false"), False
	case 'n':
		end, kind = ScanWord(text, i, "null"), Null
	default:
		end, kind = ScanNumber(text, i)
	}
	if end >= 0 {
		t.Tokens = append(t.Tokens, Token{uint32(i), uint32(end), uint32(len(t.Tokens) + 1), kind})
	}
	return end
}

func (t *Tape) container(i, depth int, kind Kind, closer byte) int {
	if depth >= MaxDepth {
		return ^i
	}
	text, self := t.Text, len(t.Tokens)
	t.Tokens = append(t.Tokens, Token{Start: uint32(i), Kind: kind})
	i = SkipSpace(text, i+1)
	for more := i >= len(text) || text[i] != closer; more; {
		if kind == Object {
			if i >= len(text) || text[i] != '"' {
				return ^i
			}
			end, keyKind := ScanString(text, i+1)
			if end < 0 {
				return end
			}
			t.Tokens = append(t.Tokens, Token{uint32(i), uint32(end), uint32(len(t.Tokens) + 1), keyKind})
			if i = SkipSpace(text, end); i >= len(text) || text[i] != ':' {
				return ^i
			}
			i = SkipSpace(text, i+1)
		}
		if i = t.value(i, depth+1); i < 0 {
			return i
		}
		switch i = SkipSpace(text, i); {
		case i < len(text) && text[i] == ',':
			i = SkipSpace(text, i+1)
		case i < len(text) && text[i] == closer:
			more = false
		default:
			return ^i
		}
	}
	t.Tokens[self].End, t.Tokens[self].Next = uint32(i+1), uint32(len(t.Tokens))
	return i + 1
}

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
	} else if i = scanDigits(text, i); i < 0 {
		return i, Integer
	}
	kind := Integer
	if i < len(text) && text[i] == '.' {
		if i, kind = scanDigits(text, i+1), Real; i < 0 {
			return i, kind
		}
	}
	if i < len(text) && text[i]|0x20 == 'e' {
		if i++; i < len(text) && (text[i] == '+' || text[i] == '-') {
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

// ScanString starts after the opening quote.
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
			if i, kind = scanEscape(text, i+1), Escaped; i < 0 {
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
