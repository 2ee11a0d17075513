package decode

import "encoding/binary"

// padding is how many zeros follow the text that express reads, so that it can load whole words anywhere.
const padding = 32

// literal is a text to look for. Most are short enough to be compared as two words.
type literal struct {
	words, masks [2]uint64
	text         []byte
}

// nowhere starts no text.
var nowhere = literal{words: [2]uint64{1}}

func (l *literal) set(text []byte) {
	*l = literal{text: append(l.text[:0], text...)}
	for i, c := range text[:min(len(text), 16)] {
		l.words[i/8] |= uint64(c) << (i % 8 * 8)
		l.masks[i/8] |= 0xff << (i % 8 * 8)
	}
}

// headAt reports whether the literal's first 16 bytes are at text[at].
func (l *literal) headAt(text []byte, at int) bool {
	head := text[at : at+16]
	return binary.LittleEndian.Uint64(head)&l.masks[0] == l.words[0] && binary.LittleEndian.Uint64(head[8:])&l.masks[1] == l.words[1]
}

func (l *literal) at(text []byte, at int) bool {
	return l.headAt(text, at) && (len(l.text) <= 16 || hasPrefix(text[at:], asString(l.text)))
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
