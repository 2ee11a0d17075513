package rewrite

import (
	"bufio"
	"errors"
	"io"
	"os"

	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// spool is a scratch file that is written once and then read. It has no name from the start, so
// not even a crash leaves it behind.
type spool struct {
	file   *os.File
	buffer *bufio.Writer
	size   int64
}

func scratchError(err error) error {
	if err == nil {
		return nil
	}
	return fault.New(fault.Retryable, err, "point --data at a folder that can be written and has room")
}

func newSpool(folder string) (*spool, error) {
	if err := os.MkdirAll(folder, 0o755); err != nil {
		return nil, scratchError(err)
	}
	file, err := os.CreateTemp(folder, "spool-")
	if err != nil {
		return nil, scratchError(err)
	}
	if err := os.Remove(file.Name()); err != nil {
		return nil, scratchError(errors.Join(err, file.Close()))
	}
	return &spool{file: file, buffer: bufio.NewWriterSize(file, 256<<10)}, nil
}

func (s *spool) Write(p []byte) (int, error) {
	n, err := s.buffer.Write(p)
	s.size += int64(n)
	return n, scratchError(err)
}

// end flushes the spool, after which it can only be read.
func (s *spool) end() error {
	err := s.buffer.Flush()
	s.buffer = nil
	return scratchError(err)
}

func (s *spool) content() *io.SectionReader { return io.NewSectionReader(s.file, 0, s.size) }

func (s *spool) close() { _ = s.file.Close() }
