package fileinput

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// jsonReader splits JSON Lines, arrays and pretty-printed objects into events. It follows strings
// and brackets, and where those fail it falls back on indentation to find the next event.
type jsonReader struct {
	*source
	// stack has the closing brackets that are due.
	stack   []byte
	inArray bool
	// seen says that there was a good event, oneLine that it took one line, and margin where it began.
	seen, oneLine bool
	margin        int
}

func readJSON(text *source, each func(Event) error) error {
	r := &jsonReader{source: text}
	for lastBroken := false; ; {
		r.take(r.skipSpace(0))
		c, ok := r.at(0)
		switch {
		case !ok && r.failure(0) == nil && r.inArray && !lastBroken:
			return fmt.Errorf("the file ends at line %d before its array does, so it may be cut off", r.line)
		case !ok:
			return r.failure(0)
		case r.skipSeparator(c):
			continue
		}
		event, err := r.next()
		if err != nil {
			return err
		}
		if err := each(event); err != nil {
			return err
		}
		lastBroken = event.Problem != ""
	}
}

// skipSeparator takes what lies between events.
func (r *jsonReader) skipSeparator(c byte) bool {
	const recordSeparator, endOfFile = 0x1e, 0x1a
	switch {
	case c == '[' && !r.inArray && r.opensArray():
		r.inArray = true
	case c == ']' && r.inArray:
		r.inArray = false
	case c == byteOrderMark[0]: // of a file that was appended
		r.load(len(byteOrderMark) - 1)
		if !bytes.HasPrefix(r.rest(), []byte(byteOrderMark)) {
			return false
		}
		r.start += len(byteOrderMark)
		return true
	case c == ',' && (r.inArray || r.column > 0), c == recordSeparator, c == endOfFile, isBlank(c), isLineEnd(c):
	default:
		return false
	}
	r.take(1)
	return true
}

// opensArray tells an array of events from a broken line such as "[INFO] started".
func (r *jsonReader) opensArray() bool {
	c, _ := r.at(r.skipSpace(1))
	return c == '{' || c == ']' || !r.seen && strings.IndexByte(`"[-0123456789ntf`, c) >= 0
}

// next takes the event at offset zero, sound or broken.
func (r *jsonReader) next() (Event, error) {
	line := r.line
	column := r.column
	end, depth, closed := r.scan()
	if err := r.failure(end); err != nil && !closed {
		return Event{}, err
	}
	oneLine := !bytes.ContainsAny(r.rest()[:end], "\r\n")
	closed = closed && r.endsCleanly(end)
	// Brackets that balance over several lines may belong to different events.
	invalid := closed && !oneLine && depth <= maxDepth && !json.Valid(r.rest()[:end])
	if !closed || invalid && !r.inArray {
		r.wasted += int64(end)
		text := r.takeBroken()
		if len(text) > maxEvent {
			return broken(text, line, tooLarge), nil
		}
		return brokenLines(text, line, syntaxProblem(text, depth)), nil
	}

	text := r.take(end)
	switch {
	case depth > maxDepth:
		return broken(text, line, tooDeep), nil
	case invalid:
		return broken(text, line, syntaxProblem(text, depth)), nil
	case text[0] != '{':
		return broken(text, line, "not a JSON object"), nil
	case !utf8.Valid(text):
		return broken(text, line, r.notText()), nil
	}
	r.seen = true
	r.oneLine = oneLine
	r.margin = column
	return Event{JSON: text, Line: line}, nil
}

func syntaxProblem(text []byte, depth int) string {
	if depth > maxDepth {
		return tooDeep
	}
	return WhyNotJSON(text)
}

// WhyNotJSON says why a text is no event.
func WhyNotJSON(text []byte) string {
	// Only the first mistake is wanted, so the tokens need no room.
	parser := tape.Tape{MaxTokens: 1}
	end, err := parser.Parse(text, 0)
	switch {
	case err != nil && !errors.Is(err, tape.ErrFull):
		return "not JSON: " + err.Error()
	case tape.SkipSpace(text, end) < len(text):
		return fmt.Sprintf("not JSON: more text after the value at byte %d", end)
	}
	return "not a JSON object"
}

// scan finds where the value at offset zero closes, or where it cannot go on.
func (r *jsonReader) scan() (end, depth int, closed bool) {
	r.stack = r.stack[:0]
	var last byte
	for ; end < maxEvent; end++ {
		c, ok := r.at(end)
		switch open := len(r.stack); {
		case !ok:
			return end, depth, false
		case open == 0 && c != '{' && c != '[' && !r.inArray:
			return end, depth, false
		case open == 0 && end > 0 && (c == ',' || c == ']' || isLineEnd(c)):
			return end, depth, true
		case isLineEnd(c) && !r.maySpanLines():
			return end, depth, false
		case c <= ' ':
			continue
		case c == '"':
			end, ok = r.scanString(end + 1)
			if !ok {
				return end, depth, false
			}
		case c == '{' || c == '[':
			if end > 0 && (open == 0 || last != ':' && last != '[' && (last != ',' || r.stack[open-1] != ']')) {
				return end, depth, false
			}
			r.stack = append(r.stack, c+2) // in ASCII, each closer is its opener plus two
			depth = max(depth, open+1)
		case c == '}' || c == ']':
			if open == 0 || r.stack[open-1] != c {
				return end, depth, false
			}
			r.stack = r.stack[:open-1]
			if open == 1 {
				return end + 1, depth, true
			}
		}
		last = c
	}
	return end, depth, false
}

func (r *jsonReader) scanString(offset int) (end int, closed bool) {
	for escaped := false; offset < maxEvent; offset++ {
		c, ok := r.at(offset)
		if !ok || isLineEnd(c) || c == '"' && !escaped {
			return offset, c == '"'
		}
		escaped = c == '\\' && !escaped
	}
	return offset, false
}

// endsCleanly reports whether what follows a value can be the next event. If it cannot, the value
// was closed early by a stray bracket, and is only a part of its event.
func (r *jsonReader) endsCleanly(end int) bool {
	end = r.skipBlanks(end)
	c, ok := r.at(end)
	if c != ',' {
		return !ok || isLineEnd(c) || c == '{' || c == '[' || c == ']' && r.inArray
	}
	// After a comma, a string with a colon is a key of the same event.
	next := r.skipSpace(end + 1)
	c, _ = r.at(next)
	if c != '"' {
		return true
	}
	next, _ = r.scanString(next + 1)
	c, _ = r.at(r.skipBlanks(next + 1))
	return c != ':'
}

// takeBroken takes the rest of the line, and the following lines that belong to the same event.
func (r *jsonReader) takeBroken() []byte {
	if c, _ := r.at(0); !r.seen || c == '{' && r.inArray {
		r.margin = r.column
	}
	text := r.takeLine(nil)
	bare := string(bytes.TrimSpace(text)) == "{"
	if r.oneLine && !bare {
		return text
	}
	// Without indentation, only the line before tells an inner object from the next event.
	flat := bare && r.skipBlanks(0) <= r.margin
	for previous := text; ; {
		indent := r.skipBlanks(0)
		c, ok := r.at(indent)
		previous = bytes.TrimSpace(previous)
		switch {
		case !ok:
			return text
		case indent > r.margin || isLineEnd(c):
		case flat:
			if c == '{' && string(previous) == "}" {
				return text
			}
		case c == ']' && r.inArray, strings.IndexByte(`"}],`, c) < 0:
			return text
		}
		previous = r.takeLine(nil)
		if len(text) <= maxEvent {
			text = append(text, previous...)
		}
	}
}
