package upsert

import (
	"bytes"
	"cmp"
	"context"
	"encoding/binary"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// Outcome is what a batch does to the table. Its lists are in the order of the keys.
type Outcome struct {
	// Rows are those to add, and Replaced the stubs of the stored rows that go.
	Rows, Replaced [][]byte
	Deleted        []tombstones.Key
	// Truncated is set if every stored row goes. Replaced then has none.
	Truncated bool
	// LiveRows counts the table's rows afterwards.
	LiveRows int64
	At       time.Time

	table *Table
	slots []slot
}

// slot is one key of the batch.
type slot struct {
	key []byte
	// stored is the stub of the key's row in the table, or nil. stub is that of its last version so far,
	// or of its delete, and nil if the key is unknown.
	stored, stub []byte
	// version is the last row that the batch has for the key, also if that was deleted since.
	version       *version
	live, changed bool
}

// version is a row that may still lack values of a stored one.
type version struct {
	row []byte
	// lacks are the indexes of those columns, and from the key of that row.
	lacks []int
	from  *slot
}

// event is a row of the batch.
type event struct {
	version
	stub []byte
	slot *slot
}

// Merge plays a batch's events against the index, in the order of the stream.
func (t *Table) Merge(ctx context.Context, batch rowbuild.Batch) (*Outcome, error) {
	o := &Outcome{table: t, At: time.Now(), LiveRows: t.mark.Rows}
	first := 0
	for i, op := range batch.Ops {
		if op == rowbuild.Truncate {
			first, o.Truncated, o.LiveRows = i+1, true, 0
		}
	}
	events := o.group(batch.Rows, first)
	if err := o.look(); err != nil {
		return nil, err
	}
	ops := batch.Ops[first:]
	for i := range events {
		e, from := &events[i], events[i].slot
		switch ops[i] {
		case rowbuild.Upsert:
			if i+1 < len(ops) && (ops[i+1] == rowbuild.OldKey || ops[i+1] == rowbuild.OldKeyGone) {
				from = events[i+1].slot
			}
			if !o.loses(e) {
				o.inherit(&e.version, batch.Unchanged[first+i], from)
				e.slot.version, e.slot.stub, e.slot.live, e.slot.changed = &e.version, e.stub, true, true
			}
		case rowbuild.Delete:
			if !o.loses(e) {
				e.slot.stub, e.slot.live, e.slot.changed = e.stub, false, true
			}
		case rowbuild.DeleteNow, rowbuild.OldKeyGone:
			if ops[i] == rowbuild.OldKeyGone && e.slot == events[i-1].slot {
				continue // it only spelled its key in another way
			}
			if e.slot.live, e.slot.changed = false, true; !o.loses(e) {
				e.slot.stub = e.stub
			}
		}
	}
	if err := o.fetchUnchanged(ctx); err != nil {
		return nil, err
	}
	// A value that was filled in may be part of the stub.
	toStub := row.Project(t.columns, t.Stub)
	for i := range batch.Unchanged {
		if i >= first && events[i-first].slot.version == &events[i-first].version && events[i-first].slot.live {
			events[i-first].slot.stub = toStub.Append(nil, events[i-first].row)
		}
	}
	o.collect()
	return o, nil
}

// group makes a slot for each key, and returns the events from the first on.
func (o *Outcome) group(rows *row.Buffer, first int) []event {
	type item struct {
		// head is the start of the key, which settles most comparisons.
		head  uint64
		key   []byte
		index int
	}
	t, count := o.table, rows.Len()-first
	events, items := make([]event, 0, count), make([]item, 0, count)
	toStub := row.Project(t.columns, t.Stub)
	var kept arena
	for r := range rows.All() {
		if first--; first >= 0 {
			continue
		}
		t.value = toStub.Append(t.value[:0], r)
		t.key = t.appendKey(t.key[:0], t.value)
		// Every key starts with the mark of a value that is not null.
		var head [8]byte
		copy(head[:], t.key[1:])
		items = append(items, item{binary.BigEndian.Uint64(head[:]), kept.keep(t.key), len(events)})
		events = append(events, event{version: version{row: r}, stub: kept.keep(t.value)})
	}
	slices.SortFunc(items, func(a, b item) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(a.key, b.key)
	})
	o.slots = make([]slot, 0, len(items))
	for i, each := range items {
		if i == 0 || !bytes.Equal(each.key, items[i-1].key) {
			o.slots = append(o.slots, slot{key: each.key})
		}
		events[each.index].slot = &o.slots[len(o.slots)-1]
	}
	return events
}

func (o *Outcome) look() error {
	if o.Truncated {
		return nil
	}
	var kept arena
	return o.table.index.Look(len(o.slots), func(i int) []byte { return o.slots[i].key }, func(i int, value []byte) {
		if e, s := parseEntry(value), &o.slots[i]; !o.table.expired(e, o.At) {
			if s.stub, s.live = kept.keep(e.stub), e.deletedAt == 0; s.live {
				s.stored = s.stub
			}
		}
	})
}

// loses reports whether an event's ordering value is below that of its key so far.
func (o *Outcome) loses(e *event) bool {
	t, s := o.table, e.slot
	if len(t.ordering) == 0 || s.stub == nil || !s.live && t.keep == 0 {
		return false
	}
	t.key, t.value = row.AppendSortKey(t.key[:0], t.Stub, t.ordering, e.stub), row.AppendSortKey(t.value[:0], t.Stub, t.ordering, s.stub)
	return bytes.Compare(t.key, t.value) < 0
}

func (o *Outcome) collect() {
	for i := range o.slots {
		s := &o.slots[i]
		if !s.changed {
			continue
		}
		if s.stored != nil {
			o.Replaced, o.LiveRows = append(o.Replaced, s.stored), o.LiveRows-1
		}
		if s.live {
			o.Rows, o.LiveRows = append(o.Rows, s.version.row), o.LiveRows+1
		} else if s.stored != nil || len(o.table.ordering) > 0 {
			o.Deleted = append(o.Deleted, tombstones.Key{Row: s.stub, Existed: s.stored != nil})
		}
	}
}

// Committed takes the outcome into the index. snapshot is its commit, or nil if that is archived already.
func (o *Outcome) Committed(snapshot *catalog.Snapshot) error {
	t := o.table
	if snapshot == nil {
		return nil
	}
	if o.Truncated {
		if err := t.index.Clear(); err != nil {
			return err
		}
	}
	for i := range o.slots {
		s := &o.slots[i]
		e := entry{stub: s.stub}
		if !s.live {
			e.deletedAt = o.At.UnixMilli()
		}
		// An update that leaves the stub as it was, which is common with no ordering field, writes nothing.
		if s.changed && (!s.live || !bytes.Equal(s.stub, s.stored)) {
			if err := t.set(s.key, e); err != nil {
				return err
			}
		}
	}
	t.mark.SnapshotID, t.mark.Rows = snapshot.ID, o.LiveRows
	return t.save()
}
