package decode

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file has what differs for a table that mirrors a KV bucket.
//
// A key's row follows from the key's last message alone: a message that gives no row deletes the row that the key had.
// So it makes no difference whether the bucket overwrote the earlier messages before they were read.

// readMirrored is read for a table that mirrors a bucket.
func (d *Decoder) readMirrored(m *Message) error {
	s := &d.sink
	if !d.isOfBucket(m) {
		s.rejectMessage("the table mirrors the bucket "+d.bucket+", and takes nothing else; put the value there", revealsNothing)
		return nil
	}
	if kv.Deletes(m.Header) {
		return s.takeMarker()
	}

	rowsBefore := s.rows.Events()
	if err := d.readValue(m); err != nil {
		return err
	}
	if !s.rows.Fits() {
		return ErrNoRoom
	}
	rows := s.rows.Events() - rowsBefore
	rejected := int64(len(s.rejects) - s.before.rejects)
	filtered := s.filtered - s.before.filtered
	switch events := rows + rejected + filtered; {
	case events != 1:
		s.discard()
		s.rows.Allow(m.Room)
		reason := fmt.Sprintf("the value holds %d events, and a key has one row; lakemill.source.format=value takes a list", events)
		s.rejectMessage(reason, revealsNothing)
	case rows == 1:
		return nil
	case filtered == 1 && m.Rowless:
		s.discard()
		return nil
	case filtered == 1:
		return s.deleteKey()
	}
	return d.deleteRejected(m)
}

func (d *Decoder) isOfBucket(m *Message) bool {
	return d.bucket != "" && m.Stream == kv.Stream(d.bucket) && m.Form == ""
}

// deleteRejected deletes the row of a key whose message became a reject. It leaves that out for a replay, which has been
// through here before, and for a batch that a hook has refused, since that must change no row.
func (d *Decoder) deleteRejected(m *Message) error {
	_, _, hasKey := kv.ParseSubject(m.Subject)
	if !d.isOfBucket(m) || !hasKey || m.Replayed || m.Refuse != "" {
		return nil
	}
	return d.sink.deleteKey()
}

// takeMarker is for a message that deletes its key.
func (s *sink) takeMarker() error {
	if s.refuse != "" {
		s.rejectMessage(s.refuse, revealsNothing)
		return nil
	}
	return s.deleteKey()
}

// deleteKey deletes the row of the message in hand. No transform sees that, since none may change the key.
func (s *sink) deleteKey() error {
	s.added.Reset()
	change, err := kv.Deletion(&s.message, &s.added)
	if err != nil {
		s.rejectMessage(err.Error(), revealsNothing)
		return nil //nolint:nilerr // it is the message's fault, and does not fail the table
	}
	reason, err := s.rows.Add(&change)
	if reason != "" {
		return fmt.Errorf("cannot delete its key: %s", reason)
	}
	return err
}

// readValue gives an empty value a row that has only its key, since that is how a bucket holds a set.
func (d *Decoder) readValue(m *Message) error {
	s := &d.sink
	s.wasEmpty = false
	if err := d.read(m); err != nil || !s.wasEmpty {
		return err
	}
	return s.take(new(tape.Tape).AppendObject(nil), s.message.Body)
}
