package transform

import (
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// sourceColumns adds the columns that come from the message and not from its events: the subject's tokens, and _nats.
type sourceColumns struct {
	routes   []subject.Route
	withNATS bool
}

func newSourceColumns(options Options) *sourceColumns {
	if len(options.Routes) == 0 && !options.SourceColumns {
		return nil
	}
	return &sourceColumns{routes: options.Routes, withNATS: options.SourceColumns}
}

func (s *sourceColumns) Apply(m *message.Message, change rowbuild.Change) (tape.Value, error) {
	if !s.withNATS && !s.isRouted(m) {
		return change.Row, nil
	}
	t := change.Row.Tape
	row := t.Open(tape.Object)
	s.AppendFields(m, t)
	for key, value := range change.Row.Pairs() {
		t.AppendCopy(key)
		t.AppendCopy(value)
	}
	return t.Close(row), nil
}

// isRouted reports whether the message came by a route, and not through lakemill's own stream.
func (s *sourceColumns) isRouted(m *message.Message) bool {
	return len(s.routes) > 0 && m.Stream != events.IngestStream
}

func (s *sourceColumns) AppendFields(m *message.Message, t *tape.Tape) {
	if s.isRouted(m) {
		for _, column := range subject.Columns(s.routes, m.Subject) {
			t.AppendString(rowbuild.AddedKey(column.Name))
			t.AppendString(validText(column.Value))
		}
	}
	if s.withNATS {
		t.AppendString(rowbuild.AddedKey("_nats"))
		nats := t.Open(tape.Object)
		t.AppendString("subject")
		t.AppendString(validText(m.Subject))
		t.AppendString("sequence")
		t.AppendLong(int64(m.Sequence))
		t.AppendString("time")
		t.AppendTimestampTz(m.Time)
		t.Close(nats)
	}
}

// validText is for a subject, which may hold any bytes.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
