// Package confluent is the framing of Confluent's serializers, around the body of another format:
//
//	a zero byte │ the schema's id, 4 bytes big-endian │ for Protobuf, the message's indexes │ the body
//
// The schema comes from a registry. A registry that does not answer is an error and no reject, so the message waits.
package confluent

import (
	"bytes"
	"errors"
	"fmt"
	"slices"

	"github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/twmb/franz-go/pkg/sr"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

const (
	// mostSchemas bounds those that one table keeps ready.
	mostSchemas = 64
	// mostIndexes is how deep a Protobuf message may be declared inside others.
	mostIndexes = 32
)

// Encoding is a format that can be inside the frame.
type Encoding struct {
	// Type is that of its schemas in a registry.
	Type schemaregistry.Type
	// Open is a format.Opener for one schema. Only Protobuf has indexes. Its error is the reason to reject a message.
	Open func(schema *schemaregistry.Schema, indexes []int, options format.Options) (func() format.Reader, error)
}

// Opener returns the opener for framed messages of the encoding.
func (e Encoding) Opener() format.Opener {
	return func(options format.Options) (func() format.Reader, error) {
		opened, err := simplelru.NewLRU[string, func() format.Reader](mostSchemas, nil)
		t := &table{encoding: e, options: options, opened: opened}
		return func() format.Reader { return &reader{table: t, byFrame: map[string]inner{}} }, err
	}
}

// table is what the readers of one table share.
type table struct {
	encoding Encoding
	options  format.Options
	// opened has the result of Encoding.Open, by the bytes of a frame.
	opened *simplelru.LRU[string, func() format.Reader]
}

// frame is what comes before the body.
type frame struct {
	bytes   []byte
	id      int
	indexes []int
}

// inner is the reader for the bodies behind one frame, or else the reason to reject them.
type inner struct {
	reader  format.Reader
	refusal string
}

func (t *table) readFrame(body []byte) (f frame, refusal string) {
	var header sr.ConfluentHeader
	id, rest, err := header.DecodeID(body)
	if err != nil {
		return f, "it lacks Confluent's frame: a zero byte, and a schema's id in four more"
	}
	if t.encoding.Type == schemaregistry.Protobuf {
		f.indexes, rest, err = header.DecodeIndex(rest, mostIndexes)
		if err != nil {
			return f, "the message indexes in its frame are cut off or damaged"
		}
	}
	f.id = id
	f.bytes = body[:len(body)-len(rest)]
	return f, ""
}

// open returns an error if the registry has given no answer.
func (t *table) open(f frame) (inner, error) {
	if newReader, ok := t.opened.Get(string(f.bytes)); ok {
		return inner{reader: newReader()}, nil
	}
	if t.options.Registry == nil {
		return inner{}, fault.Permanentf("give table-writer --schema-registry URL, or remove lakemill.source.framing",
			"its schema is in a registry, and none is known")
	}
	schema, err := t.options.Registry(f.id)
	switch {
	case errors.Is(err, schemaregistry.ErrUnusable):
		return inner{refusal: err.Error()}, nil
	case err != nil:
		return inner{}, err
	case schema.Type != t.encoding.Type:
		return inner{refusal: fmt.Sprintf("the schema %d is for %s, and the table reads %s", f.id, schema.Type, t.encoding.Type)}, nil
	}
	newReader, wrong := t.encoding.Open(schema, f.indexes, t.options)
	if wrong != nil {
		return inner{refusal: fmt.Sprintf("cannot use the schema %d: %v", f.id, wrong)}, nil
	}
	t.opened.Add(string(f.bytes), newReader)
	return inner{reader: newReader()}, nil
}

type reader struct {
	table *table
	// byFrame also has the refusals. They end with the reader, so a schema that is registered later is found.
	byFrame map[string]inner
	// lastFrame is that of the last message, which most messages repeat, and last is its entry in byFrame.
	lastFrame []byte
	last      inner
	// message and sink are for the inner reader. They are here so that they need not be allocated.
	message message.Message
	sink    framingSink
}

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	if len(m.Body) == 0 {
		sink.Empty()
		return nil
	}
	refusal, err := r.follow(m.Body)
	if err != nil {
		return err
	}
	if refusal != "" {
		sink.Reject(refusal, m.Body)
		return nil
	}

	r.message = *m
	r.message.Body = m.Body[len(r.lastFrame):]
	r.sink = framingSink{Sink: sink, frame: r.lastFrame, whole: m.Body}
	err = r.last.reader.Read(&r.message, &r.sink)
	r.message = message.Message{}
	r.sink = framingSink{}
	return err
}

func (r *reader) repeatsFrame(body []byte) bool {
	return r.lastFrame != nil && bytes.HasPrefix(body, r.lastFrame)
}

// follow makes a body's frame the last one, or returns the reason to reject the body.
func (r *reader) follow(body []byte) (refusal string, err error) {
	if r.repeatsFrame(body) {
		return r.last.refusal, nil
	}
	f, refusal := r.table.readFrame(body)
	if refusal != "" {
		return refusal, nil
	}
	found, known := r.byFrame[string(f.bytes)]
	if !known {
		found, err = r.table.open(f)
		if err != nil {
			return "", err
		}
		if len(r.byFrame) >= mostSchemas {
			clear(r.byFrame)
		}
		r.byFrame[string(f.bytes)] = found
	}
	r.lastFrame = append(r.lastFrame[:0], f.bytes...)
	r.last = found
	return found.refusal, nil
}

// ReadParallel works on the bodies that have the last message's frame.
func (r *reader) ReadParallel(bodies [][]byte, cores int, shortcut format.Shortcut) *format.Rows {
	var places []int
	var unframed [][]byte
	for i, body := range bodies {
		if r.repeatsFrame(body) {
			places = append(places, i)
			unframed = append(unframed, body[len(r.lastFrame):])
		}
	}
	byMessage := make([][]byte, len(bodies))
	parallel, ok := r.last.reader.(format.ParallelReader)
	if !ok || len(unframed) == 0 {
		return &format.Rows{ByMessage: byMessage, Release: func() {}}
	}
	rows := parallel.ReadParallel(unframed, cores, shortcut)
	for i, place := range places {
		byMessage[place] = rows.ByMessage[i]
	}
	rows.ByMessage = byMessage
	return rows
}

// framingSink puts the frame back before what may become a reject, so that a replay can read that.
type framingSink struct {
	format.Sink
	frame, whole []byte
}

func (s *framingSink) framed(part []byte) []byte {
	if len(s.frame)+len(part) == len(s.whole) {
		return s.whole
	}
	return slices.Concat(s.frame, part)
}

func (s *framingSink) Event(event tape.Value, original []byte) error {
	if original != nil {
		original = s.framed(original)
	}
	return s.Sink.Event(event, original)
}

func (s *framingSink) Reject(reason string, part []byte) { s.Sink.Reject(reason, s.framed(part)) }

// Empty rejects, since only a message with no frame is a tombstone.
func (s *framingSink) Empty() { s.Sink.Reject("nothing follows its frame", s.whole) }
