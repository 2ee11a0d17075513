package decode

import (
	"maps"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// This file has what a reject holds. In a table with no masks that is the event as it came. In a table with masks it is
// the event after its transforms, or nothing at all if the event could not be read far enough to mask it.

// wording says whether a reason is safe to store in a table with masks.
type wording bool

const (
	revealsNothing wording = true
	mayQuoteValues wording = false
)

// unreadable takes the place of a reason that may quote values.
const unreadable = "the event cannot be read"

// Reject keeps the message as it was stored if the part is all of its body.
func (s *sink) Reject(reason string, part []byte) {
	s.rejectBytesOf(reason, mayQuoteValues, part)
}

// rejectMessage keeps the message as it was stored.
func (s *sink) rejectMessage(reason string, w wording) {
	if s.mustWithhold() {
		s.withhold(reason, w, true)
		return
	}
	s.keep(rejects.Reject{Reason: reason, Headers: s.storedHeader, Form: s.storedForm, Body: s.storedBody})
}

// rejectBytesOf keeps a part of the body, or all of it, that the message's reader can read again.
func (s *sink) rejectBytesOf(reason string, w wording, part []byte) {
	switch {
	case len(part) == len(s.message.Body):
		s.rejectMessage(reason, w)
	case s.mustWithhold():
		s.withhold(reason, w, false)
	default:
		s.keep(rejects.Reject{Reason: reason, Headers: s.partHeader(), Form: s.storedForm, Body: part})
	}
}

// rejectUnopened rejects an event in which no row was found, so that nobody knows where its masked values are.
func (s *sink) rejectUnopened(reason string, w wording, in *incoming) {
	switch {
	case in.original != nil:
		s.rejectBytesOf(reason, w, in.original)
	case s.mustWithhold():
		s.withhold(reason, w, false)
	case in.unnested:
		f := form{Stage: stageElement, Bundled: true, History: s.own.transforms.LosingList()}
		body := bundle{event: in.event, parent: s.own.transforms.WithoutList(in.parent)}
		s.keep(rejects.Reject{Reason: reason, Headers: s.partHeader(), Form: f.String(), Body: body.appendJSON(nil)})
	default:
		s.keep(rejects.Reject{Reason: reason, Headers: s.partHeader(), Form: eventForm, Body: in.event.JSON()})
	}
}

// rejectUnshaped rejects an event that has not been through its table's transforms.
func (s *sink) rejectUnshaped(reason string, in *incoming, o *opened) {
	if s.own.masks {
		_ = s.own.shape(o) // the event has its reason already
	}
	s.rejectShaped(reason, in, o)
}

// rejectShaped rejects an event that has been through its table's transforms.
func (s *sink) rejectShaped(reason string, in *incoming, o *opened) {
	if !s.own.masks {
		s.rejectUnopened(reason, revealsNothing, in)
		return
	}
	formText, body := s.own.shapedForm(o)
	s.keep(rejects.Reject{Reason: reason, Form: s.withFields(formText, o.Row), Body: body.appendJSON(nil)})
}

// mustWithhold reports whether the message in hand may not be stored as it is. What is in the warehouse already stays,
// since the replay that has read it would otherwise lose it.
func (s *sink) mustWithhold() bool { return s.own.masks && !s.fromWarehouse && !s.unstored }

// withhold keeps only where a body came from. whole says that it was all of its message.
func (s *sink) withhold(reason string, w wording, whole bool) {
	if w == mayQuoteValues {
		reason = unreadable
	}
	reason += "; its body is not kept, since the table hashes or drops fields"
	f := form{Stage: stageWithheld, Reason: reason, Whole: whole}
	s.keep(rejects.Reject{Reason: reason, Form: f.String()})
}

// partHeader is the header that a replay needs, to read a part of the message in the same way.
func (s *sink) partHeader() nats.Header {
	if !s.typesFromBody {
		return s.message.Header
	}
	if s.typedHeader == nil {
		s.typedHeader = nats.Header{}
		maps.Copy(s.typedHeader, s.message.Header)
		key, _ := message.FindHeader(s.typedHeader, events.TypesHeader)
		delete(s.typedHeader, key)
		s.typedHeader.Set(events.TypesHeader, s.types.Header)
	}
	return s.typedHeader
}

// printedPerWork is how many bytes of a reject's description are printed in one unit of weight.
const printedPerWork = 4

// keep adds a reject of the message in hand to the batch. It fills in where the message came from, and copies the body.
func (s *sink) keep(reject rejects.Reject) {
	if s.onlyCounts {
		s.counted++
		return
	}
	m := &s.message
	reject.Stream = m.Stream
	reject.Sequence = m.Sequence
	reject.Subject = s.own.subjectOf(m)
	reject.Time = m.Time.UTC()

	// A body is held once as it is, and then as JSON. The origin is shared with the message's other rejects.
	// So only the first pays for its memory, and each for the work of printing it.
	const bodyCopies, otherMemory = 3, 200
	memory := int64(bodyCopies*len(reject.Body) + len(reject.Reason) + len(reject.Form) + otherMemory)
	isFirstOfMessage := len(s.rejects) == 0 || s.rejects[len(s.rejects)-1].Sequence != m.Sequence
	if isFirstOfMessage {
		memory += int64(reject.DescriptionSize())
	}
	s.rows.Spend(memory + int64(reject.DescriptionSize()/printedPerWork))
	if s.Spare() < 0 {
		return // the message will be discarded
	}
	reject.Body = append([]byte{}, reject.Body...)
	s.rejects = append(s.rejects, reject)
	s.rejectBytes += memory
}
