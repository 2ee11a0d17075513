// Package decode turns a table's messages into rows and rejects. It joins four stages, each in a package of its own:
//
//	format ─▶ envelope ─▶ transform ─▶ rowbuild
//
// A format splits a body into events, an envelope says what each does, transforms change its row, and the row
// builder fits that to the table's columns. Between them an event is typed values on a tape.
// registry.go lists the formats and envelopes, and docs/input.md has the rules.
package decode

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// ErrNoRoom means that a message needs more than its Room. It has left no trace, and may be decoded again.
var ErrNoRoom = format.ErrNoRoom

// Options are the settings of a table that bear on decoding.
type Options struct {
	// Format is one of Formats, and Envelope one of Envelopes. Empty means JSON, and Plain.
	Format, Envelope string
	// Reading is what the format needs.
	Reading format.Options
	// Routes give rows the tokens of the subject that the table's name does not use.
	Routes []subject.Route
	// SourceColumns gives rows the column _nats.
	SourceColumns bool
	// Rows are the options of the row builder.
	Rows rowbuild.Options
}

// Message is one message of a stream, or a stored reject that is replayed.
type Message struct {
	Stream   string
	Subject  string
	Sequence uint64
	// Time is when the stream stored the message.
	Time   time.Time
	Header nats.Header
	Body   []byte

	// Refuse, if set, is the reason for which every event of the message is rejected.
	Refuse string
	// Room is the most that the message may add to Decoder.Weight, or 0 for no limit.
	Room int64
	// Predecoded is what DecodeParallel made of the body. It may be left zero.
	Predecoded Predecoded
}

// Batch is what the messages between two calls of Seal became.
type Batch struct {
	Rows    rowbuild.Batch
	Rejects []rejects.Reject
	// RejectBytes is the memory that Rejects take until they are stored.
	RejectBytes int64
}

// Decoder decodes the messages of one table, in order. It is not safe for concurrent use.
type Decoder struct {
	source source
	// reader is that of the source format. markedReaders has a place for each of markedFormats, filled on first use.
	reader        format.Reader
	markedReaders []format.Reader
	// headerTypes are those of the last header Lakemill-Types, which most messages repeat.
	headerTypes *format.Types
	sink        sink
}

// New starts from a table's schema and the highest field id that the table has used.
func New(columns *schema.Field, lastID int, options Options) (*Decoder, error) {
	source, err := openSource(options)
	if err != nil {
		return nil, err
	}
	rows, err := rowbuild.New(columns, lastID, options.Rows)
	if err != nil {
		return nil, err
	}
	table := envelope.Table{Key: options.Rows.Key, Ordering: options.Rows.Ordering, Scope: options.Rows.Scope, HasColumn: rows.HasColumn}

	d := &Decoder{source: source, headerTypes: noTypes}
	d.sink = sink{
		envelope:   source.newEnvelope(table),
		transforms: transform.New(transform.Options{Routes: options.Routes, SourceColumns: options.SourceColumns}),
		rows:       rows,
		current:    current{types: noTypes},
	}
	d.renewReaders()
	return d, nil
}

// renewReaders drops what the formats have learned and buffered. They learn it again in a few events, and a quiet
// table then holds none of it.
func (d *Decoder) renewReaders() {
	d.reader = d.source.newReader()
	d.markedReaders = make([]format.Reader, len(markedFormats))
}

// Decode adds a message's rows and rejects to the open batch. After any error but ErrNoRoom the batch must not be
// committed, and the decoder is of no more use.
func (d *Decoder) Decode(m *Message) error {
	if isDeleteMarker(m) {
		return nil
	}
	if err := d.readWithinRoom(m); err != nil {
		return err
	}
	d.sink.rows.Keep()
	return nil
}

// Refusal returns the reason for which Decode would make one reject of a message and nothing else, or "" if it would not.
// It leaves the open batch as it is. Its errors are those of Decode.
func (d *Decoder) Refusal(m *Message) (reason string, err error) {
	s := &d.sink
	eventsBefore := s.rows.Events()
	if err := d.readWithinRoom(m); err != nil {
		return "", err
	}
	if made := s.rejects[s.rejectsBefore:]; len(made) == 1 && s.rows.Events() == eventsBefore {
		reason = made[0].Reason
	}
	s.discard()
	return reason, nil
}

// Reject adds a message to the open batch as one reject, whatever its Room.
func (d *Decoder) Reject(m *Message, reason string) {
	s := &d.sink
	s.begin(m)
	s.rows.Allow(0)
	s.rejectMessage(reason)
	s.end()
	s.rows.Keep()
}

// readWithinRoom reads a message, and takes all of it back if it needs more than its Room.
func (d *Decoder) readWithinRoom(m *Message) error {
	s := &d.sink
	s.begin(m)
	s.rows.Allow(m.Room)
	err := d.read(m)
	s.end()
	switch {
	case err == nil && s.rows.Fits():
		return nil
	case err == nil || errors.Is(err, ErrNoRoom):
		s.discard()
		return ErrNoRoom
	}
	return fmt.Errorf("message %d of %s: %w", m.Sequence, m.Stream, err)
}

// read gives the message that the sink has in hand to the reader of its format.
func (d *Decoder) read(m *Message) error {
	s := &d.sink
	encoded, err := unpack(&s.message, s.Spare())
	switch {
	case errors.Is(err, ErrNoRoom):
		return ErrNoRoom
	case err != nil:
		s.rejectMessage(err.Error())
		return nil
	case encoded:
		s.rows.Borrow(int64(len(s.message.Body)))
	}
	// A marked format describes itself, so the header's types do not apply to it.
	if marked := findMarkedFormat(s.message.Body); marked >= 0 {
		return d.markedReader(marked).Read(&s.message, s)
	}
	if err := d.readHeaderTypes(m.Header); err != nil {
		s.rejectMessage(fmt.Sprintf("the header %s is wrong: %v", events.TypesHeader, err))
		return nil
	}
	s.types = d.headerTypes

	if !encoded && d.takePredecoded(m.Predecoded) {
		return nil
	}
	return d.reader.Read(&s.message, s)
}

func (d *Decoder) markedReader(index int) format.Reader {
	if d.markedReaders[index] == nil {
		d.markedReaders[index] = markedFormats[index].newReader()
	}
	return d.markedReaders[index]
}

func (d *Decoder) readHeaderTypes(header nats.Header) error {
	_, text := message.FindHeader(header, events.TypesHeader)
	if text == d.headerTypes.Header {
		return nil
	}
	types, err := format.ParseTypes(text)
	if err != nil {
		return err
	}
	d.headerTypes = types
	return nil
}

// Size is the memory that the open batch holds, in rows and rejects.
func (d *Decoder) Size() int64 { return int64(d.sink.rows.Size()) + d.sink.rejectBytes }

// Pack compresses the rows of the open batch.
func (d *Decoder) Pack() { d.sink.rows.Pack() }

// Held is Size, less what Pack has saved.
func (d *Decoder) Held() int64 { return int64(d.sink.rows.Held()) + d.sink.rejectBytes }

// Weight is Size with what it will take to encode the open batch, and with the work that went into it.
func (d *Decoder) Weight() int64 { return d.sink.rows.Weight() }

// Events counts those that the open batch has taken in.
func (d *Decoder) Events() int64 { return d.sink.rows.Events() }

// Reserve keeps new columns from taking a name.
func (d *Decoder) Reserve(name string) { d.sink.rows.Reserve(name) }

// Seal hands over the open batch, and begins the next.
func (d *Decoder) Seal() Batch {
	sealed := Batch{Rows: d.sink.rows.Seal(), Rejects: d.sink.rejects, RejectBytes: d.sink.rejectBytes}
	d.sink.rejects = nil
	d.sink.rejectBytes = 0
	d.renewReaders()
	return sealed
}

// EventCounter returns a function that gives the number of rows and rejects that a Decoder with these options makes
// of a message. The function is not safe for concurrent use.
func EventCounter(options Options) (func(*nats.Msg) uint64, error) {
	d, err := New(schema.Empty(), 0, Options{Format: options.Format, Envelope: options.Envelope, Reading: options.Reading})
	if err != nil {
		return nil, err
	}
	d.sink.onlyCounts = true
	return func(m *nats.Msg) uint64 {
		// A decoder that refuses everything splits a message as ever, and makes a reject of each event.
		refused := &Message{Header: m.Header, Body: m.Data, Refuse: "only counted"}
		d.sink.counted = 0
		d.sink.begin(refused)
		if err := d.read(refused); err != nil {
			return 1 // the message is rejected whole
		}
		return d.sink.counted
	}, nil
}
