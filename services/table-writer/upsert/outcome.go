package upsert

import (
	"bytes"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// Outcome is what a batch does to the table. Merge fills its lists in the order of the keys.
type Outcome struct {
	// Rows are the rows to add.
	Rows [][]byte
	// Replaced are the key tuples of the stored rows that go.
	Replaced [][]byte
	// Holders are the data files with those rows. Only a located index knows them.
	Holders []Holder
	// Deleted are the keys that need a tombstone.
	Deleted []tombstones.Key
	// LastDeleted is the row that the batch's last event deletes, if the next event may need it and no data file has it.
	LastDeleted []byte
	// Truncated is set if every stored row goes. Replaced is then empty.
	Truncated bool
	// LiveRows counts the table's rows afterwards.
	LiveRows int64
	// Unavailable counts the unchanged values that no earlier row could give.
	Unavailable int64
	// At is the time of the merge, and so of its deletes.
	At time.Time

	table *Table
	// slots has the batch's keys, in order.
	slots []slot
	// fromDebezium is set if the batch has Debezium's events.
	fromDebezium bool
	// lastDeleted is the key of a delete that ends the batch, if the batch also has the row that it deletes.
	lastDeleted *slot
	// replacedSearch is nil until searchReplaced has made it.
	replacedSearch *search
}

// collect fills the lists from the slots, once every event has been applied.
func (o *Outcome) collect() {
	ordered := len(o.table.ordering) > 0
	o.sizeLists()
	if o.lastDeleted != nil {
		o.LastDeleted = o.lastDeleted.version.row
	}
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
		} else if existed || ordered || s == o.lastDeleted {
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

// locateReplaced fills in Holders.
func (o *Outcome) locateReplaced() error {
	t := o.table
	if !t.state.Located || len(o.Replaced) == 0 {
		return nil
	}
	rows := make([]locator.Row, 0, len(o.Replaced))
	for i := range o.slots {
		if s := &o.slots[i]; s.changed && s.stored != nil {
			rows = append(rows, s.storedRow)
		}
	}
	twins, err := t.twinsOf(rows)
	if err != nil {
		return err
	}
	o.LiveRows -= int64(len(twins))
	o.Holders, err = t.holdersOf(append(rows, twins...))
	return err
}

// Placement says where a commit has put the rows. Only a located index needs it.
type Placement struct {
	// Files are the data files that have the outcome's Rows, each in that order.
	Files []catalog.File
	// FileOfRow has each row's index in Files. It may be nil if there is one file.
	FileOfRow []uint32
	// Moves are those of the stored rows that the commit has rewritten.
	Moves rewrite.Moves
}

// Committed takes the outcome into the index. snapshot is its commit, or nil if that is archived already. The index then
// stays as it is, until the next Open.
func (o *Outcome) Committed(snapshot *catalog.Snapshot, placement *Placement) error {
	if snapshot == nil {
		return nil
	}
	t := o.table
	var err error
	if o.Truncated {
		err = t.clear()
	} else {
		err = t.beginChange(snapshot.ID)
	}
	if err != nil {
		return err
	}
	nextRow, err := o.numberRows(placement)
	if err != nil {
		return err
	}

	for i := range o.slots {
		s := &o.slots[i]
		// With no row numbers, an update that leaves the key tuple as it was writes nothing. That is common with no
		// ordering column.
		if !s.changed || !t.state.Located && s.live && bytes.Equal(s.tuple, s.stored) {
			continue
		}
		e := entry{tuple: s.tuple}
		if s.live {
			e.row = nextRow()
		} else {
			e.deletedAt = o.At.UnixMilli()
		}
		if err := t.set(s.key, e); err != nil {
			return err
		}
	}
	t.state.Rows = o.LiveRows
	return t.endChange(snapshot.ID)
}

// numberRows tells the locator of a commit's files. It returns a function that gives the number of each of Rows in turn.
func (o *Outcome) numberRows(placement *Placement) (nextRow func() locator.Row, err error) {
	places := o.table.places
	if places == nil {
		return func() locator.Row { return 0 }, nil
	}
	// Files that the index does not take in here are read by the next Open.
	if places.CanFollow(&placement.Moves) {
		if err := places.Follow(&placement.Moves); err != nil {
			return nil, err
		}
	}
	nextOfFile := make([]locator.Row, len(placement.Files))
	for i, file := range placement.Files {
		nextOfFile[i], err = places.Add(file.FilePath(), file.Count())
		if err != nil {
			return nil, err
		}
	}

	fileOfRow := placement.FileOfRow
	return func() locator.Row {
		var file uint32
		if fileOfRow != nil {
			file = fileOfRow[0]
			fileOfRow = fileOfRow[1:]
		}
		row := nextOfFile[file]
		nextOfFile[file]++
		return row
	}, nil
}
