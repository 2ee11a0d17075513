package decode

import (
	"fmt"
	"maps"
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// sink is the stages after the format. It is the format.Sink that takes each event through the envelope and the
// transforms to the row builder, and that keeps the rejects.
type sink struct {
	envelope   envelope.Envelope
	transforms transform.Chain
	rows       *rowbuild.Builder

	rejects []rejects.Reject
	// rejectBytes is the memory that rejects hold.
	rejectBytes int64
	// onlyCounts makes a reject add to counted, and not be kept.
	onlyCounts bool
	counted    uint64

	current
	// added holds the fields that the transforms add, for a shortcut.
	added tape.Tape
}

// current is the message in hand.
type current struct {
	// message is decompressed. storedHeader and storedBody are as the stream has them.
	message      message.Message
	storedHeader nats.Header
	storedBody   []byte
	// refuse, if set, is the reason for which every event is rejected.
	refuse string
	// types are from the header, or from the body if typesFromBody is set.
	types         *format.Types
	typesFromBody bool
	// typedHeader is the message's header with the types from its body. The first reject that needs it makes it.
	typedHeader nats.Header
	// rejectsBefore and rejectBytesBefore are those of the batch before the message.
	rejectsBefore     int
	rejectBytesBefore int64
}

// noTypes is never changed.
var noTypes = new(format.Types)

// begin takes a message in hand. It copies the fields, so that the caller's Message need not be on the heap.
func (s *sink) begin(m *Message) {
	s.message.Stream = m.Stream
	s.message.Subject = m.Subject
	s.message.Sequence = m.Sequence
	s.message.Time = m.Time
	s.message.Header = m.Header
	s.message.Body = m.Body
	s.storedHeader = m.Header
	s.storedBody = m.Body
	s.refuse = m.Refuse
	s.types = noTypes
	s.typesFromBody = false
	s.rejectsBefore = len(s.rejects)
	s.rejectBytesBefore = s.rejectBytes
}

// end lets go of the message's body. The rest stays, for DecodeParallel to judge the next messages by.
func (s *sink) end() {
	s.message.Body = nil
	s.storedBody = nil
}

// discard takes back the rows and the rejects of the last message.
func (s *sink) discard() {
	s.rows.Discard()
	s.rejects = slices.Delete(s.rejects, s.rejectsBefore, len(s.rejects))
	if cap(s.rejects) > 4*len(s.rejects) {
		s.rejects = append([]rejects.Reject(nil), s.rejects...)
	}
	s.rejectBytes = s.rejectBytesBefore
}

func (s *sink) Spare() int64 { return s.rows.Spare() }

func (s *sink) Spend(bytes int64) { s.rows.Spend(bytes) }

func (s *sink) Declare(types *format.Types) {
	s.types = types
	s.typesFromBody = true
	s.typedHeader = nil
}

func (s *sink) Empty() {
	if !s.envelope.SkipsEmpty() {
		s.rejectMessage("the message is empty")
	}
}

func (s *sink) Event(event tape.Value, original []byte) error {
	if event.HasBadText() {
		s.rejectEvent(explainBadText(event), event, original)
		return nil
	}
	if event.Kind() != tape.Array {
		return s.take(event, original)
	}
	for element := range event.Elements() {
		if err := s.take(element, nil); err != nil {
			return err
		}
	}
	return nil
}

// explainBadText gives the reason that the event's JSON would be rejected for, since that is what a replay reads.
func explainBadText(event tape.Value) string {
	_, err := new(tape.Tape).Parse(event.JSON(), 0)
	return fmt.Sprintf("not JSON: %v", err)
}

// take makes the rows of one event, or its reject.
func (s *sink) take(event tape.Value, original []byte) error {
	if !s.rows.HasRoomFor(event) {
		return ErrNoRoom
	}
	mark := event.Tape.Mark()
	reason, err := s.build(event)
	event.Tape.Truncate(mark)
	if reason != "" {
		s.rejectEvent(reason, event, original)
	}
	return err
}

// build returns the reason to reject an event that makes no row.
func (s *sink) build(event tape.Value) (reason string, err error) {
	action, malformed := s.envelope.Open(&s.message, event)
	switch {
	case event.Tape.IsFull():
		return "", ErrNoRoom
	case malformed != nil:
		return malformed.Error(), nil //nolint:nilerr // it is the event's fault, and does not fail the table
	case action.Skip:
		return "", nil
	case s.refuse != "":
		return s.refuse, nil
	case action.Unusable != "":
		return action.Unusable, nil
	}
	reason, err = s.addRow(&action.Change)
	if reason != "" || err != nil || !action.OldKey.Row.Exists() {
		return reason, err
	}
	// An old key that cannot be read names no row, so its reason is of no interest.
	_, err = s.addRow(&action.OldKey)
	return "", err
}

func (s *sink) addRow(change *rowbuild.Change) (reason string, err error) {
	if change.Types == nil {
		change.Types = s.types.Pins
	}
	if len(s.transforms) > 0 && change.Op != rowbuild.Truncate {
		var refused error
		change.Row, refused = s.transforms.Apply(&s.message, *change)
		if refused != nil {
			return refused.Error(), nil //nolint:nilerr // it is the event's fault, and does not fail the table
		}
	}
	// The envelope and the transforms may have added to the tape.
	if change.Row.Exists() && change.Row.At > 0 && !s.rows.HasRoomFor(change.Row) {
		return "", ErrNoRoom
	}
	return s.rows.Add(change)
}

func (s *sink) Shortcut() (format.Shortcut, bool) {
	mark, transparent := s.envelope.Transparent()
	shortcut := format.Shortcut{Rows: s.rows, Mark: mark, HasTypes: len(s.types.Pins) > 0}
	if s.refuse != "" || !transparent {
		return shortcut, false
	}
	if len(s.transforms) == 0 {
		return shortcut, true
	}
	s.added.Reset()
	fields, ok := s.transforms.AddedFields(&s.message, &s.added)
	if ok && fields.Size() > 1 {
		shortcut.Added, ok = s.rows.EncodeFields(fields)
	}
	return shortcut, ok
}

// Reject keeps the message as it was stored if the part is all of its body.
func (s *sink) Reject(reason string, part []byte) {
	if len(part) == len(s.message.Body) {
		s.rejectMessage(reason)
	} else {
		s.rejectPart(reason, part)
	}
}

func (s *sink) rejectEvent(reason string, event tape.Value, original []byte) {
	if original != nil {
		s.Reject(reason, original)
	} else {
		s.rejectPart(reason, event.JSON())
	}
}

func (s *sink) rejectMessage(reason string) { s.keep(reason, s.storedHeader, s.storedBody) }

// rejectPart keeps a part of the message, under the headers that a replay needs to read it the same way.
func (s *sink) rejectPart(reason string, part []byte) {
	if !s.typesFromBody {
		s.keep(reason, s.message.Header, part)
		return
	}
	if s.typedHeader == nil {
		s.typedHeader = nats.Header{}
		maps.Copy(s.typedHeader, s.message.Header)
		key, _ := message.FindHeader(s.typedHeader, events.TypesHeader)
		delete(s.typedHeader, key)
		s.typedHeader.Set(events.TypesHeader, s.types.Header)
	}
	s.keep(reason, s.typedHeader, part)
}

func (s *sink) keep(reason string, header nats.Header, body []byte) {
	if s.onlyCounts {
		s.counted++
		return
	}
	m := &s.message
	reject := rejects.Reject{Stream: m.Stream, Sequence: m.Sequence, Subject: m.Subject, Time: m.Time.UTC(), Headers: header, Reason: reason}

	// A body is held once as it is, and then as JSON. The other fields are shared with the message's other rejects.
	// So only the first pays for their memory, and each for the work of printing them.
	const bodyCopies, otherMemory, printedPerWork = 3, 200, 4
	memory := int64(bodyCopies*len(body) + len(reason) + otherMemory)
	isFirstOfMessage := len(s.rejects) == 0 || s.rejects[len(s.rejects)-1].Sequence != m.Sequence
	if isFirstOfMessage {
		memory += int64(reject.DescriptionSize())
	}
	s.rows.Spend(memory + int64(reject.DescriptionSize()/printedPerWork))
	if s.Spare() < 0 {
		return // the message will be discarded
	}
	reject.Body = append([]byte{}, body...)
	s.rejects = append(s.rejects, reject)
	s.rejectBytes += memory
}
