package upsert

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// search is some keys whose stored rows are looked for.
type search struct {
	*Table
	// slots are in the order of their keys.
	slots []*slot
	byKey map[string]*slot
	// partitions are those of the rows, or nil if they can be anywhere.
	partitions map[string]bool
}

func (t *Table) search(slots []*slot) *search {
	s := &search{Table: t, slots: slots, byKey: make(map[string]*slot, len(slots)), partitions: map[string]bool{}}
	var last []byte
	for i, each := range slots {
		if s.byKey[string(each.key)] = each; each.stored == nil {
			s.partitions = nil
		} else if key := t.splitter.Key(each.stored); s.partitions != nil && (i == 0 || !bytes.Equal(key, last)) {
			s.partitions[t.spec.Key(t.splitter.Values())], last = true, append(last[:0], key...)
		}
	}
	return s
}

func (s *search) slotOf(stub []byte) *slot {
	s.key = s.appendKey(s.key[:0], stub)
	return s.byKey[string(s.key)]
}

var errFound = errors.New("found")

// mayHold goes by a file's partition and bounds.
func (s *search) mayHold(file catalog.File) bool {
	if !file.IsData() || s.partitions != nil && int(file.SpecID()) == s.spec.ID && !s.partitions[s.head.PartitionKey(file)] {
		return false
	}
	low, high := file.Range(s.layout.key[0].Last())
	next, _ := slices.BinarySearchFunc(s.slots, low, func(each *slot, low []byte) int { return bytes.Compare(each.key, low) })
	return next < len(s.slots) && (high == nil || bytes.Compare(s.slots[next].key, high) <= 0 || bytes.HasPrefix(s.slots[next].key, high))
}

// holds reports whether a file has a row with one of the keys.
func (s *search) holds(ctx context.Context, file catalog.File) (bool, error) {
	if !s.mayHold(file) {
		return false, nil
	}
	err := scan.File(ctx, s.head, file, s.Stub, func(stub []byte) error {
		if s.slotOf(stub) != nil {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}

func (o *Outcome) replaced() *search {
	slots := make([]*slot, 0, len(o.Replaced))
	for i := range o.slots {
		if s := &o.slots[i]; s.changed && s.stored != nil {
			slots = append(slots, s)
		}
	}
	return o.table.search(slots)
}

// Holders returns the data files that have a row which is replaced, and the table's delete files.
func (o *Outcome) Holders(ctx context.Context) (holders, deletes []catalog.File, err error) {
	s := o.replaced()
	files, err := s.head.LiveFiles(ctx, s.head.Current())
	for i := 0; i < len(files) && err == nil; i++ {
		var holds bool
		if !files[i].IsData() {
			deletes = append(deletes, files[i])
		} else if holds, err = s.holds(ctx, files[i]); holds {
			holders = append(holders, files[i])
		}
	}
	return holders, deletes, err
}

// Locate calls each with the data files that have rows which are replaced, and where in them those are.
// Rows that are deleted already do not count.
func (o *Outcome) Locate(ctx context.Context, each func(data catalog.File, positions []int64) error) error {
	s := o.replaced()
	files, err := s.head.LiveFiles(ctx, s.head.Current())
	deletes := scan.NewDeletes(s.head, files)
	for i := 0; i < len(files) && err == nil; i++ {
		if !s.mayHold(files[i]) {
			continue
		}
		var positions []int64
		position := int64(-1)
		if err = scan.File(ctx, s.head, files[i], s.Stub, func(stub []byte) error {
			if position++; s.slotOf(stub) != nil {
				positions = append(positions, position)
			}
			return nil
		}); err != nil || positions == nil {
			continue
		}
		var gone scan.Bitmap
		gone, _, err = deletes.Gone(ctx, files[i])
		if positions = slices.DeleteFunc(positions, gone.Has); err == nil && len(positions) > 0 {
			err = each(files[i], positions)
		}
	}
	return err
}

// Keeps returns the test for a stored row, in the batch's columns, that is not replaced.
func (o *Outcome) Keeps() func(r []byte) bool {
	s := o.replaced()
	toStub := row.Project(s.columns, s.Stub)
	return func(r []byte) bool {
		s.value = toStub.Append(s.value[:0], r)
		return s.slotOf(s.value) == nil
	}
}
