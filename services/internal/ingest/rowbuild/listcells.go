package rowbuild

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Rows are walked only if their lists could have more cells than these, in all and in one row.
const (
	uncountedCells    = 1 << 31
	uncountedRowCells = 1 << 24
)

// listCells counts the cells in a batch's lists and maps. A file has a cell for each entry and each column below the
// list, also where the entry has no value. So a long list of small objects can be vast in a file, and becomes so
// afterwards if a later event adds columns to it.
type listCells struct {
	// cells is the count for all rows, and rowCells is at least that of any one row. Both are zero while the lists
	// are surely small.
	cells, rowCells int64

	// counted is the end of the rows that are in entries.
	counted row.Mark
	entries map[*Column]*entryCount
	// rowNumber is that of the row that is being walked.
	rowNumber int
}

// entryCount is how many entries one list column has.
type entryCount struct {
	total, mostInRow int64
	// inRow is the count in the row with the number rowNumber.
	inRow     int64
	rowNumber int
}

// update brings cells and rowCells up to date with the rows and the columns.
func (l *listCells) update(s *columns, rows *row.Buffer) {
	// An entry takes at least one byte of its row.
	widest := int64(s.widestList)
	if int64(rows.Size())*widest <= uncountedCells && int64(rows.Largest())*widest <= uncountedRowCells {
		return
	}
	if l.entries == nil {
		l.entries = map[*Column]*entryCount{}
	}
	for r := range rows.Since(l.counted) {
		l.rowNumber++
		l.walk(s.root, r, 0)
	}
	l.counted = rows.Mark()

	l.cells = 0
	l.rowCells = 0
	for list, count := range l.entries {
		l.cells += count.total * int64(list.leavesBelow)
		l.rowCells += count.mostInRow * int64(list.leavesBelow)
	}
}

// walk counts the entries in the value of c at r[at], and returns the offset after it.
func (l *listCells) walk(c *Column, r []byte, at int) int {
	if c.Kind.IsPrimitive() {
		return row.Skip(c.Field, r, at)
	}
	if c.Kind != schema.Struct {
		return l.walkEntries(c, r, at)
	}
	for {
		var index int
		index, at = row.Tag(r, at)
		if index < 0 {
			return at
		}
		at = l.walk(c.children[index], r, at)
	}
}

func (l *listCells) walkEntries(list *Column, r []byte, at int) int {
	var entries int64
	for ; r[at] != row.End; entries++ {
		marker := r[at]
		at++
		if list.Kind == schema.Map {
			at = l.walk(list.children[0], r, at)
		}
		if marker == row.Present {
			at = l.walk(list.Element(), r, at)
		}
	}

	count := l.entries[list]
	if count == nil {
		count = new(entryCount)
		l.entries[list] = count
	}
	if count.rowNumber != l.rowNumber {
		count.rowNumber = l.rowNumber
		count.inRow = 0
	}
	count.total += entries
	count.inRow += entries
	count.mostInRow = max(count.mostInRow, count.inRow)
	return at + 1
}
