// Package decode turns a table's messages into rows and rejects. It joins four stages, each in a package of its own:
//
//	format ─▶ envelope ─▶ transform ─▶ rowbuild
//
// A format splits a body into events, an envelope says what each does, transforms filter, route and change it, and the row
// builder fits its row to the table's columns. Between them an event is typed values on a tape.
// registry.go lists the formats and envelopes, and docs/input.md has the rules.
package decode

import (
	"errors"
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// ErrNoRoom means that a message needs more than its Room. It has left no trace, and may be decoded again.
var ErrNoRoom = format.ErrNoRoom

// Options are the settings of a table that bear on decoding.
type Options struct {
	// Table is envelope.Table.Name.
	Table events.Table
	// Format is one of Formats, and Envelope one of Envelopes. Empty means JSON, and Plain.
	Format, Envelope string
	// Framed puts each body inside Confluent's frame, which names its schema in Reading's registry.
	Framed bool
	// Bucket is set for a table that mirrors a KV bucket. That takes the place of Envelope.
	Bucket string
	// Placeholder is envelope.Table.Placeholder.
	Placeholder string
	// Reading is what the format needs.
	Reading format.Options
	// Transforms are the options of the transforms. Routing is needed if they have a RouteBy.
	Transforms transform.Options
	Routing    Routing
	// Rows are the options of the row builder.
	Rows rowbuild.Options
	// OrderingOnceKeyed is the ordering of a table that has no key yet. The change events that it rejects meanwhile keep
	// those fields, so that a replay can land them.
	OrderingOnceKeyed []string
	// FieldNames are what earlier batches had as theirs.
	FieldNames map[string][]string
	// NothingIsStored is for a dry run. A table with masks then says why a body cannot be read, as any other does.
	NothingIsStored bool
	// OldRows is for a search, with no key in Rows. The rows are then those that deletes and updates tell of, and that
	// never land: the whole row of a delete, and the row before an update.
	OldRows bool
}

// Message is one message of a stream, a stored reject that is replayed, or a section of a parcel.
type Message struct {
	Stream   string
	Subject  string
	Sequence uint64
	// Time is when the stream stored the message.
	Time   time.Time
	Header nats.Header
	Body   []byte
	// Form is that of a reject, or SectionForm. FromWarehouse says that the body was read from the warehouse.
	Form          string
	FromWarehouse bool
	// accepted is set for an entry of a section whose events have passed their table's transforms.
	accepted bool
	// Replayed marks a message of a bucket that is read again for its reject.
	Replayed bool
	// Rowless marks a message of a bucket that is read again because its key has no row. If it is filtered, it leaves no trace.
	Rowless bool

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
	// Filtered counts the events that the filter left out, and Routed has those that are for other tables.
	Filtered int64
	Routed   *parcel.Load
	// FieldNames has each name that a Protobuf field has had. It is nil unless the table masks or routes.
	FieldNames map[string][]string
}

// Decoder decodes the messages of one table, in order. It is not safe for concurrent use.
type Decoder struct {
	source source
	bucket string
	// reader is that of the source format. markedReaders has a place for each of markedFormats, filled on first use.
	reader        format.Reader
	markedReaders []format.Reader
	// verbatim is set if reader is a format.VerbatimReader.
	verbatim bool
	// storedReader reads the JSON of a body that has a Form, and is nil until one comes.
	storedReader format.Reader
	forms        formCache
	// headerTypes are those of the last header Lakemill-Types, which most messages repeat.
	headerTypes *format.Types
	sink        sink
}

// New starts from a table's schema and the highest field id that the table has used.
func New(columns *schema.Field, lastID int, options Options) (*Decoder, error) {
	// A message with no headers adds no such column, so an event's own field could come first and take the name.
	if len(options.Transforms.Headers) > 0 {
		options.Rows.Added = []string{transform.NATSColumn}
	}
	rows, err := rowbuild.New(columns, lastID, options.Rows)
	if err != nil {
		return nil, err
	}
	source, err := openSource(options, rows)
	if err != nil {
		return nil, err
	}
	own := newDestination(options, source.newEnvelope)

	d := &Decoder{source: source, bucket: options.Bucket, headerTypes: noTypes}
	d.sink = sink{
		own:      own,
		router:   newRouter(options, source.newEnvelope),
		rows:     rows,
		rowTypes: newRowTypes(options),
		unstored: options.NothingIsStored,
		oldRows:  options.OldRows,
		current:  current{types: noTypes, form: published},
		mirrors:  options.Bucket != "",
	}
	d.renewReaders()
	return d, nil
}

// renewReaders drops what the formats have learned and buffered. They learn it again in a few events, and a quiet
// table then holds none of it.
func (d *Decoder) renewReaders() {
	d.reader = d.source.newReader()
	_, d.verbatim = d.reader.(format.VerbatimReader)
	d.markedReaders = make([]format.Reader, len(markedFormats))
	d.storedReader = nil
	d.sink.opened = opened{}
	d.sink.rowTypes.known = nil
}

// Decode adds a message's rows and rejects to the open batch. After any error but ErrNoRoom the batch must not be
// committed, and the decoder is of no more use.
func (d *Decoder) Decode(m *Message) error {
	if m.Form == "" && d.bucket == "" && isDeleteMarker(m) {
		return nil
	}
	if err := d.readWithinRoom(m); err != nil {
		return err
	}
	d.sink.keepMessage()
	return nil
}

// Refusal returns the reason for which Decode would make one reject of a message and nothing else, or "" if it would not.
// It also returns "" if that reject would be masked further than the message is. It leaves the open batch as it is. Its
// errors are those of Decode.
func (d *Decoder) Refusal(m *Message) (reason string, err error) {
	s := &d.sink
	takenBefore := d.Events()
	if err := d.readWithinRoom(m); err != nil {
		return "", err
	}
	made := s.rejects[s.before.rejects:]
	if len(made) == 1 && d.Events() == takenBefore && (!s.own.masks || made[0].Form == m.Form) {
		reason = made[0].Reason
	}
	s.discard()
	return reason, nil
}

// Reject adds a message to the open batch as one reject, whatever its Room. The reason must quote nothing of the message.
func (d *Decoder) Reject(m *Message, reason string) {
	s := &d.sink
	s.begin(m)
	s.rows.Allow(0)
	s.rejectMessage(reason, revealsNothing)
	_ = d.deleteRejected(m) // with no limit on its room, a row of only a pinned key fits
	s.end()
	s.keepMessage()
}

// readWithinRoom reads a message, and takes all of it back if it needs more than its Room.
func (d *Decoder) readWithinRoom(m *Message) error {
	s := &d.sink
	s.begin(m)
	s.rows.Allow(m.Room)
	var err error
	if s.mirrors {
		err = d.readMirrored(m)
	} else {
		err = d.read(m)
	}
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
	if m.Form != "" {
		return d.readStored()
	}
	if d.verbatim {
		return d.reader.Read(&s.message, s)
	}
	encoded, err := unpack(&s.message, s.Spare())
	switch {
	case errors.Is(err, ErrNoRoom):
		return ErrNoRoom
	case err != nil:
		s.rejectMessage(err.Error(), mayQuoteValues)
		return nil
	case encoded:
		s.rows.Borrow(int64(len(s.message.Body)))
	}
	// A marked format describes itself, so the header's types do not apply to it.
	if marked := findMarkedFormat(s.message.Body); marked >= 0 {
		return d.markedReader(marked).Read(&s.message, s)
	}
	if !d.takeHeaderTypes() {
		return nil
	}
	if !encoded && d.takePredecoded(m.Predecoded) {
		return nil
	}
	return d.reader.Read(&s.message, s)
}

func (d *Decoder) markedReader(index int) format.Reader {
	if d.markedReaders[index] == nil {
		d.markedReaders[index] = markedFormats[index].newReader(d.source.reading)
	}
	return d.markedReaders[index]
}

// takeHeaderTypes gives the message in hand the types of its header. If that is wrong, it rejects the message and
// reports false.
func (d *Decoder) takeHeaderTypes() bool {
	s := &d.sink
	_, text := message.FindHeader(s.message.Header, events.TypesHeader)
	if text != d.headerTypes.Header {
		types, err := format.ParseTypes(text)
		if err != nil {
			s.rejectMessage(fmt.Sprintf("the header %s is wrong: %v", events.TypesHeader, err), mayQuoteValues)
			return false
		}
		d.headerTypes = types
	}
	s.types = d.headerTypes
	return true
}

// Size is the memory that the open batch holds, in rows, rejects and routed events.
func (d *Decoder) Size() int64 { return int64(d.sink.rows.Size()) + d.besideRows() }

func (d *Decoder) besideRows() int64 { return d.sink.rejectBytes + d.sink.router.load.Size() }

// Pack compresses the rows of the open batch.
func (d *Decoder) Pack() { d.sink.rows.Pack() }

// Held is Size, less what Pack has saved.
func (d *Decoder) Held() int64 { return int64(d.sink.rows.Held()) + d.besideRows() }

// Weight is Size with what it will take to encode the open batch, and with the work that went into it.
func (d *Decoder) Weight() int64 { return d.sink.rows.Weight() }

// Events counts those of the open batch that are no rejects.
func (d *Decoder) Events() int64 {
	return d.sink.rows.Events() + d.sink.filtered + d.sink.router.load.Events
}

// HasRejects reports whether the messages since the last Seal have made any.
func (d *Decoder) HasRejects() bool { return len(d.sink.rejects) > 0 }

// Reserve keeps new columns from taking a name.
func (d *Decoder) Reserve(name string) { d.sink.rows.Reserve(name) }

// Seal hands over the open batch, and begins the next.
func (d *Decoder) Seal() Batch {
	s := &d.sink
	sealed := Batch{Rows: s.rows.Seal(), Rejects: s.rejects, RejectBytes: s.rejectBytes, Filtered: s.filtered, Routed: s.router.load}
	sealed.FieldNames = d.source.names.All()
	s.rejects = nil
	s.rejectBytes = 0
	s.filtered = 0
	s.router.load = new(parcel.Load)
	d.renewReaders()
	return sealed
}

// EventCounter returns a function that gives the number of rows and rejects that a Decoder with these options makes
// of a message. The function is not safe for concurrent use.
func EventCounter(options Options) (func(*nats.Msg) uint64, error) {
	reading := Options{Format: options.Format, Envelope: options.Envelope, Framed: options.Framed, Reading: options.Reading}
	d, err := New(schema.Empty(), 0, reading)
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
