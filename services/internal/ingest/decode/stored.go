package decode

import (
	"cmp"

	"github.com/lakemill/lakemill/services/internal/ingest/format/json"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
)

// readStored reads a message in hand that has a Form. Its error is that of Decode.
func (d *Decoder) readStored() error {
	s := &d.sink
	var err error
	s.form, err = d.forms.parse(s.storedForm)
	if err != nil {
		return err
	}
	switch s.form.Stage {
	case stageWithheld:
		s.rejectMessage(s.form.Reason, revealsNothing)
		return nil
	case stageSection:
		return d.readSection()
	case stageEvent, stageElement:
		if !d.takeHeaderTypes() {
			return nil
		}
	}
	if d.storedReader == nil {
		d.storedReader = json.New()
	}
	return d.storedReader.Read(&s.message, s)
}

// readSection reads the entries of a parcel's section, as parts of one message.
func (d *Decoder) readSection() error {
	s := &d.sink
	s.rows.Borrow(int64(len(s.message.Body)))
	section := Message{Body: s.message.Body, Refuse: s.refuse}
	return section.Entries(func(entry Message) error {
		if s.Spare() < 0 {
			return ErrNoRoom
		}
		s.hold(&entry)
		return d.readStored()
	})
}

// Entries takes a section apart, into one message for the events of each message that its source had read. It returns
// the first error of each.
func (m *Message) Entries(each func(Message) error) error {
	return parcel.Entries(m.Body, func(e *parcel.Entry) error {
		return each(Message{
			Stream: e.Stream, Subject: e.Subject, Sequence: e.Sequence, Time: e.Time, Header: e.Header, Body: e.Body,
			Form: e.Form, FromWarehouse: true, Refuse: cmp.Or(e.Refusal, m.Refuse), accepted: e.Refusal == "",
		})
	})
}

// Missing returns the entry of a parcel that stands for events which are gone. Its table makes a reject of it.
func Missing(reason string) *parcel.Origin {
	return &parcel.Origin{Form: (&form{Stage: stageWithheld, Reason: reason}).String()}
}
