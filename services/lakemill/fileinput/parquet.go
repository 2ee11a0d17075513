package fileinput

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"
)

// readParquet needs the footer first, so anything but a plain file is spooled.
func readParquet(original, in io.Reader, each func(Event) error) error {
	if file, ok := original.(io.ReaderAt); ok {
		if size, ok := parquetSize(file); ok {
			return readRowGroups(file, size, each)
		}
	}
	spool, err := os.CreateTemp("", "lakemill-*.parquet")
	if err != nil {
		return fmt.Errorf("cannot make a temporary copy: %w; set TMPDIR to a directory with room for it", err)
	}
	defer spool.Close()
	if os.Remove(spool.Name()) != nil { // Windows removes only what is closed
		defer func() { _, _ = spool.Close(), os.Remove(spool.Name()) }()
	}
	size, err := io.Copy(spool, in)
	if err != nil {
		return fmt.Errorf("cannot make a temporary copy in %s: %w", os.TempDir(), err)
	}
	return readRowGroups(spool, size, each)
}

// parquetSize reports false for a pipe, and for a file that is compressed as a whole.
func parquetSize(file io.ReaderAt) (int64, bool) {
	var magic [4]byte
	seeker, ok := file.(io.Seeker)
	if _, err := file.ReadAt(magic[:], 0); !ok || err != nil || string(magic[:]) != "PAR1" {
		return 0, false
	}
	size, err := seeker.Seek(0, io.SeekEnd)
	return size, err == nil
}

// guarded turns the panics that parquet-go has for damaged files into errors.
func guarded(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	return work()
}

func readRowGroups(in io.ReaderAt, size int64, each func(Event) error) error {
	var groups []parquet.RowGroup
	a := &assembler{types: map[string]string{}}
	err := guarded(func() error {
		file, err := parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err != nil {
			return err
		}
		groups = file.RowGroups()
		return a.plan(file)
	})
	if err != nil {
		return fmt.Errorf("cannot read it as Parquet: %w", err)
	}
	for _, group := range groups {
		if err := a.readRowGroup(group, each); err != nil {
			return err
		}
	}
	return nil
}

func (a *assembler) readRowGroup(group parquet.RowGroup, each func(Event) error) error {
	failed := func(err error) error { return fmt.Errorf("cannot read Parquet row %d: %w", a.done+1, err) }
	var rows parquet.Rows
	if err := guarded(func() error { rows = group.Rows(); return nil }); err != nil {
		return failed(err)
	}
	defer rows.Close()
	batch := make([]parquet.Row, 64)
	for left := group.NumRows(); left > 0; {
		var n int
		err := guarded(func() (err error) { n, err = rows.ReadRows(batch); return err })
		if err != nil && !errors.Is(err, io.EOF) {
			return failed(err)
		} else if n == 0 {
			return failed(errors.New("the file has fewer rows than its footer says"))
		}
		for _, values := range batch[:n] {
			if err := guarded(func() error { a.assemble(values); return nil }); err != nil {
				return failed(err)
			}
			left, a.done = left-1, a.done+1
			if err := each(typedEvent(a.out, a.done, a.types)); err != nil {
				return err
			}
		}
	}
	return nil
}
