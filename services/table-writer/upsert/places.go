package upsert

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
	"github.com/lakemill/lakemill/services/table-writer/upsert/locator"
)

// This file keeps a located index in step with the table's files, and finds rows by it.

// numberedFile is a data file, with the number of its first row.
type numberedFile struct {
	catalog.File
	first locator.Row
}

// unknownFiles returns the live data files whose rows have no numbers.
func (t *Table) unknownFiles() (unknown []catalog.File) {
	for _, file := range t.files {
		if file.IsData() && !t.places.Knows(file.FilePath()) {
			unknown = append(unknown, file)
		}
	}
	return unknown
}

// matchFiles makes the index forget the files that have left the table, and reads the keys of those that have come.
// It returns the latter.
func (t *Table) matchFiles(ctx context.Context) (added []numberedFile, err error) {
	live := make(map[string]bool, len(t.files))
	for _, file := range t.files {
		live[file.FilePath()] = true
	}
	gone := t.places.Gone(func(path string) bool { return live[path] })
	if err := t.places.Forget(gone); err != nil {
		return nil, err
	}

	for _, file := range t.unknownFiles() {
		first, err := t.places.Add(file.FilePath(), file.Count())
		if err != nil {
			return nil, err
		}
		added = append(added, numberedFile{File: file, first: first})
	}
	err = t.eachKey(ctx, added, func(key []byte, e entry) error {
		t.state.Rows++
		return t.set(key, e)
	})
	return added, err
}

// eachKey calls each with the key and the entry of every row of some files that is not deleted.
func (t *Table) eachKey(ctx context.Context, files []numberedFile, each func(key []byte, e entry) error) error {
	if len(files) == 0 {
		return nil
	}
	deletes := scan.NewDeletes(t.head, t.files)
	for _, file := range files {
		err := deletes.Rows(ctx, file.File, t.TupleSchema, func(position int64, tuple []byte) error {
			t.keyBuffer = t.appendKey(t.keyBuffer[:0], tuple)
			return each(t.keyBuffer, entry{tuple: tuple, row: file.first + locator.Row(position)})
		})
		if err != nil {
			return err
		}
	}
	return nil
}

// Holder is a data file with rows that a batch replaces or deletes.
type Holder struct {
	File catalog.File
	// Positions are those of the rows, in no order.
	Positions []int64
}

// holdersOf returns the files with some rows, in the order of their commits.
func (t *Table) holdersOf(rows []locator.Row) ([]Holder, error) {
	byPath, err := t.places.Find(rows)
	if errors.Is(err, locator.ErrLost) {
		// The next try builds the index again.
		clearErr := t.clear()
		return nil, fault.New(fault.Retryable, errors.Join(err, clearErr), "")
	}
	if err != nil {
		return nil, err
	}

	var holders []Holder
	for _, file := range t.files {
		if positions := byPath[file.FilePath()]; positions != nil {
			holders = append(holders, Holder{File: file, Positions: positions})
		}
	}
	return holders, nil
}

// DeleteFiles returns the table's delete files. It needs a located index.
func (t *Table) DeleteFiles() []catalog.File {
	return slices.DeleteFunc(slices.Clone(t.files), catalog.File.IsData)
}

// Follow moves the rows in a table's index as a compaction has, which committed as a snapshot of head. No other goroutine
// may use that index meanwhile. If the index is not up to it, it stays as it is, and the next Open reads the new files.
func Follow(indexes *index.Store, head *catalog.Table, snapshotID int64, moves *rewrite.Moves) error {
	s, err := openIndex(indexes, string(head.Name))
	if err != nil {
		return err
	}
	if s.state.TableID != head.UUID || !s.state.Located || s.state.Toward != 0 || !s.places.CanFollow(moves) {
		return nil
	}
	if err := s.beginChange(snapshotID); err != nil {
		return err
	}
	if err := s.places.Follow(moves); err != nil {
		return err
	}

	// An index that has missed commits must still catch up from where it was.
	reached := s.state.SnapshotID
	if snapshot := head.Snapshot(snapshotID); snapshot != nil && snapshot.Parent() == reached {
		reached = snapshotID
	}
	return s.endChange(reached)
}
