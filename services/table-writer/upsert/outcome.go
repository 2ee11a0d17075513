package upsert

import (
	"bytes"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// Outcome is what a batch does to the table. Its lists are in the order of the keys.
type Outcome struct {
	// Rows are the rows to add.
	Rows [][]byte
	// Replaced are the key tuples of the stored rows that go.
	Replaced [][]byte
	// Deleted are the keys that need a tombstone.
	Deleted []tombstones.Key
	// Truncated is set if every stored row goes. Replaced is then empty.
	Truncated bool
	// LiveRows counts the table's rows afterwards.
	LiveRows int64
	// At is the time of the merge, and so of its deletes.
	At time.Time

	table *Table
	// slots has the batch's keys, in order.
	slots []slot
	// replacedSearch is nil until searchReplaced has made it.
	replacedSearch *search
}

// collect fills the lists from the slots, once every event has been applied.
func (o *Outcome) collect() {
	ordered := len(o.table.ordering) > 0
	o.sizeLists()
	for i := range o.slots {
		s := &o.slots[i]
		if !s.changed {
			continue
		}
		existed := s.stored != nil
		if existed {
			o.Replaced = append(o.Replaced, s.stored)
			o.LiveRows--
		}
		if s.live {
			o.Rows = append(o.Rows, s.version.row)
			o.LiveRows++
		} else if existed || ordered {
			o.Deleted = append(o.Deleted, tombstones.Key{Row: s.tuple, Existed: existed})
		}
		// A version is a part of the slice of all events, which would otherwise stay in memory until the commit.
		s.version = nil
	}
}

// sizeLists makes room for Rows and Replaced at once. A list that grew would be in memory twice, at the merge's peak.
func (o *Outcome) sizeLists() {
	var rows, replaced int
	for i := range o.slots {
		s := &o.slots[i]
		if s.changed && s.live {
			rows++
		}
		if s.changed && s.stored != nil {
			replaced++
		}
	}
	o.Rows = slices.Grow(o.Rows, rows)
	o.Replaced = slices.Grow(o.Replaced, replaced)
}

// Committed takes the outcome into the index. snapshot is its commit, or nil if that is archived already. The index then
// stays as it is, until the next Open.
func (o *Outcome) Committed(snapshot *catalog.Snapshot) error {
	if snapshot == nil {
		return nil
	}
	t := o.table
	if o.Truncated {
		if err := t.index.Clear(); err != nil {
			return err
		}
	}
	for i := range o.slots {
		s := &o.slots[i]
		// An update that leaves the key tuple as it was, which is common with no ordering column, writes nothing.
		if !s.changed || s.live && bytes.Equal(s.tuple, s.stored) {
			continue
		}
		e := entry{tuple: s.tuple}
		if !s.live {
			e.deletedAt = o.At.UnixMilli()
		}
		if err := t.set(s.key, e); err != nil {
			return err
		}
	}
	t.state.SnapshotID = snapshot.ID
	t.state.Rows = o.LiveRows
	return t.save()
}
