// Package value is the format of a body that holds one bare number, word or JSON value, as a sensor sends it.
package value

import (
	"bytes"
	"errors"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

const (
	// column is the event's only key.
	column = "value"

	byteOrderMark = "\xef\xbb\xbf"
	whiteSpace    = " \t\r\n"
)

var (
	errNotText = errors.New("the value is not UTF-8 text; lakemill.source.format=bytes takes any body")
	errSeveral = errors.New("the body has further lines after its value; send each value as a message of its own")
)

type reader struct{ tape tape.Tape }

// New returns a reader for one table.
func New() format.Reader { return new(reader) }

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	text := bytes.TrimPrefix(m.Body, []byte(byteOrderMark))
	text = bytes.Trim(text, whiteSpace)
	if len(text) == 0 {
		sink.Empty()
		return nil
	}

	defer r.tape.Shrink()
	r.tape.MaxTokens = format.MaxTokens(sink)
	value, err := r.parse(text)
	if errors.Is(err, tape.ErrFull) {
		return format.ErrNoRoom
	}
	if err != nil {
		sink.Reject(err.Error(), m.Body)
		return nil
	}

	event := r.tape.AppendObject([]tape.Member{{Key: r.tape.AppendString(column), Value: value}})
	if r.tape.IsFull() {
		return format.ErrNoRoom
	}
	return sink.Event(event, m.Body)
}

// parse puts a body on the tape, as JSON if it is that, and otherwise as text. Any error but tape.ErrFull is the reason
// to reject the body.
func (r *reader) parse(text []byte) (tape.Value, error) {
	end, err := r.tape.Parse(text, 0)
	if err == nil && end < len(text) {
		next := tape.SkipSpace(text, end)
		if bytes.ContainsRune(text[end:next], '\n') {
			return tape.Value{}, errSeveral
		}
		err = &tape.SyntaxError{Offset: next, Problem: "more text after the value"}
	}
	switch {
	case err == nil || errors.Is(err, tape.ErrFull):
		return r.tape.Value(0), err
	case text[0] == '{' || text[0] == '[':
		// Taken as text, a broken object would carry its fields past the table's masks.
		return tape.Value{}, errors.New("the value begins as JSON, and is not: " + err.Error())
	case !utf8.Valid(text):
		return tape.Value{}, errNotText
	}
	r.tape.Reset()
	return r.tape.AppendText(text), nil
}
