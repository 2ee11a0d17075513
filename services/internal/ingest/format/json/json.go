// Package json is the format of a body that holds one JSON object, an array of objects, or JSON Lines.
//
// It has two ways. The plain one, in this file, parses an event onto a tape for the row builder. The fast path, in
// the other files, makes a row straight from the text of an event that fits the columns as they are.
package json

import (
	"bytes"
	"errors"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

const (
	byteOrderMark = "\xef\xbb\xbf"
	whiteSpace    = " \t\r\n"
)

type reader struct {
	tape tape.Tape

	// fast has the message in hand, once the fast path has been tried on it.
	fast *fastPath
	// plans has one plan for each core that has worked.
	plans []*plan
	// failures counts the events in a row that the fast path gave up on, and passes those that it will not try.
	failures, passes int
}

// New returns a reader for one table.
func New() format.Reader { return new(reader) }

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	body := m.Body
	first := 0
	if hasPrefix(body, byteOrderMark) {
		first = len(byteOrderMark)
	}
	first = tape.SkipSpace(body, first)
	if first == len(body) {
		sink.Empty()
		return nil
	}

	defer r.endMessage()
	// part is what a reject keeps. If the text is all that the body holds, that is the body with its white space.
	part := func(start, end int) []byte {
		if start == first && tape.SkipSpace(body, end) == len(body) {
			return body
		}
		return body[start:end]
	}
	for start := first; start < len(body); {
		start = r.tryFastPath(body, start, sink)
		if start == len(body) {
			break
		}
		if sink.Spare() < 0 {
			return format.ErrNoRoom
		}

		end, err := r.parse(body, start, format.MaxTokens(sink))
		switch {
		case err == nil:
			err = sink.Event(r.tape.Value(0), part(start, end))
		case errors.Is(err, tape.ErrFull) && body[start] == '[':
			err = r.readLongArray(body, start, sink)
		case errors.Is(err, tape.ErrFull):
			err = format.ErrNoRoom
		default:
			parsed := end
			end = brokenEnd(body, start)
			// What was parsed beyond the broken text will be parsed again.
			sink.Spend(int64(max(parsed-end, 0)))
			sink.Reject(notJSON(err, start, end), part(start, end))
			err = nil
		}
		if err != nil {
			return err
		}
		start = tape.SkipSpace(body, end)
	}
	return nil
}

func (r *reader) endMessage() {
	r.tape.Shrink()
	if r.fast != nil {
		r.fast.release()
		r.fast = nil
	}
}

// parse puts the value at body[start] on the tape, and returns the offset after it. It returns tape.ErrFull for
// a sound value that has too many tokens.
func (r *reader) parse(body []byte, start, maxTokens int) (int, error) {
	r.tape.MaxTokens = maxTokens
	if body[start] == '[' {
		r.tape.MaxTokens = min(maxTokens, mostArrayTokens)
	}
	end, err := r.tape.Parse(body, start)
	r.tape.MaxTokens = maxTokens
	if err != nil && !errors.Is(err, tape.ErrFull) {
		return end, err
	}
	if next := tape.SkipSpace(body, end); !mayFollow(body, end, next) {
		return end, &tape.SyntaxError{Offset: next, Problem: "more text after the value"}
	}
	return end, err
}

// mayFollow reports whether what is at next may come after a value that ends at end.
func mayFollow(body []byte, end, next int) bool {
	return next == len(body) || body[next] == '{' || bytes.ContainsAny(body[end:next], "\r\n")
}

// notJSON is the reason to reject the text from start to end. Its offset counts from start.
func notJSON(err error, start, end int) string {
	if syntax, ok := errors.AsType[*tape.SyntaxError](err); ok {
		if syntax.Offset >= end {
			return "not JSON: the text ends early"
		}
		syntax.Offset -= start
	}
	return "not JSON: " + err.Error()
}

// brokenEnd finds the end of the broken event at start: its line, and the lines after it that look
// like the inside of a pretty-printed value. An object in there must not pass for an event.
func brokenEnd(body []byte, start int) int {
	inArray := body[start] == '['
	// textEnd is the offset after the last byte so far that is not white space.
	textEnd := start
	for end := start; ; {
		length := bytes.IndexByte(body[end:], '\n')
		if length < 0 {
			return len(body)
		}
		if text := bytes.TrimRight(body[end:end+length], whiteSpace); len(text) > 0 {
			textEnd = end + len(text)
		}
		end += length + 1
		if end == len(body) || !inArray && !bytes.ContainsAny(body[end:end+1], whiteSpace+`"}],`) {
			return textEnd
		}
		inArray = inArray && body[textEnd-1] != ']'
	}
}
