// Package datafile writes rows as Iceberg data files, in Avro or Parquet, with field ids and column
// statistics, and reads such files back under any later schema.
package datafile

import (
	"errors"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Format is a file format, named as in the settings.
type Format string

// The formats.
const (
	Parquet Format = "parquet"
	Avro    Format = "avro"
)

// Writer encodes one file. Its memory does not grow with the file.
type Writer interface {
	// Write adds a row, which must have every required field.
	Write(row []byte) error
	// Aim makes Size exact enough to end the file near this size.
	Aim(size int64)
	// Size is about how large the file would be if it were closed now.
	Size() int64
	// Close finishes the file.
	Close() (Summary, error)
}

// Summary is what a manifest says about a file.
type Summary struct {
	Rows, Bytes int64
	// Columns has the statistics by field id. Fields inside lists and maps have none.
	Columns map[int]Column
	// Splits are the offsets at which a reader can start.
	Splits []int64
}

// Column is one column's statistics. The bounds are in Iceberg's binary form, and nil if unknown.
type Column struct {
	Nulls int64
	// NaNs is nil unless the column is a float or a double.
	NaNs         *int64
	Lower, Upper []byte
}

// NewWriter starts a file of rows that have the given schema.
func NewWriter(format Format, out io.Writer, root *schema.Field) (Writer, error) {
	if format == Avro {
		return newAvroWriter(&countingWriter{out: out}, root)
	}
	return newParquetWriter(&countingWriter{out: out}, root)
}

// Read calls each with every row of a file, as a row of root: columns are matched by field id, and
// those that the file lacks are null. A row is valid only during its call.
func Read(format Format, file *io.SectionReader, root *schema.Field, each func(row []byte) error) error {
	return ReadMapped(format, file, root, nil, each)
}

// ReadMapped is Read for a file whose fields may have no ids. They get those of the mapping, and one that it does not
// name is passed over. With a nil mapping, or one that names none of them, it returns ErrUnmapped.
func ReadMapped(format Format, file *io.SectionReader, root *schema.Field, mapping schema.Mapping, each func(row []byte) error) error {
	switch format {
	case Avro:
		return readAvro(file, root, rootNaming(mapping), each)
	case Parquet:
		return readParquet(file, root, rootNaming(mapping), each)
	}
	return fmt.Errorf("lakemill does not read %s files", format)
}

// ErrRounded means that a long could not be read as a double without changing it.
var ErrRounded = errors.New("a whole number is too large for a double")

// ExactInDouble reports whether a double holds n without rounding.
func ExactInDouble(n int64) bool {
	f := float64(n)
	return f < 1<<63 && int64(f) == n
}

// matching finds, among fields by id, the one that holds the values of f.
func matching[T any](byID map[int]T, f *schema.Field) (T, bool) {
	found, ok := byID[f.ID]
	if !ok && f.Was != 0 {
		found, ok = byID[f.Was]
	}
	return found, ok
}

// recoverDamage turns the panic of a reader that ran off its input into an error. Checking every offset
// instead would slow the reading of all sound files. It leaves alone a panic of the caller's own callback.
func recoverDamage(err *error, inCallback *bool) {
	if *inCallback {
		return
	}
	cause := recover()
	if failure, ok := cause.(readFailure); ok {
		*err = failure.error
	} else if cause != nil {
		*err = fmt.Errorf("the file's content does not match its schema (%v)", cause)
	}
}

// wideDecimal extends a big-endian two's complement number to the 16 bytes of a row.
func wideDecimal(value []byte) (wide [16]byte) {
	if len(value) > 0 && value[0] >= 0x80 {
		for i := range wide {
			wide[i] = 0xff
		}
	}
	copy(wide[16-len(value):], value)
	return wide
}

type countingWriter struct {
	out   io.Writer
	count int64
	err   error
}

// write keeps the first error, and does nothing after it.
func (w *countingWriter) write(data []byte) {
	if w.err == nil {
		_, w.err = w.out.Write(data)
		w.count += int64(len(data))
	}
}
