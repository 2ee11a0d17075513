package json

import (
	"bytes"
	"encoding/binary"
)

// window is a part of the fast path's text, or of its rows. An offset that fits a byte, with some added, is
// always inside it, so the compiler leaves out the checks of bounds.
type window [384]byte

func windowAt(text []byte, at int) *window { return (*window)(text[at : at+len(window{})]) }

func (w *window) word(at int) uint64 { return binary.LittleEndian.Uint64(w[at : at+8]) }

// literalBytes is how much of a literal is compared as words.
const literalBytes = 32

// literal is a text to look for.
type literal struct {
	words, masks [literalBytes / 8]uint64
	text         []byte
}

// nowhere is a literal that no text starts with.
var nowhere = literal{words: [4]uint64{1}}

func (l *literal) set(text []byte) {
	*l = literal{text: append(l.text[:0], text...)}
	for i, c := range text[:min(len(text), literalBytes)] {
		l.words[i/8] |= uint64(c) << (i % 8 * 8)
		l.masks[i/8] |= 0xff << (i % 8 * 8)
	}
}

// headAt compares the literal's first 16 bytes.
func (l *literal) headAt(w *window, at uint8) bool {
	return w.word(int(at))&l.masks[0] == l.words[0] && w.word(int(at)+8)&l.masks[1] == l.words[1]
}

// restStarts compares the 16 bytes after those.
func (l *literal) restStarts(w *window) bool {
	return w.word(16)&l.masks[2] == l.words[2] && w.word(24)&l.masks[3] == l.words[3]
}

// at reports whether the whole literal is at text[at].
func (l *literal) at(text []byte, at int) bool {
	return l.headAt(windowAt(text, at), 0) && (len(l.text) <= 16 || bytes.HasPrefix(text[at:], l.text))
}

func hasPrefix(text []byte, prefix string) bool {
	return len(text) >= len(prefix) && string(text[:len(prefix)]) == prefix
}
