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
	headers  []string
}

func newSourceColumns(options Options) *sourceColumns {
	if len(options.Routes) == 0 && !options.SourceColumns && len(options.Headers) == 0 {
		return nil
	}
	return &sourceColumns{routes: options.Routes, withNATS: options.SourceColumns, headers: options.Headers}
}

func (s *sourceColumns) Apply(m *message.Message, change rowbuild.Change) (tape.Value, error) {
	if !s.withNATS && len(s.headers) == 0 && !s.isRouted(m) {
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
		for _, column := range subject.Columns(s.routes, m.Stream, m.Subject) {
			t.AppendString(rowbuild.AddedKey(column.Name))
			t.AppendString(validText(column.Value))
		}
	}
	s.appendNATS(m, t)
}

// appendNATS appends the key _nats and its value, unless that would be empty.
func (s *sourceColumns) appendNATS(m *message.Message, t *tape.Tape) {
	headers := keptHeaders(m.Header, s.headers)
	if !s.withNATS && len(headers) == 0 {
		return
	}
	t.AppendString(rowbuild.AddedKey(NATSColumn))
	nats := t.Open(tape.Object)
	if s.withNATS {
		t.AppendString("subject")
		t.AppendString(validText(m.Subject))
		t.AppendString("sequence")
		t.AppendLong(int64(m.Sequence))
		t.AppendString("time")
		t.AppendTimestampTz(m.Time)
	}
	if len(headers) > 0 {
		t.AppendString("headers")
		entries := t.Open(tape.Object)
		for _, h := range headers {
			t.AppendString(h.name)
			t.AppendString(h.value)
		}
		t.Close(entries)
	}
	t.Close(nats)
}

// validText is for a subject or a header, which may hold any bytes.
func validText(text string) string { return strings.ToValidUTF8(text, "\uFFFD") }
