// Package locator is the part of a key index that knows each row's data file and position.
//
// A row gets a number when its file is added, and keeps it through every rewrite. The key index stores only that number.
// So a rewrite changes none of the keys, which lie in no useful order, but only the pages that say where each number is.
// Those take about three bytes for a row, and are rewritten in order.
package locator

import (
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/table-writer/upsert/index"
)

// Row is a row's number.
type Row uint64

// ErrLost means that a row has no place. The index is then wrong, and must be built again.
var ErrLost = errors.New("the key index has lost the place of a row")

// State must be saved with the index, after the locator's writes. A file that was added after the saved state does not
// count, since a crash may have kept only some of what belongs to it.
type State struct {
	// NextRow is the first row number that is free, and Files is the last file number that was given out.
	NextRow Row
	Files   uint64
}

// Maps are where a locator keeps its content.
type Maps struct {
	// Pages has each page by its number.
	Pages *index.Map
	// Paths has each file's path, and PageLists the pages that have its rows, by the file's number.
	Paths, PageLists *index.Map
}

// Locator is for one goroutine.
type Locator struct {
	maps  Maps
	state *State
	// numberOf and pathOf have the known files.
	numberOf map[string]uint64
	pathOf   map[uint64]string
}

// Open returns the locator that the maps hold. It keeps state up to date.
func Open(maps Maps, state *State) (*Locator, error) {
	l := &Locator{maps: maps, state: state, numberOf: map[string]uint64{}, pathOf: map[uint64]string{}}
	err := maps.Paths.Each(nil, func(key, path []byte) {
		if number := binary.BigEndian.Uint64(key); number <= state.Files {
			l.remember(number, string(path))
		}
	})
	return l, err
}

// Knows reports whether the rows of a data file have numbers.
func (l *Locator) Knows(path string) bool { return l.numberOf[path] != 0 }

func (l *Locator) remember(number uint64, path string) {
	l.numberOf[path] = number
	l.pathOf[number] = path
}

// Add numbers the rows of a new data file. The row at a position gets first plus that position.
func (l *Locator) Add(path string, rows int64) (first Row, err error) {
	first = l.state.NextRow
	l.state.NextRow += Row(rows)
	l.state.Files++
	file := l.state.Files

	var current page
	var pages []uint64
	for position := int64(0); position < rows; {
		number, slot := pageOf(first + Row(position))
		current = page{}
		if slot > 0 {
			if err := l.readPages([]uint64{number}, func(_ int, data []byte) { current.decode(data) }); err != nil {
				return 0, err
			}
		}
		for ; slot < pageRows && position < rows; slot++ {
			current[slot] = place{file: file, position: position}
			position++
		}
		if err := l.writePage(number, &current); err != nil {
			return 0, err
		}
		pages = append(pages, number)
	}
	return first, l.register(file, path, pages)
}

// register makes a file known. pages are those with its rows, in order.
func (l *Locator) register(file uint64, path string, pages []uint64) error {
	l.remember(file, path)
	if err := l.maps.PageLists.Set(numberKey(file), appendPageList(nil, pages)); err != nil {
		return err
	}
	return l.maps.Paths.Set(numberKey(file), []byte(path))
}

// readPages calls found for each of the pages that has a row.
func (l *Locator) readPages(numbers []uint64, found func(i int, data []byte)) error {
	return l.maps.Pages.Lookup(len(numbers), func(i int) []byte { return numberKey(numbers[i]) }, found)
}

// writePage removes a page that has no row.
func (l *Locator) writePage(number uint64, p *page) error {
	return l.maps.Pages.Set(numberKey(number), p.appendTo(nil))
}

// Find returns the positions of some rows, by the path of their data file. It sorts rows.
func (l *Locator) Find(rows []Row) (map[string][]int64, error) {
	slices.Sort(rows)
	var pages []uint64
	for _, row := range rows {
		if number, _ := pageOf(row); len(pages) == 0 || pages[len(pages)-1] != number {
			pages = append(pages, number)
		}
	}

	// A page that is missing leaves its rows, and all after them, in unread.
	unread := rows
	byFile := map[uint64][]int64{}
	var current page
	err := l.readPages(pages, func(i int, data []byte) {
		current.decode(data)
		for len(unread) > 0 {
			number, slot := pageOf(unread[0])
			if number != pages[i] {
				return
			}
			at := current[slot]
			byFile[at.file] = append(byFile[at.file], at.position)
			unread = unread[1:]
		}
	})
	if err != nil {
		return nil, err
	}
	if len(unread) > 0 {
		return nil, ErrLost
	}

	byPath := make(map[string][]int64, len(byFile))
	for file, positions := range byFile {
		path, known := l.pathOf[file]
		if !known {
			return nil, ErrLost
		}
		byPath[path] = positions
	}
	return byPath, nil
}
