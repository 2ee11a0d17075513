package fileinput

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"unicode/utf16"
	"unicode/utf8"

	"golang.org/x/text/encoding/charmap"
)

type encoding uint8

const (
	// undecided holds for as long as the text is ASCII.
	undecided encoding = iota
	utf8Text
	utf16LE
	utf16BE
	windows1252
	// guessed1252 leaves alone the lines that are UTF-8, as in a file joined from two.
	guessed1252
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	// undecodable stands for what is not a character. It is never UTF-8, so its line is rejected,
	// where U+FFFD would pass for data.
	undecodable = 0xff
)

// decoder turns text into UTF-8.
type decoder struct {
	in       *bufio.Reader
	encoding encoding
	options  Options
	// opening is the first byte that is not white space, and started says that a line has ended.
	opening    byte
	started    bool
	buf, ready []byte
	err        error
}

func newDecoder(in *bufio.Reader, options Options) *decoder {
	d := &decoder{in: in, options: options}
	d.encoding, _ = options.encoding()
	for mark, marked := range map[string]encoding{byteOrderMark: utf8Text, "\xff\xfe": utf16LE, "\xfe\xff": utf16BE} {
		if startsWith(in, mark) {
			_, _ = in.Discard(len(mark)) // they were just peeked
			d.encoding = marked
			return d
		}
	}
	switch start := d.peek(2); {
	case d.encoding != undecided || len(start) < 2:
	case start[0] != 0 && start[1] == 0:
		d.encoding = utf16LE
	case start[0] == 0 && start[1] != 0:
		d.encoding = utf16BE
	}
	return d
}

// peek returns what has arrived, which is at least n bytes unless the text ends.
func (d *decoder) peek(n int) []byte {
	if d.err == nil {
		_, d.err = d.in.Peek(n)
	}
	text, _ := d.in.Peek(d.in.Buffered())
	return text
}

func (d *decoder) Read(p []byte) (int, error) {
	for need := 1; len(d.ready) == 0; need++ {
		text := d.peek(need)
		if len(text) == 0 {
			return 0, d.err
		}
		if d.encoding == utf8Text {
			return d.in.Read(p)
		}
		d.buf = d.buf[:0]
		_, _ = d.in.Discard(d.decode(text)) // they were just peeked
		d.ready, d.started = d.buf, d.started || bytes.ContainsAny(d.buf, "\r\n")
		if content := bytes.TrimSpace(d.buf); d.opening == 0 && len(content) > 0 {
			d.opening = content[0]
		}
	}
	n := copy(p, d.ready)
	d.ready = d.ready[n:]
	return n, nil
}

// decode fills buf, and returns how much of text it used: none if it needs more.
func (d *decoder) decode(text []byte) int {
	switch d.encoding {
	case utf16LE:
		return d.fromUTF16(text, binary.LittleEndian)
	case utf16BE:
		return d.fromUTF16(text, binary.BigEndian)
	case undecided:
		ascii := 0
		for ascii < len(text) && text[ascii] < utf8.RuneSelf {
			ascii++
		}
		if d.buf = append(d.buf, text[:ascii]...); ascii == 0 {
			d.decide()
		}
		return ascii
	}
	text = d.wholeRunes(text)
	for line := range bytes.Lines(text) {
		if d.encoding == guessed1252 && utf8.Valid(line) {
			d.buf = append(d.buf, line...)
			continue
		}
		for _, c := range line {
			if r := charmap.Windows1252.DecodeByte(c); r == utf8.RuneError {
				d.buf = append(d.buf, c)
			} else {
				d.buf = utf8.AppendRune(d.buf, r)
			}
		}
	}
	return len(text)
}

// wholeRunes holds back a character whose last bytes have not arrived.
func (d *decoder) wholeRunes(text []byte) []byte {
	for i := len(text) - 1; d.err == nil && i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return text[:i]
		}
	}
	return text
}

// decide settles the encoding at the first byte that is not ASCII.
func (d *decoder) decide() {
	d.encoding = utf8Text
	if line, _, _ := bytes.Cut(d.wholeRunes(d.peek(utf8.UTFMax)), []byte("\n")); utf8.Valid(line) {
		return
	}
	var lines, good, bad int
	for line := range bytes.FieldsFuncSeq(d.wholeRunes(d.peek(lookAhead)), func(r rune) bool { return r == '\n' || r == '\r' }) {
		if lines++; !utf8.Valid(line) {
			bad++
		} else if utf8.RuneCount(line) < len(line) {
			good++
		}
	}
	// Spreadsheets save Windows-1252 as a rule, so outside JSON one line is evidence enough.
	spreadsheet, onlyLine := d.opening != '{' && d.opening != '[', lines == 1 && !d.started
	if bad > 10*good && (bad > 1 || spreadsheet || onlyLine) {
		d.encoding = guessed1252
		d.options.notice("not UTF-8, so read as Windows-1252; if that is wrong, pass --encoding or convert the file")
	}
}

func (d *decoder) fromUTF16(text []byte, order binary.ByteOrder) (used int) {
	for ; used+2 <= len(text); used += 2 {
		r := rune(order.Uint16(text[used:]))
		if utf16.IsSurrogate(r) {
			if used+4 > len(text) {
				break
			}
			if r = utf16.DecodeRune(r, rune(order.Uint16(text[used+2:]))); r == utf8.RuneError {
				d.buf = append(d.buf, undecodable)
				continue
			}
			used += 2
		}
		d.buf = utf8.AppendRune(d.buf, r)
	}
	if used == 0 && d.err != nil {
		d.buf = append(d.buf, undecodable)
		return len(text)
	}
	return used
}
