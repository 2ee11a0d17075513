package upsert

import (
	"encoding/binary"
	"encoding/json"
	"slices"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// This file has what a table's index stores.

// The numbers of an index's maps.
const (
	keysMap = iota
	twinsMap
	pagesMap
	pathsMap
	pageListsMap
)

// storedIndex is a table's index with its state.
type storedIndex struct {
	index *index.Index
	state indexState
	// keys has an entry for each key.
	keys *index.Map
	// twins has the further rows of the keys that have several, which only an engine can cause. Its keys are twinKeys.
	twins *index.Map
	// places is nil unless the index is located.
	places *locator.Locator
}

// indexState says which version of which table an index is of. It is stored with the index, as JSON with these names.
type indexState struct {
	TableID string
	// Signature changes with the format and the meaning of the index's keys and values.
	Signature  string
	SnapshotID int64
	// Toward is a later snapshot, some of whose changes may be in the index, or 0.
	Toward int64
	Rows   int64
	// PrunedAt is when expired tombstones were last removed, or zero if there has been no tombstone since.
	PrunedAt time.Time

	Located  bool
	Places   locator.State
	HasTwins bool
}

// hasUndoneChanges reports whether the index may have a part of a commit that was rolled back. missed are main's
// snapshots after SnapshotID.
func (s indexState) hasUndoneChanges(missed []*catalog.Snapshot) bool {
	if s.Toward == 0 || s.Toward == s.SnapshotID {
		return false
	}
	return !slices.ContainsFunc(missed, func(snapshot *catalog.Snapshot) bool { return snapshot.ID == s.Toward })
}

// openIndex leaves the state empty if none is stored.
func openIndex(indexes *index.Store, table string) (*storedIndex, error) {
	x := indexes.Index(table)
	s := &storedIndex{index: x, keys: x.Map(keysMap), twins: x.Map(twinsMap)}
	stored, err := x.State()
	if err != nil {
		return nil, err
	}
	if err := json.Unmarshal(stored, &s.state); err != nil {
		s.state = indexState{}
	}
	return s, s.openPlaces()
}

func (s *storedIndex) openPlaces() (err error) {
	s.places = nil
	if s.state.Located {
		maps := locator.Maps{Pages: s.index.Map(pagesMap), Paths: s.index.Map(pathsMap), PageLists: s.index.Map(pageListsMap)}
		s.places, err = locator.Open(maps, &s.state.Places)
	}
	return err
}

// clear empties the index. Until the next save it has no stored state, and so counts as missing.
func (s *storedIndex) clear() error {
	if err := s.index.Clear(); err != nil {
		return err
	}
	s.state = indexState{TableID: s.state.TableID, Signature: s.state.Signature, Located: s.state.Located}
	return s.openPlaces()
}

// beginChange must come before the writes that take in a snapshot. A crash may keep only some of them. Catching up
// completes them, unless the snapshot has been rolled back.
func (s *storedIndex) beginChange(snapshotID int64) error {
	s.state.Toward = snapshotID
	return s.save()
}

// endChange saves an index that has the rows of a snapshot.
func (s *storedIndex) endChange(snapshotID int64) error {
	s.state.SnapshotID = snapshotID
	s.state.Toward = 0
	return s.save()
}

func (s *storedIndex) save() error {
	data, err := json.Marshal(s.state)
	if err != nil {
		return err
	}
	return s.index.Save(data)
}

// entry is an index's value for a key.
type entry struct {
	tuple []byte
	// deletedAt is 0 for a live row. For a tombstone it is the time of the delete, in Unix milliseconds.
	deletedAt int64
	// row is the number of a live row in a located index.
	row locator.Row
}

func (e entry) isTombstone() bool { return e.deletedAt != 0 }

// appendTo appends the tuple behind one number, whose lowest bit tells a tombstone's time from a row's number.
func (e entry) appendTo(value []byte) []byte {
	head := uint64(e.row) << 1
	if e.isTombstone() {
		head = uint64(e.deletedAt)<<1 | 1
	}
	value = binary.AppendUvarint(value, head)
	return append(value, e.tuple...)
}

func parseEntry(value []byte) entry {
	head, size := binary.Uvarint(value)
	if head&1 == 1 {
		return entry{tuple: value[size:], deletedAt: int64(head >> 1)}
	}
	return entry{tuple: value[size:], row: locator.Row(head >> 1)}
}
