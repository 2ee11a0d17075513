package upsert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// slot is one key of the batch, and what the events so far have made of it.
type slot struct {
	key []byte
	// stored is the key tuple of the key's row in the table, or nil if it has none.
	stored []byte
	// storedRow is that row's number, in a located index.
	storedRow locator.Row
	// tuple is the key tuple of the last version so far, or of its delete. It is nil while the key is unknown.
	tuple []byte
	// version is the last row that the batch has for the key, even if that was deleted since.
	version *version
	// live says that the key has a row, and changed that an event of the batch has taken effect.
	live    bool
	changed bool
}

// version is a row that may still lack the values of its unchanged columns.
type version struct {
	row []byte
	// lacks says where those values are. They are filled in only if the row is the last of its key.
	lacks []source
}

// event is a row of the batch.
type event struct {
	version
	tuple []byte
	slot  *slot
}

// Merge plays a batch's events against the index, in the order of the stream. It does not change the index.
// It returns ErrNoRoom if the rows need more than unchangedRoom bytes of unchanged values from the table.
func (t *Table) Merge(ctx context.Context, batch rowbuild.Batch, unchangedRoom int64) (*Outcome, error) {
	o := &Outcome{table: t, At: time.Now(), LiveRows: t.state.Rows, fromDebezium: batch.Drift != nil}
	// Only the events after the last truncate count.
	skipped := 0
	for i, op := range batch.Ops {
		if op == rowbuild.Truncate {
			skipped = i + 1
			o.Truncated = true
			o.LiveRows = 0
		}
	}

	events := o.groupByKey(batch.Rows, skipped)
	if err := o.lookUpSlots(); err != nil {
		return nil, err
	}
	o.apply(events, batch, skipped)
	if batch.EndsInDelete {
		if last := events[len(events)-1].slot; !last.live && last.version != nil {
			o.lastDeleted = last
		}
	}
	if err := o.fillUnchanged(ctx, unchangedRoom); err != nil {
		return nil, err
	}
	o.refreshTuples(events, batch, skipped)
	o.collect()
	return o, o.locateReplaced()
}

// sortKey is an event's key, for sorting.
type sortKey struct {
	// prefix is the start of the key, which settles most comparisons.
	prefix uint64
	key    []byte
	event  int
}

func compareKeys(a, b sortKey) int {
	if a.prefix != b.prefix {
		return cmp.Compare(a.prefix, b.prefix)
	}
	return bytes.Compare(a.key, b.key)
}

// groupByKey makes a slot for each key, and returns an event for each row after the skipped ones.
func (o *Outcome) groupByKey(rows *row.Buffer, skipped int) []event {
	t := o.table
	count := rows.Len() - skipped
	events := make([]event, 0, count)
	keys := make([]sortKey, 0, count)
	toTuple := row.Project(t.columns, t.TupleSchema)
	var kept arena
	for r := range rows.All() {
		if skipped > 0 {
			skipped--
			continue
		}
		t.valueBuffer = toTuple.Append(t.valueBuffer[:0], r)
		t.keyBuffer = t.appendKey(t.keyBuffer[:0], t.valueBuffer)
		// The first byte of every key only says that its value is not null.
		var prefix [8]byte
		copy(prefix[:], t.keyBuffer[1:])
		keys = append(keys, sortKey{prefix: binary.BigEndian.Uint64(prefix[:]), key: kept.keep(t.keyBuffer), event: len(events)})
		events = append(events, event{version: version{row: r}, tuple: kept.keep(t.valueBuffer)})
	}

	slices.SortFunc(keys, compareKeys)
	// The events point into slots, so it must never grow beyond this capacity.
	o.slots = make([]slot, 0, len(keys))
	for i, each := range keys {
		if i == 0 || !bytes.Equal(each.key, keys[i-1].key) {
			o.slots = append(o.slots, slot{key: each.key})
		}
		events[each.event].slot = &o.slots[len(o.slots)-1]
	}
	return events
}

// lookUpSlots starts each slot from what the index has for its key.
func (o *Outcome) lookUpSlots() error {
	if o.Truncated {
		return nil
	}
	var kept arena
	keyOf := func(i int) []byte { return o.slots[i].key }
	return o.table.keys.Lookup(len(o.slots), keyOf, func(i int, value []byte) {
		e := parseEntry(value)
		if o.table.expired(e, o.At) {
			return
		}
		s := &o.slots[i]
		s.tuple = kept.keep(e.tuple)
		s.live = !e.isTombstone()
		if s.live {
			s.stored = s.tuple
			s.storedRow = e.row
		}
	})
}

// apply lets each event take effect on its slot. events are the batch's rows after the skipped ones.
func (o *Outcome) apply(events []event, batch rowbuild.Batch, skipped int) {
	ops := batch.Ops[skipped:]
	for i := range events {
		e := &events[i]
		switch ops[i] {
		case rowbuild.Upsert:
			// An update that changed the key is followed by its old key, whose row has the unchanged values. If the new
			// key of a create has a row already, the change has come before, and that row has them.
			from := e.slot
			if i+1 < len(ops) && (ops[i+1] == rowbuild.OldKeyGone || ops[i+1] == rowbuild.OldKey && !e.slot.live) {
				from = events[i+1].slot
			}
			o.upsert(e, o.table.unchangedOf(&batch, skipped+i), from)
		case rowbuild.Delete:
			o.delete(e)
		case rowbuild.DeleteNow:
			o.deleteNow(e)
		case rowbuild.OldKeyGone:
			// If the old key has the upsert's slot, it is the same key written in another way.
			if e.slot != events[i-1].slot {
				o.deleteNow(e)
			}
		}
	}
}

func (o *Outcome) upsert(e *event, unchanged []unchangedValue, from *slot) {
	if o.loses(e) {
		return
	}
	e.inherit(unchanged, from)
	s := e.slot
	s.version = &e.version
	s.tuple = e.tuple
	s.live = true
	s.changed = true
}

func (o *Outcome) delete(e *event) {
	if o.loses(e) {
		return
	}
	s := e.slot
	s.tuple = e.tuple
	s.live = false
	s.changed = true
}

// deleteNow deletes the row whatever the event's ordering value. The tombstone gets the higher of the two values.
func (o *Outcome) deleteNow(e *event) {
	s := e.slot
	s.live = false
	s.changed = true
	if !o.loses(e) {
		s.tuple = e.tuple
	}
}

// loses reports whether an event's ordering value is below that of its key so far.
func (o *Outcome) loses(e *event) bool {
	t := o.table
	s := e.slot
	if len(t.ordering) == 0 || s.tuple == nil {
		return false
	}
	if !s.live && t.tombstoneLife == 0 {
		return false
	}
	return o.compareOrdering(e.tuple, s.tuple) < 0
}

// refreshTuples makes the key tuples of the rows with unchanged columns again, since a value that was filled in may be
// a part of them.
func (o *Outcome) refreshTuples(events []event, batch rowbuild.Batch, skipped int) {
	toTuple := row.Project(o.table.columns, o.table.TupleSchema)
	for i := range batch.Unchanged {
		if i < skipped {
			continue
		}
		e := &events[i-skipped]
		if e.slot.live && e.slot.version == &e.version {
			e.slot.tuple = toTuple.Append(nil, e.row)
		}
	}
}
