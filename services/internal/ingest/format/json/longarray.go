package json

import (
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// mostArrayTokens is the most that an array of events may have to be put on the tape whole.
const mostArrayTokens = 1 << 18

// readLongArray gives the sink the elements of the array at body[start] one at a time. The array must be sound JSON,
// with at least one element.
func (r *reader) readLongArray(body []byte, start int, sink format.Sink) error {
	// at is the bracket or the comma before an element.
	for at := start; ; {
		at = r.tryFastPathOnElements(body, at, sink)
		if sink.Spare() < 0 {
			return format.ErrNoRoom
		}
		if body[at] == ']' {
			return nil
		}
		end, err := r.readElement(body, tape.SkipSpace(body, at+1), sink)
		if err != nil {
			return err
		}
		at = tape.SkipSpace(body, end)
	}
}

// readElement takes the element at body[at] through the tape, and returns the offset after it.
func (r *reader) readElement(body []byte, at int, sink format.Sink) (int, error) {
	r.tape.MaxTokens = format.MaxTokens(sink)
	end, err := r.tape.Parse(body, at)
	if err != nil {
		return end, format.ErrNoRoom // sound JSON can only be too large
	}
	element := r.tape.Value(0)
	if element.Kind() == tape.Array {
		// The sink would take the elements of a bare array for events.
		element = r.tape.AppendArray([]tape.Value{element})
	}
	return end, sink.Event(element, nil)
}
