package fileinput

import (
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
)

// readParquet reads the original if that is a plain file. It spools anything else from in, since the footer comes first.
func readParquet(original, in io.Reader, each func(Event) error) error {
	if file, ok := original.(io.ReaderAt); ok {
		if size, ok := parquetSize(file); ok {
			return readParquetRows(file, size, each)
		}
	}

	spool, err := os.CreateTemp("", "lakemill-*.parquet")
	if err != nil {
		return fmt.Errorf("cannot make a temporary copy: %w; set TMPDIR to a directory with room for it", err)
	}
	defer spool.Close()
	if err := os.Remove(spool.Name()); err != nil {
		// Windows removes only what is closed.
		defer func() {
			_ = spool.Close()
			_ = os.Remove(spool.Name())
		}()
	}
	size, err := io.Copy(spool, in)
	if err != nil {
		return fmt.Errorf("cannot make a temporary copy in %s: %w", os.TempDir(), err)
	}
	return readParquetRows(spool, size, each)
}

// parquetSize reports false for a pipe, and for a file that is compressed as a whole.
func parquetSize(file io.ReaderAt) (int64, bool) {
	seeker, ok := file.(io.Seeker)
	if !ok {
		return 0, false
	}
	var magic [4]byte
	if _, err := file.ReadAt(magic[:], 0); err != nil || string(magic[:]) != "PAR1" {
		return 0, false
	}
	size, err := seeker.Seek(0, io.SeekEnd)
	return size, err == nil
}

// catchDamage turns the panics that parquet-go has for damaged files into errors.
func catchDamage(work func() error) (err error) {
	defer func() {
		if cause := recover(); cause != nil {
			err = fmt.Errorf("the file is damaged: %v", cause)
		}
	}()
	return work()
}

// rewriteAdvice is for a page that parquet-go cannot decode. Among sound ones, that is a version 2 page of only nulls whose
// writer has called its zero bytes compressed with snappy.
const rewriteAdvice = "the page is damaged, or is an empty one that some writers leave; in that case write the file again, as with " +
	`python -c "import pyarrow.parquet as p; p.write_table(p.read_table('in.parquet'), 'out.parquet')"`

func readParquetRows(in io.ReaderAt, size int64, each func(Event) error) error {
	// A small number in a list takes nine bytes of a row, and two of JSON.
	const longestRow = 5 * maxEvent
	var schema *parquetSchema
	var stored *datafile.ParquetRows
	err := catchDamage(func() error {
		file, err := parquet.OpenFile(in, size, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true))
		if err != nil {
			return err
		}
		stored = datafile.ReadAsStored(file, longestRow)
		schema, err = newParquetSchema(file)
		return err
	})
	if err != nil {
		return fmt.Errorf("cannot read it as Parquet: %w", err)
	}
	defer stored.Close()

	var printer rowPrinter
	for number := 1; ; number++ {
		var event Event
		err := catchDamage(func() error {
			row, err := stored.Next()
			if err != nil {
				return err
			}
			text := printer.print(schema.root, row)
			if len(row) > longestRow {
				event = broken(text, number, tooLarge)
				event.Types = schema.types
			} else {
				event = typedEvent(text, number, schema.types)
			}
			return nil
		})
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case errors.Is(err, datafile.ErrShortColumn):
			return fmt.Errorf("cannot read Parquet row %d: the file has fewer rows than its footer says", number)
		case errors.Is(err, parquet.ErrCorrupted):
			return fmt.Errorf("cannot read Parquet row %d: %w; the file is damaged, so copy or export it again", number, err)
		case err != nil:
			return fmt.Errorf("cannot read Parquet row %d: %w; %s", number, err, rewriteAdvice)
		}
		if err := each(event); err != nil {
			return err
		}
	}
}
