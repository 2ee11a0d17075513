// Package input reads the files that people publish, as a stream of JSON events.
package input

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// ErrAmbiguous means that the file can be read in more than one way, and that a flag must settle it.
var ErrAmbiguous = errors.New("the file is ambiguous")

// Options say how to read one file.
type Options struct {
	// Name is the file's, or "-".
	Name string
	// Notice is told of what was assumed.
	Notice func(string)
}

// Event is one event, valid only during its call.
type Event struct {
	JSON []byte
	Line int
	// Problem is set if JSON is only the text that could not be read.
	Problem string
}

// Read calls each with every event of a file.
func Read(file io.Reader, _ Options, each func(Event) error) error {
	in := bufio.NewReaderSize(file, 256<<10)
	if magic, _ := in.Peek(2); bytes.Equal(magic, []byte{0x1f, 0x8b}) {
		unzipped, err := gzip.NewReader(in)
		if err != nil {
			return fmt.Errorf("cannot unpack it: %w", err)
		}
		in = bufio.NewReaderSize(unzipped, 256<<10)
	}
	lines := bufio.NewScanner(transform.NewReader(in, unicode.BOMOverride(transform.Nop)))
	lines.Buffer(nil, 64<<20)
	for line := 1; lines.Scan(); line++ {
		if text := bytes.TrimSpace(lines.Bytes()); len(text) > 0 {
			if err := each(Event{JSON: text, Line: line}); err != nil {
				return err
			}
		}
	}
	return lines.Err()
}
