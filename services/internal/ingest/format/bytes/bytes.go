// Package bytes is the format that takes any body as it is, so that any stream can be archived.
package bytes

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// column is the event's only key.
const column = "value"

// types makes the column binary. It is never changed.
var types = &format.Types{
	Pins:   map[string]schema.Pin{column: {Type: schema.Type{Kind: schema.Binary}}},
	Header: `{"` + column + `":"binary"}`,
}

type reader struct{ tape tape.Tape }

// New returns a reader for one table.
func New() format.Reader { return new(reader) }

func (r *reader) Verbatim() {}

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	if int64(len(m.Body)) > sink.Spare() {
		return format.ErrNoRoom
	}
	defer r.tape.Shrink()
	event := r.tape.Open(tape.Object)
	r.tape.AppendString(column)
	r.tape.AppendBytes(m.Body)
	r.tape.Close(event)

	sink.Declare(types)
	return sink.Event(event, m.Body)
}
