package decode

import (
	"errors"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope/plain"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// This file has the way of one event, from its format to the row builder:
//
//	take ─▶ unnest ─▶ open ─▶ judge ─▶ land
//	                            └────▶ send, to another table
//
// Wherever it ends, the event becomes exactly one of a row, a reject, a routed event and a count of filtered events.

// take makes the rows of a value that a format has found.
func (s *sink) take(value tape.Value, original []byte) error {
	if !s.rows.HasRoomFor(value) {
		return ErrNoRoom
	}
	if len(s.form.Fields) > 0 {
		return s.takeNumbered(value)
	}
	in := incoming{bundle: s.form.unbundle(value), original: original, unnested: s.form.Stage == stageElement}
	if !s.own.transforms.Unnests() || s.form.Stage == stageElement || s.form.Stage == stageRow {
		return s.takeEvent(&in)
	}

	list, err := s.own.transforms.Unnest(value)
	if err != nil {
		s.rejectUnopened(err.Error(), revealsNothing, &in)
		return nil //nolint:nilerr // it is the event's fault, and does not fail the table
	}
	for element := range list.Elements() {
		if err := s.takeEvent(&incoming{bundle: bundle{event: element, parent: value}, unnested: true}); err != nil {
			return err
		}
	}
	return nil
}

// takeEvent leaves the event's tape as it was.
func (s *sink) takeEvent(in *incoming) error {
	t := in.event.Tape
	mark := t.Mark()
	err := s.dispatch(in)
	s.Spend(s.own.transforms.Work())
	if err == nil && (t.IsFull() || s.Spare() < 0) {
		err = ErrNoRoom
	}
	t.Truncate(mark)
	return err
}

func (s *sink) dispatch(in *incoming) error {
	o := &s.opened
	malformed := s.own.open(o, in, &s.current)
	switch {
	case in.event.Tape.IsFull():
		return ErrNoRoom
	case malformed != nil && o.Row.Kind() != tape.Object:
		s.rejectUnopened(malformed.Error(), mayQuoteValues, in)
		return nil
	case malformed != nil:
		s.rejectUnshaped(malformed.Error(), in, o)
		return nil
	case o.Skip:
		return nil
	case o.routed || !s.own.transforms.Judges():
		return s.land(in, o)
	}
	return s.judge(in, o)
}

// judge filters and routes an event.
func (s *sink) judge(in *incoming, o *opened) error {
	transforms := s.own.transforms
	deletes, err := s.deletes(o)
	if err != nil {
		return err
	}
	var keeps bool
	if deletes {
		keeps, err = transforms.KeepsDelete(&o.event)
	} else {
		keeps, err = transforms.Keeps(&o.event)
	}
	if err != nil {
		s.rejectUnshaped(err.Error(), in, o)
		return nil //nolint:nilerr // it is the event's fault, and does not fail the table
	}
	if !keeps {
		s.filtered++
		return nil
	}
	if !transforms.Routes() {
		return s.land(in, o)
	}
	return s.route(in, o)
}

// deletes reports whether an event is a delete or a truncate. Whether a mark deletes is for the event's table to say. A
// marked event that has no table counts as a delete, so that route rejects it.
func (s *sink) deletes(o *opened) (bool, error) {
	if !s.own.transforms.Routes() || o.FromDatabase {
		return o.Op != rowbuild.Upsert, nil
	}
	if o.Op == rowbuild.Upsert && !plain.MarksDelete(o.Row) {
		return false, nil
	}
	table, unroutable := s.own.transforms.Route(&o.event)
	if unroutable != nil {
		return true, nil //nolint:nilerr // route makes the reject
	}
	if table == s.router.Own {
		return o.Op != rowbuild.Upsert, nil
	}
	to, err := s.router.destinationOf(table)
	return to == nil || len(to.table.Key) > 0, err
}

// land makes the rows of an event that is for the decoder's own table.
func (s *sink) land(in *incoming, o *opened) error {
	refusal := s.own.shape(o)
	if s.oldRows {
		return s.addOldRow(o)
	}
	if s.refuse != "" {
		refusal = errors.New(s.refuse)
	}
	var change, oldKey rowbuild.Change
	if refusal == nil {
		change, oldKey, refusal = s.own.table.Changes(&o.Action)
	}
	if refusal != nil {
		s.rejectShaped(refusal.Error(), in, o)
		return nil
	}

	reason, err := s.addRow(&change)
	if reason != "" {
		s.rejectShaped(reason, in, o)
	}
	if reason != "" || err != nil || !oldKey.Row.Exists() {
		return err
	}
	// An old key that cannot be read names no row, so its reason is of no interest.
	_, err = s.addRow(&oldKey)
	return err
}

// addOldRow adds the row that an event replaces or deletes, if the event has it.
func (s *sink) addOldRow(o *opened) error {
	old := o.Before
	if o.Op != rowbuild.Upsert || plain.MarksDelete(o.Row) {
		old = o.Row
	}
	if !old.Exists() {
		return nil
	}
	_, err := s.addRow(&rowbuild.Change{Op: rowbuild.Upsert, Row: old, Types: o.Types})
	return err
}

func (s *sink) addRow(change *rowbuild.Change) (reason string, err error) {
	// The envelope and the transforms may have added to the tape.
	if change.Row.At > 0 && !s.rows.HasRoomFor(change.Row) {
		return "", ErrNoRoom
	}
	return s.rows.Add(change)
}
