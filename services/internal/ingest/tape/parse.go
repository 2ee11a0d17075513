package tape

import (
	"bytes"
	"fmt"
	"unicode/utf8"
)

// SyntaxError says where the text stops being JSON.
type SyntaxError struct {
	Offset  int
	Problem string
}

func (e *SyntaxError) Error() string { return fmt.Sprintf("%s at byte %d", e.Problem, e.Offset) }

// Parse empties the tape, indexes the JSON value that starts at text[at] as token 0, and returns the offset after it.
// It accepts exactly RFC 8259 in valid UTF-8, and copies and converts nothing. With ErrFull the offset is right too.
func (t *Tape) Parse(text []byte, at int) (int, error) {
	t.Reset()
	t.text = text
	end := t.value(SkipSpace(text, at), 0)
	if end >= 0 && t.full {
		return end, ErrFull
	}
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
		case t.openContainers() >= MaxDepth:
			problem = fmt.Sprintf("nesting deeper than the limit of %d levels", MaxDepth)
		default:
			problem = unexpected(text[at:offset], text[offset:], r)
		}
	}
	return offset, &SyntaxError{offset, problem}
}

// unexpected names the character at which the rest of a text stops being JSON, or the usual mistake that it is a part of.
func unexpected(before, rest []byte, r rune) string {
	switch {
	case bytes.HasPrefix(rest, []byte("NaN")), bytes.HasPrefix(rest, []byte("Infinity")):
		return "NaN or Infinity without quotes (JSON has no such numbers; write null, or put quotes around it)"
	case (r == '}' || r == ']') && bytes.HasSuffix(bytes.TrimSpace(before), []byte(",")):
		return fmt.Sprintf("a trailing comma (remove it) before the %q", r)
	}
	return fmt.Sprintf("unexpected %q", r)
}

// openContainers counts the containers that were open when parsing stopped.
func (t *Tape) openContainers() (open int) {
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

func (t *Tape) addSpan(start, end int, kind Kind) {
	t.Tokens = append(t.Tokens, Token{uint32(start), uint32(end), uint32(len(t.Tokens) + 1), label{Kind: kind}})
}

// value indexes the value at text[i]. Like the scanners, it returns the offset after what it read, or the
// complement of the offset at which the text is wrong.
func (t *Tape) value(i, depth int) int {
	text := t.text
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
		end = ScanWord(text, i, "true")
		kind = True
	case 'f':
		end = ScanWord(text, i, "false")
		kind = False
	case 'n':
		end = ScanWord(text, i, "null")
		kind = Null
	default:
		end, kind = ScanNumber(text, i)
	}
	if end >= 0 {
		t.addSpan(i, end, kind)
	}
	return end
}

func (t *Tape) container(i, depth int, kind Kind, closer byte) int {
	if depth >= MaxDepth {
		return ^i
	}
	text := t.text
	self := len(t.Tokens)
	t.Tokens = append(t.Tokens, Token{Start: uint32(i), label: label{Kind: kind}})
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
			t.addSpan(i, end, keyKind)
			i = SkipSpace(text, end)
			if i >= len(text) || text[i] != ':' {
				return ^i
			}
			i = SkipSpace(text, i+1)
		}
		i = t.value(i, depth+1)
		if i < 0 {
			return i
		}
		if t.exceeds(len(t.Tokens)) {
			// The rest is parsed only to find its end, or what is wrong with it.
			t.Tokens = t.Tokens[:self+1]
			t.full = true
		}
		i = SkipSpace(text, i)
		switch {
		case i < len(text) && text[i] == ',':
			i = SkipSpace(text, i+1)
		case i < len(text) && text[i] == closer:
			more = false
		default:
			return ^i
		}
	}
	t.Tokens[self].End = uint32(i + 1)
	t.Tokens[self].Next = uint32(len(t.Tokens))
	return i + 1
}
