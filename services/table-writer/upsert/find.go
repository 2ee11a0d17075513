package upsert

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"unsafe"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// Keeps returns a function that reports whether a stored row, in the batch's columns, stays.
func (o *Outcome) Keeps() func(r []byte) bool {
	t := o.table
	replaced := o.searchReplaced()
	toTuple := row.Project(t.columns, t.TupleSchema)
	return func(r []byte) bool {
		t.valueBuffer = toTuple.Append(t.valueBuffer[:0], r)
		return replaced.slotOf(t.valueBuffer) == nil
	}
}

// searchReplaced returns the search for the replaced rows. It is made once, since it is as large as the batch.
func (o *Outcome) searchReplaced() *search {
	if o.replacedSearch != nil {
		return o.replacedSearch
	}
	slots := make([]*slot, 0, len(o.Replaced))
	for i := range o.slots {
		if s := &o.slots[i]; s.changed && s.stored != nil {
			slots = append(slots, s)
		}
	}
	o.replacedSearch = newSearch(o.table, slots)
	return o.replacedSearch
}

// search looks in data files for the stored rows of some keys.
type search struct {
	table *Table
	// slots are in the order of their keys.
	slots []*slot
	byKey map[string]*slot
	// partitions are those of the rows, or nil if they can be anywhere.
	partitions map[string]bool
}

func newSearch(t *Table, slots []*slot) *search {
	byKey := make(map[string]*slot, len(slots))
	for _, s := range slots {
		// A slot's key never changes, so the map needs no copy of it.
		byKey[unsafe.String(unsafe.SliceData(s.key), len(s.key))] = s
	}
	return &search{table: t, slots: slots, byKey: byKey, partitions: partitionsOf(t, slots)}
}

// partitionsOf returns nil if the index has no row for one of the keys.
func partitionsOf(t *Table, slots []*slot) map[string]bool {
	partitions := map[string]bool{}
	var previous []byte
	for i, s := range slots {
		if s.stored == nil {
			return nil
		}
		// Neighbours often share a partition, and comparing that is cheaper than working out its values.
		partition := t.splitter.Key(s.stored)
		if i > 0 && bytes.Equal(partition, previous) {
			continue
		}
		partitions[t.spec.Key(t.splitter.Values())] = true
		previous = append(previous[:0], partition...)
	}
	return partitions
}

// slotOf returns nil if the key tuple's key is not searched for.
func (s *search) slotOf(tuple []byte) *slot {
	t := s.table
	t.keyBuffer = t.appendKey(t.keyBuffer[:0], tuple)
	return s.byKey[string(t.keyBuffer)]
}

// mayHold reports whether a file can have one of the keys, by its partition and by its bounds of the key's first column.
func (s *search) mayHold(file catalog.File) bool {
	t := s.table
	if !file.IsData() {
		return false
	}
	if s.partitions != nil && int(file.SpecID()) == t.spec.ID && !s.partitions[t.head.PartitionKey(file)] {
		return false
	}

	low, high := file.Range(t.key[0].Last())
	at, _ := slices.BinarySearchFunc(s.slots, low, func(each *slot, low []byte) int { return bytes.Compare(each.key, low) })
	if at == len(s.slots) {
		return false
	}
	// A key goes on after its first column, so one that starts with the upper bound is within it too.
	lowest := s.slots[at].key
	return high == nil || bytes.Compare(lowest, high) <= 0 || bytes.HasPrefix(lowest, high)
}

// errFound ends the reading of a file early.
var errFound = errors.New("found")

// holds reports whether a file has a row with one of the keys.
func (s *search) holds(ctx context.Context, file catalog.File) (bool, error) {
	if !s.mayHold(file) {
		return false, nil
	}
	err := scan.File(ctx, s.table.head, file, s.table.TupleSchema, func(tuple []byte) error {
		if s.slotOf(tuple) != nil {
			return errFound
		}
		return nil
	})
	if errors.Is(err, errFound) {
		return true, nil
	}
	return false, err
}
