package datafile

import (
	"errors"
	"io"

	"github.com/parquet-go/parquet-go"
)

// ErrShortColumn means that a Parquet file has fewer rows than its footer says.
var ErrShortColumn = errors.New("a column has fewer values than the file has rows")

// leafReader steps through the values of one column chunk.
type leafReader struct {
	column int
	pages  parquet.Pages
	page   parquet.Page
	reader parquet.ValueReader
	// values are some of the page's, and at is the index of the next.
	values []parquet.Value
	at     int
}

// readFailure is the value of a panic that carries an error of the file or the store up from the innermost loop.
type readFailure struct{ error }

func (l *leafReader) open(pages parquet.Pages, buffered int) {
	l.close()
	*l = leafReader{column: l.column, pages: pages, values: make([]parquet.Value, 0, buffered)}
}

func (l *leafReader) close() {
	if l.pages != nil {
		parquet.Release(l.page)
		_ = l.pages.Close() // nothing was written
	}
}

// peek returns the next value, and does not pass it.
func (l *leafReader) peek() *parquet.Value {
	if l.at >= len(l.values) && !l.more() {
		panic(readFailure{ErrShortColumn})
	}
	return &l.values[l.at]
}

// more reports whether the chunk has another value, and reads on if it must.
func (l *leafReader) more() bool {
	for l.at >= len(l.values) {
		if l.reader == nil {
			parquet.Release(l.page)
			var err error
			l.page, err = l.pages.ReadPage()
			if errors.Is(err, io.EOF) {
				return false
			}
			if err != nil {
				panic(readFailure{err})
			}
			l.reader = l.page.Values()
		}
		n, err := l.reader.ReadValues(l.values[:cap(l.values)])
		l.values = l.values[:n]
		l.at = 0
		if errors.Is(err, io.EOF) {
			l.reader = nil
		} else if err != nil {
			panic(readFailure{err})
		}
	}
	return true
}
