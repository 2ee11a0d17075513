// Package avro is the formats of a body that is an Avro container, or one bare record. The schema declares the columns' types.
// It trusts no size or count in its input: a damaged body gives an error, in bounded time and memory.
package avro

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"sync"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// Magic is how a container begins.
const Magic = avrofile.Magic

// maxHeld bounds the records that are decoded in one go, as their tape's MaxJSONSize. Larger containers are read twice,
// since a tape takes many times the bytes of sparse records.
const maxHeld = 2 << 20

// tapes lends a tape for one message, so that a table holds none between its messages.
var tapes = sync.Pool{New: func() any { return new(tape.Tape) }}

// reader rejects a message whole if any of its container is damaged, or if its records are past the limit as JSON.
// So it reads a container to its end before it hands on the first record.
type reader struct {
	limit int64
	// memory is what the message in hand may take.
	memory int64
	// layout is that of the last container, whose schema most messages repeat.
	layout *layout
	// changeEvents is format.Options.ChangeEvents.
	changeEvents bool
}

// New returns a reader for one table.
func New(options format.Options) format.Reader {
	return &reader{limit: format.MaxBody, changeEvents: options.ChangeEvents}
}

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	records := tapes.Get().(*tape.Tape)
	defer tapes.Put(records)
	defer records.Shrink()
	r.memory = sink.Spare()

	held, err := r.hold(m.Body, records)
	if !held && err == nil {
		records.Shrink()
		err = r.measure(m.Body, sink)
	}
	if errors.Is(err, format.ErrNoRoom) {
		return format.ErrNoRoom
	}
	if err == nil && r.layout.types == nil {
		r.layout.types, err = format.NewTypes(r.layout.columns)
	}
	if err != nil {
		sink.Reject(fmt.Sprintf("cannot read the Avro container: %v", err), m.Body)
		return nil
	}

	sink.Declare(r.layout.types)
	records.MaxTokens = format.MaxTokens(sink)
	if !held {
		return r.stream(m.Body, records, sink)
	}
	for at := 0; at < len(records.Tokens); {
		record := records.Value(uint32(at))
		if err := sink.Event(record, nil); err != nil {
			return err
		}
		at += record.Size()
	}
	return nil
}

func (r *reader) open(body []byte) (*Container, error) {
	c, err := openContainer(bytes.NewReader(body), r.limit, r.layout, r.changeEvents)
	if err != nil {
		return nil, err
	}
	r.layout = c.layout
	c.keepWithin(r.memory)
	return c, nil
}

// hold decodes all records onto the tape. It reports false as soon as they might be past the limit or maxHeld.
func (r *reader) hold(body []byte, records *tape.Tape) (bool, error) {
	c, err := r.open(body)
	if err != nil {
		return false, err
	}
	records.Reset()
	for int64(records.MaxJSONSize()) <= min(r.limit, maxHeld) {
		_, err := c.next(records)
		if errors.Is(err, io.EOF) {
			return true, nil
		}
		if err != nil {
			return false, err
		}
	}
	return false, nil
}

// measure checks a container that is too large to hold, by printing one record at a time. It tells the sink of that
// work, and of the memory that the largest block takes.
func (r *reader) measure(body []byte, sink format.Sink) error {
	const workPerRecord = 8
	c, err := r.open(body)
	for err == nil {
		sink.Spend(workPerRecord)
		if sink.Spare() < 0 {
			return format.ErrNoRoom
		}
		_, err = c.NextJSON()
	}
	if errors.Is(err, io.EOF) {
		sink.Spend(int64(c.largestBlock))
		return nil
	}
	return err
}

// stream hands on the records of a container that measure has passed, one at a time.
func (r *reader) stream(body []byte, records *tape.Tape, sink format.Sink) error {
	c, err := r.open(body)
	if err != nil {
		return err
	}
	for {
		records.Reset()
		record, err := c.next(records)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		if err := sink.Event(record, nil); err != nil {
			return err
		}
	}
}
