package decode

import "encoding/binary"

// literal is a text to look for. Most keys are short enough to be compared as two words.
type literal struct {
	text         string
	words, masks [2]uint64
}

func newLiteral(text string) literal {
	l := literal{text: text}
	for i := range min(len(text), 16) {
		l.words[i/8] |= uint64(text[i]) << (i % 8 * 8)
		l.masks[i/8] |= 0xff << (i % 8 * 8)
	}
	return l
}

// starts reports whether text begins with the literal.
func (l *literal) starts(text []byte) bool {
	if len(text) < 16 || len(l.text) > 16 {
		return hasPrefix(text, l.text)
	}
	return binary.LittleEndian.Uint64(text)&l.masks[0] == l.words[0] && binary.LittleEndian.Uint64(text[8:])&l.masks[1] == l.words[1]
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
