package fileinput

import (
	"bufio"
	"bytes"
	"io"
	"unicode/utf8"

	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/charmap"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	// replacement is U+FFFD, which x/text puts for what is not a character.
	replacement = "\uFFFD"
)

// charset is an encoding of text.
type charset struct {
	encoding.Encoding
	// mark is its byte-order mark, and replacement its own U+FFFD. Either may be empty.
	mark, replacement string
	// notText is the problem of a line that is not valid in it.
	notText string
}

var (
	utf8Text    = &charset{mark: byteOrderMark, notText: notUTF8}
	utf16LE     = &charset{unicode.UTF16(unicode.LittleEndian, unicode.IgnoreBOM), "\xff\xfe", "\xfd\xff", notUTF16}
	utf16BE     = &charset{unicode.UTF16(unicode.BigEndian, unicode.IgnoreBOM), "\xfe\xff", "\xff\xfd", notUTF16}
	windows1252 = &charset{Encoding: charmap.Windows1252, notText: not1252}
)

// toUTF8 returns a file's text in UTF-8. What is not a character stays invalid, so that its line is rejected.
// notText gives the reason for that.
func toUTF8(in *bufio.Reader, options Options) (text io.Reader, notText func() string) {
	c := findCharset(in, options)
	notText = func() string { return c.notText }
	switch c {
	case nil:
		g := &guesser{in: in, options: options}
		return g, g.notText
	case utf8Text:
		return in, notText
	}
	return transform.NewReader(in, c.newDecoder()), notText
}

// findCharset goes by a byte-order mark, which it takes, then by the flag, and then by a zero in the first two
// bytes. It returns nil if none of them tells.
func findCharset(in *bufio.Reader, options Options) *charset {
	for _, c := range []*charset{utf8Text, utf16LE, utf16BE} {
		if startsWith(in, c.mark) {
			_, _ = in.Discard(len(c.mark)) // they were just peeked
			return c
		}
	}
	given, _ := options.encoding()
	start, _ := in.Peek(2) // an error comes again with the first read
	switch {
	case given != nil || len(start) < 2:
		return given
	case start[0] != 0 && start[1] == 0:
		return utf16LE
	case start[0] == 0 && start[1] != 0:
		return utf16BE
	}
	return nil
}

// strictDecoder is x/text's decoder, with bytes that are never UTF-8 in place of each U+FFFD that it makes up,
// since that would pass for data. A U+FFFD that the text itself has stays.
type strictDecoder struct {
	transform.Transformer
	ownReplacement []byte
}

func (c *charset) newDecoder() transform.Transformer {
	return strictDecoder{c.NewDecoder(), []byte(c.replacement)}
}

func (d strictDecoder) Transform(dst, src []byte, atEOF bool) (written, read int, err error) {
	for err == nil && read < len(src) {
		piece, own := d.firstPiece(src[read:])
		// No character goes on past a U+FFFD, so each piece before the last is complete.
		complete := atEOF || read+len(piece) < len(src)
		var out, in int
		out, in, err = d.Transformer.Transform(dst[written:], piece, complete)
		if text := dst[written : written+out]; !own && bytes.Contains(text, []byte(replacement)) {
			out = copy(text, bytes.ReplaceAll(text, []byte(replacement), []byte{0xff}))
		}
		written += out
		read += in
	}
	return written, read, err
}

// firstPiece returns the U+FFFD of the text's own that src begins with, or else all before the first such.
func (d strictDecoder) firstPiece(src []byte) (piece []byte, own bool) {
	width := len(d.ownReplacement)
	if width == 0 {
		return src, false
	}
	if bytes.HasPrefix(src, d.ownReplacement) {
		return src[:width], true
	}
	for at := width; at < len(src); at += width {
		if bytes.HasPrefix(src[at:], d.ownReplacement) {
			return src[:at], false
		}
	}
	return src, false
}

// guesser reads text that is UTF-8 or Windows-1252. It passes ASCII on, and decides at the first other byte, so
// that the events of a slow pipe do not wait.
type guesser struct {
	in      *bufio.Reader
	options Options
	// opening is the first byte that is not white space, and pastFirstLine says that a line has ended.
	opening       byte
	pastFirstLine bool
	// rest gives the text after the decision.
	rest io.Reader
}

func (g *guesser) Read(p []byte) (int, error) {
	if g.rest != nil {
		return g.rest.Read(p)
	}
	text, err := peekArrived(g.in, 1)
	if err != nil {
		return 0, err
	}
	n := 0
	for n < min(len(p), len(text)) && text[n] < utf8.RuneSelf {
		n++
	}
	if n == 0 {
		g.rest = g.decide()
		return g.rest.Read(p)
	}

	g.pastFirstLine = g.pastFirstLine || bytes.ContainsAny(text[:n], "\r\n")
	if content := bytes.TrimSpace(text[:n]); g.opening == 0 && len(content) > 0 {
		g.opening = content[0]
	}
	return g.in.Read(p[:n])
}

func (g *guesser) notText() string {
	if _, isWindows := g.rest.(*mixedText); isWindows {
		return not1252
	}
	return notUTF8
}

func (g *guesser) decide() io.Reader {
	text, _ := peekArrived(g.in, utf8.UTFMax)
	if line, _, _ := bytes.Cut(text, []byte("\n")); utf8.Valid(line) {
		return g.in
	}

	// good counts the lines that are UTF-8 beyond ASCII, and bad those that are not UTF-8.
	var lines, good, bad int
	text, _ = peekArrived(g.in, lookAhead)
	for line := range bytes.FieldsFuncSeq(text, func(r rune) bool { return r == '\n' || r == '\r' }) {
		lines++
		if !utf8.Valid(line) {
			bad++
		} else if utf8.RuneCount(line) < len(line) {
			good++
		}
	}
	// Spreadsheets save Windows-1252 as a rule, so outside JSON one line is evidence enough.
	spreadsheet := g.opening != '{' && g.opening != '['
	onlyLine := lines == 1 && !g.pastFirstLine
	if bad > 10*good && (bad > 1 || spreadsheet || onlyLine) {
		g.options.notice("not UTF-8, so read as Windows-1252; if that is wrong, pass --encoding or convert the file")
		return &mixedText{in: g.in}
	}
	return g.in
}

// mixedText reads Windows-1252, and leaves alone the lines that are UTF-8, as in a file joined from two.
type mixedText struct {
	in    *bufio.Reader
	ready bytes.Buffer
}

func (m *mixedText) Read(p []byte) (int, error) {
	for need := 1; m.ready.Len() == 0; need++ {
		text, err := peekArrived(m.in, need)
		if len(text) == 0 && err != nil {
			return 0, err
		}
		for line := range bytes.Lines(text) {
			if !utf8.Valid(line) {
				line, _, _ = transform.Bytes(windows1252.newDecoder(), line) // any bytes decode
			}
			m.ready.Write(line)
		}
		_, _ = m.in.Discard(len(text)) // they were just peeked
	}
	return m.ready.Read(p)
}

// peekArrived waits for n bytes or for the end of the text, and returns all that has arrived. Unless the text has
// ended, it holds back a UTF-8 character whose last bytes are still to come.
func peekArrived(in *bufio.Reader, n int) ([]byte, error) {
	_, err := in.Peek(n)
	text, _ := in.Peek(in.Buffered())
	for i := len(text) - 1; err == nil && i >= max(0, len(text)-utf8.UTFMax); i-- {
		if utf8.RuneStart(text[i]) && !utf8.FullRune(text[i:]) {
			return text[:i], nil
		}
	}
	return text, err
}
