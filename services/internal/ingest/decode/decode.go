// Package decode turns a table's messages into rows and rejects. docs/input.md has the rules.
package decode

import (
	"fmt"
	"time"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// The values of Options.Format that other code refers to.
const (
	JSON     = "json"
	Debezium = "debezium"
)

// Options are the settings of a table that bear on decoding.
type Options struct {
	// Format is the value of lakemill.source.format. Empty means JSON.
	Format string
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
	options Options
	rows    *rowbuild.Decoder
	rejects []rejects.Reject
	// rejectBytes is the memory that rejects hold.
	rejectBytes int64
}

// New starts from a table's schema and the highest field id that the table has used.
func New(columns *schema.Field, lastID int, options Options) (*Decoder, error) {
	options.Rows.Debezium = options.Format == Debezium
	rows, err := rowbuild.New(columns, lastID, options.Rows)
	if err != nil {
		return nil, err
	}
	return &Decoder{options: options, rows: rows}, nil
}

// Decode adds a message's rows and rejects to the open batch. After an error the batch may hold a part of the
// message, so it must not be committed, and the decoder is of no more use.
func (d *Decoder) Decode(m *Message) error {
	if isDeleteMarker(m) {
		return nil
	}
	plain, unpacked, err := unpack(m)
	if err == nil {
		_, types := header(plain.Header, events.TypesHeader)
		if err = d.rows.Declare(types); err != nil {
			err = fmt.Errorf("the header %s is wrong: %w", events.TypesHeader, err)
		}
	}
	if err != nil {
		d.reject(m, m.Header, err.Error(), m.Body)
		return nil
	}
	d.rows.Refuse = m.Refuse
	d.rows.Added = d.addedFields(d.rows.Added[:0], m)
	if d.options.Format == Debezium {
		_, d.rows.OldKey = header(plain.Header, debezium.OldKeyHeader)
	}
	if !unpacked && d.rows.TakeAhead(m.Predecoded.ahead, m.Predecoded.index) {
		return nil
	}
	refused, err := d.rows.Message(plain.Data, nil)
	if err != nil {
		return fmt.Errorf("message %d of %s: %w", m.Sequence, m.Stream, err)
	}
	for _, r := range refused {
		if len(r.Body) == len(plain.Data) {
			d.reject(m, m.Header, r.Reason, m.Body)
		} else {
			d.reject(m, plain.Header, r.Reason, r.Body)
		}
	}
	return nil
}

func (d *Decoder) reject(m *Message, headers nats.Header, reason string, body []byte) {
	d.rejects = append(d.rejects, rejects.Reject{
		Stream: m.Stream, Sequence: m.Sequence, Subject: m.Subject, Time: m.Time.UTC(),
		Headers: headers, Reason: reason, Body: append([]byte{}, body...),
	})
	// A reject is held once as it is, and once more as JSON.
	_, types := header(headers, events.TypesHeader)
	d.rejectBytes += 3 * int64(len(body)+len(reason)+len(types)+200)
}

// Size is the memory that the open batch holds, in rows and rejects.
func (d *Decoder) Size() int64 { return int64(d.rows.Size()) + d.rejectBytes }

// Reserve keeps new columns from taking a name.
func (d *Decoder) Reserve(name string) { d.rows.Reserve(name) }

// Seal hands over the open batch, and begins the next.
func (d *Decoder) Seal() Batch {
	sealed := Batch{Rows: d.rows.Seal(), Rejects: d.rejects, RejectBytes: d.rejectBytes}
	d.rejects = nil
	d.rejectBytes = 0
	return sealed
}

// Parallel is the result of DecodeParallel. A nil one holds nothing.
type Parallel struct{ ahead *rowbuild.Ahead }

// Predecoded is one message's share of a Parallel.
type Predecoded struct {
	ahead *rowbuild.Ahead
	index int
}

// DecodeParallel does on several cores what it can of the work for the bodies, and changes nothing. Each
// message must still go through Decode, in order. The result, which may be nil, needs Release.
func (d *Decoder) DecodeParallel(bodies [][]byte, cores int) *Parallel {
	return &Parallel{d.rows.Ahead(bodies, cores)}
}

// At is the Message.Predecoded of the body with this index.
func (p *Parallel) At(index int) Predecoded {
	if p == nil {
		return Predecoded{}
	}
	return Predecoded{p.ahead, index}
}

// Release gives back the memory. What At returned is then of no more use.
func (p *Parallel) Release() {
	if p != nil {
		p.ahead.Release()
	}
}

// EventCounter returns a function that gives the number of rows and rejects that a Decoder of this format makes
// of a message. The function is not safe for concurrent use.
func EventCounter(format string) (func(*nats.Msg) uint64, error) {
	d, err := New(schema.Empty(), 0, Options{Format: format})
	if err != nil {
		return nil, err
	}
	// A decoder that refuses everything splits a message as ever, and makes a reject of each event.
	d.rows.Refuse = "only counted"
	var refused []rowbuild.Reject
	return func(m *nats.Msg) uint64 {
		plain, _, err := unpack(&Message{Header: m.Header, Body: m.Data})
		if err == nil {
			_, types := header(plain.Header, events.TypesHeader)
			err = d.rows.Declare(types)
		}
		if err == nil {
			refused, err = d.rows.Message(plain.Data, refused[:0])
		}
		if err != nil {
			return 1 // the message is rejected whole
		}
		return uint64(len(refused))
	}, nil
}
