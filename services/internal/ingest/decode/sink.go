package decode

import (
	"slices"

	"github.com/nats-io/nats.go"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// sink is the stages after the format, as the format.Sink that a reader gives its events to. event.go has the way of
// each event, route.go how one leaves for another table, and reject.go how one is kept.
type sink struct {
	own      *destination
	router   *router
	rows     *rowbuild.Builder
	rowTypes rowTypes
	// unstored is Options.NothingIsStored, and oldRows Options.OldRows.
	unstored, oldRows bool
	// mirrors is set if the table mirrors a bucket. wasEmpty then says that the format found nothing in the value.
	mirrors, wasEmpty bool

	rejects []rejects.Reject
	// rejectBytes is the memory that rejects hold.
	rejectBytes int64
	// filtered counts the events that the filter has left out.
	filtered int64
	// before is the batch before the message in hand.
	before batchMark
	// onlyCounts makes a reject add to counted, and not be kept.
	onlyCounts bool
	counted    uint64

	current
	// opened is the event in hand. It is here so that it need not be allocated.
	opened opened
	// added holds the fields that the transforms add, for a shortcut, or the key that a mirror deletes.
	added tape.Tape
}

// batchMark is what discard needs, beside what the row builder and the load remember.
type batchMark struct {
	rejects               int
	rejectBytes, filtered int64
}

// current is the message in hand, or within a parcel's section the entry in hand.
type current struct {
	// message is decompressed. storedHeader and storedBody are as the stream has them.
	message      message.Message
	storedHeader nats.Header
	storedBody   []byte
	// form is storedForm, once that has been read.
	storedForm    string
	form          *form
	fromWarehouse bool
	// accepted is Message.accepted.
	accepted bool
	// refuse, if set, is the reason for which every event is rejected.
	refuse string
	// types are from the header, or from the body if typesFromBody is set.
	types         *format.Types
	typesFromBody bool
	// typedHeader is the message's header with the types from its body. The first reject that needs it makes it.
	typedHeader nats.Header
}

// noTypes is never changed.
var noTypes = new(format.Types)

// begin marks the batch, and takes a message in hand.
func (s *sink) begin(m *Message) {
	s.before = batchMark{len(s.rejects), s.rejectBytes, s.filtered}
	s.hold(m)
}

// hold copies the fields, so that the caller's Message need not be on the heap.
func (s *sink) hold(m *Message) {
	s.message.Stream = m.Stream
	s.message.Subject = m.Subject
	s.message.Sequence = m.Sequence
	s.message.Time = m.Time
	s.message.Header = m.Header
	s.message.Body = m.Body
	s.storedHeader = m.Header
	s.storedBody = m.Body
	s.storedForm = m.Form
	s.form = published
	s.fromWarehouse = m.FromWarehouse
	s.accepted = m.accepted
	s.refuse = m.Refuse
	s.types = noTypes
	s.typesFromBody = false
}

// end lets go of the message's body. The rest stays, for DecodeParallel to judge the next messages by.
func (s *sink) end() {
	s.message.Body = nil
	s.storedBody = nil
}

// keepMessage makes what the last message became final.
func (s *sink) keepMessage() {
	s.rows.Keep()
	s.router.load.Keep()
}

// discard takes back all that the last message became.
func (s *sink) discard() {
	s.rows.Discard()
	s.router.load.Discard()
	s.rejects = slices.Delete(s.rejects, s.before.rejects, len(s.rejects))
	if cap(s.rejects) > 4*len(s.rejects) {
		s.rejects = append([]rejects.Reject(nil), s.rejects...)
	}
	s.rejectBytes = s.before.rejectBytes
	s.filtered = s.before.filtered
}

func (s *sink) Spare() int64 { return s.rows.Spare() }

func (s *sink) Spend(bytes int64) { s.rows.Spend(bytes) }

func (s *sink) Declare(types *format.Types) {
	s.types = s.rowTypes.of(types)
	s.typesFromBody = true
	s.typedHeader = nil
}

func (s *sink) Empty() {
	s.wasEmpty = true
	if !s.mirrors && !s.own.envelope.SkipsEmpty() {
		s.rejectMessage("the message is empty", revealsNothing)
	}
}

func (s *sink) Event(event tape.Value, original []byte) error {
	if event.HasBadText() {
		s.rejectUnopened(badText, revealsNothing, &incoming{bundle: bundle{event: event}, original: original})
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

const badText = "the event has text that is not UTF-8"

func (s *sink) Shortcut() (format.Shortcut, bool) {
	if s.form.Stage == stageRow {
		return s.rowShortcut()
	}
	mark, transparent := s.own.envelope.Transparent()
	shortcut := format.Shortcut{Rows: s.rows, Mark: mark, HasTypes: len(s.types.Pins) > 0}
	if s.refuse != "" || !transparent || s.form.Bundled || s.rows.AwaitsOutline(s.types.Pins) {
		return shortcut, false
	}
	if s.own.transforms.IsEmpty() {
		return shortcut, true
	}
	s.added.Reset()
	fields, ok := s.own.transforms.AddedFields(&s.message, &s.added)
	if ok && fields.Size() > 1 {
		shortcut.Added, ok = s.rows.EncodeFields(fields)
	}
	return shortcut, ok
}

// rowShortcut is for routed rows to which nothing is left to do.
func (s *sink) rowShortcut() (format.Shortcut, bool) {
	f := s.form
	mark, _ := s.own.marks.Transparent()
	shortcut := format.Shortcut{Rows: s.rows, Mark: mark, HasTypes: len(f.Types) > 0}
	isRow := f.Routed && f.Op == rowbuild.Upsert && !f.FromDatabase && !f.Bundled
	return shortcut, isRow && s.refuse == "" && s.own.transforms.HasShaped(f.History) && !s.rows.AwaitsOutline(f.Types)
}
