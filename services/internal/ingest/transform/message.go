package transform

import "slices"

// messageColumnsID stands in a History for the columns that come from the message.
const messageColumnsID = "message"

// messageColumns is sourceColumns as a step of Shape. An event that was stored has those columns already.
type messageColumns struct{ *sourceColumns }

func newMessageColumns(options Options) Transform {
	columns := newSourceColumns(options)
	if columns == nil {
		return nil
	}
	return messageColumns{columns}
}

func (m messageColumns) Apply(e *Event) (err error) {
	if e.History == nil || !m.isDone(e.History) {
		e.Row, err = m.sourceColumns.Apply(e.Message, e.Change)
	}
	return err
}

func (m messageColumns) record(*Event, *History) {}

func (m messageColumns) isDone(h *History) bool { return slices.Contains(h.Done, messageColumnsID) }
