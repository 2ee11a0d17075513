package fileinput

import (
	"errors"
	"io"
	"slices"
)

// source is text that can be looked into before it is taken, so that a reader can go back to the
// start of an event that turns out broken. Offsets count from the first byte not taken.
type source struct {
	// notText is the problem of a line that is not valid in the encoding that the file is read in.
	notText func() string

	in    io.Reader
	buf   []byte
	start int
	err   error
	// line and column are those of offset zero, and the column counts from zero.
	line, column int
	afterCR      bool
	// taken and wasted count the bytes taken, and those scanned for an event that was then given up.
	taken, wasted int64
}

// at returns a byte, or false past the end. It may move what rest returned.
func (s *source) at(offset int) (byte, bool) {
	if i := s.start + offset; i < len(s.buf) {
		return s.buf[i], true
	}
	return s.fill(offset)
}

// load reads up to a byte, or to the end of the text, so that rest has it.
func (s *source) load(offset int) { s.at(offset) }

func (s *source) fill(offset int) (byte, bool) {
	const step = 64 << 10
	for s.start+offset >= len(s.buf) {
		if s.err != nil {
			return 0, false
		}
		if s.start > len(s.buf)/2 {
			s.buf = append(s.buf[:0], s.rest()...)
			s.start = 0
		}
		if cap(s.buf)-len(s.buf) < step {
			s.buf = slices.Grow(s.buf, max(step, len(s.buf)))
		}
		var n int
		n, s.err = s.in.Read(s.buf[len(s.buf):cap(s.buf)])
		s.buf = s.buf[:len(s.buf)+n]
	}
	return s.buf[s.start+offset], true
}

func (s *source) rest() []byte { return s.buf[s.start:] }

// take returns the next n bytes, valid until more is read.
func (s *source) take(n int) []byte {
	text := s.rest()[:n]
	for _, c := range text {
		s.column++
		if isLineEnd(c) {
			s.column = 0
			if c == '\r' || !s.afterCR {
				s.line++
			}
		}
		s.afterCR = c == '\r'
	}
	s.start += n
	s.taken += int64(n)
	return text
}

// takeLine appends a line with its end to text, which stops growing once it is past maxEvent.
func (s *source) takeLine(text []byte) []byte {
	for ended := false; !ended; {
		if _, ok := s.at(0); !ok {
			break
		}
		n := slices.IndexFunc(s.rest(), isLineEnd) + 1
		ended = n > 0
		if !ended {
			n = len(s.rest())
		} else if s.rest()[n-1] == '\r' {
			if c, _ := s.at(n); c == '\n' {
				n++
			}
		}
		part := s.take(n)
		if len(text) <= maxEvent {
			text = append(text, part...)
		}
	}
	return text
}

// skipSpace returns the offset of the next byte that is not white space, within reason.
func (s *source) skipSpace(offset int) int {
	for end := offset + lookAhead; offset < end; offset++ {
		if c, _ := s.at(offset); !isBlank(c) && !isLineEnd(c) {
			break
		}
	}
	return offset
}

// skipBlanks is skipSpace within one line.
func (s *source) skipBlanks(offset int) int {
	for end := offset + lookAhead; offset < end; offset++ {
		if c, _ := s.at(offset); !isBlank(c) {
			break
		}
	}
	return offset
}

// maySpanLines turns false in a file where line after line opens what never closes. Following
// each of them to the end would take quadratic time.
func (s *source) maySpanLines() bool { return s.wasted <= maxEvent+4*s.taken }

// failure is the error that ended the text early, once offset is past all that was read.
func (s *source) failure(offset int) error {
	if offset < len(s.rest()) || s.err == nil || errors.Is(s.err, io.EOF) {
		return nil
	}
	return cannotRead(s.line, s.err)
}

func isLineEnd(c byte) bool { return c == '\n' || c == '\r' }

func isBlank(c byte) bool { return c == ' ' || c == '\t' }
