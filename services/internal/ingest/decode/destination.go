package decode

import (
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/plain"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

// destination opens and shapes events for one table: the decoder's own, or one that it routes to.
type destination struct {
	table envelope.Table
	// envelope is that of the table which reads the messages. marks reads the delete mark of a stored row.
	envelope, marks envelope.Envelope
	transforms      *transform.Chain
	// masks is set if the table hashes or drops fields, and hidesSubject if a subject may hold such a value.
	masks, hidesSubject bool

	// lastForm is the last result of shapedForm that further events may share, and lastText its JSON.
	lastForm form
	lastText string
}

func newDestination(options Options, newEnvelope func(envelope.Table) envelope.Envelope) *destination {
	table := envelope.Table{Name: options.Table, Key: options.Rows.Key, Ordering: options.Rows.Ordering, Scope: options.Rows.Scope}
	table.Placeholder = options.Placeholder
	if options.Rows.KeyIsID {
		table.Key = nil
	}
	if len(table.Key) == 0 {
		table.Ordering = options.OrderingOnceKeyed
	}
	transforms := transform.New(options.Transforms)
	return &destination{
		table:        table,
		envelope:     newEnvelope(table),
		marks:        plain.New(table),
		transforms:   transforms,
		masks:        options.Transforms.Masks(),
		hidesSubject: transforms.HidesSubject(),
	}
}

// incoming is an event as its format, or its stored form, gave it.
type incoming struct {
	bundle
	// original is what a reject of it may hold, or nil.
	original []byte
	// unnested is set if the event was an element of the list in its parent.
	unnested bool
}

// opened is an event out of its envelope, on its way through the transforms.
type opened struct {
	envelope.Action
	event transform.Event
	// routed is set once the event has its table.
	routed bool
}

// open fills in o. Its error is the reason to reject the event, and o has a Row with it only if the event had one.
func (d *destination) open(o *opened, in *incoming, m *current) (malformed error) {
	switch {
	case m.form.Stage != stageRow:
		if typed, ok := d.envelope.(envelope.Typed); ok {
			typed.Declare(m.types.Pins)
		}
		o.Action, malformed = d.envelope.Open(&m.message, in.event)
	case m.form.Op == rowbuild.Upsert && !m.form.FromDatabase:
		// The table may have got its key since the row was stored.
		o.Action, malformed = d.marks.Open(&m.message, in.event)
		o.Types = m.form.Types
	default:
		o.Action = m.form.action(in.bundle)
	}
	if o.Types == nil {
		o.Types = m.types.Pins
	}
	if o.Op == rowbuild.Truncate && !o.Row.Exists() {
		o.Row = in.event.Tape.AppendObject(nil)
	}
	parent := in.parent
	if !parent.Exists() {
		parent = o.Wrapper
	}
	o.event = transform.NewEvent(&m.message, o.Change, parent, m.form.History)
	o.event.Aliases = m.types.Aliases
	o.event.Accepted = m.accepted
	o.routed = m.form.Routed
	return malformed
}

// shape runs the table's transforms on each row of an event, and returns the reason to reject it. The rows are masked
// in any case.
func (d *destination) shape(o *opened) (refusal error) {
	refusal = d.transforms.Shape(&o.event)
	o.Change = o.event.Change
	o.Before = d.shapeOldRow(o.Before, &o.event)
	o.KeyBefore = d.shapeOldRow(o.KeyBefore, &o.event)
	return refusal
}

// shapeOldRow gives a row that only names a key the same computed and hashed columns as the event's own.
func (d *destination) shapeOldRow(row tape.Value, of *transform.Event) tape.Value {
	if !row.Exists() || d.transforms.IsEmpty() {
		return row
	}
	parent := of.Parent
	if parent.Tape != row.Tape {
		parent = tape.Value{} // an expression can copy values only within one tape
	}
	old := transform.NewEvent(of.Message, rowbuild.Change{Op: rowbuild.OldKey, Row: row}, parent, of.History)
	old.Aliases = of.Aliases
	old.Accepted = of.Accepted
	_ = d.transforms.Shape(&old) // only upserts are refused
	return old.Row
}

// shapedForm returns how to store an event that has been through shape.
func (d *destination) shapedForm(o *opened) (formText string, body bundle) {
	f, body := rowForm(&o.Action)
	f.Routed = o.routed
	shareable := o.event.IsPlain() && o.routed && len(f.Unchanged) == 0
	last := &d.lastForm
	sameAsLast := f.Op == last.Op && f.FromDatabase == last.FromDatabase && f.Bundled == last.Bundled
	sameAsLast = sameAsLast && f.Origin == last.Origin && f.Unordered == last.Unordered
	if shareable && d.lastText != "" && sameAsLast && transform.SameTypes(f.Types, last.Types) {
		return d.lastText, body
	}

	f.History = d.transforms.HistoryOf(&o.event)
	formText = f.String()
	if shareable {
		d.lastForm = f
		d.lastText = formText
	}
	return formText, body
}

// subjectOf is the subject that may be stored with an event of the table.
func (d *destination) subjectOf(m *message.Message) string {
	if d.hidesSubject {
		return ""
	}
	return m.Subject
}
