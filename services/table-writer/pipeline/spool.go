package pipeline

import (
	"io"
	"os"
	"sync"
)

const spoolBlock = 256 << 10

var spoolBlocks = sync.Pool{New: func() any { return new([spoolBlock]byte) }}

// spool holds a file until it is stored. Its first block grows, so a small file takes little. The other blocks
// come from a pool, since fresh memory costs more to touch than a file costs to copy.
type spool struct {
	// mu keeps release apart from ReadAt. A request that was given up may still be reading when the blocks go to another file.
	mu     sync.RWMutex
	blocks [][]byte
	size   int64
}

func (s *spool) Write(p []byte) (int, error) {
	for rest := p; len(rest) > 0; {
		if s.size == 0 {
			s.blocks = append(s.blocks, nil)
		} else if s.size%spoolBlock == 0 {
			s.blocks = append(s.blocks, spoolBlocks.Get().(*[spoolBlock]byte)[:0])
		}
		last := &s.blocks[len(s.blocks)-1]
		n := min(len(rest), spoolBlock-len(*last))
		if needed := len(*last) + n; needed > cap(*last) {
			*last = append(make([]byte, 0, min(2*needed, spoolBlock)), *last...)
		}
		*last = append(*last, rest[:n]...)
		rest = rest[n:]
		s.size += int64(n)
	}
	return len(p), nil
}

func (s *spool) ReadAt(p []byte, offset int64) (n int, err error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if s.blocks == nil {
		return 0, os.ErrClosed
	}
	for n < len(p) {
		at := offset + int64(n)
		if at >= s.size {
			return n, io.EOF
		}
		n += copy(p[n:], s.blocks[at/spoolBlock][at%spoolBlock:])
	}
	return n, nil
}

func (s *spool) reader() *io.SectionReader { return io.NewSectionReader(s, 0, s.size) }

// held is the memory that the spool takes.
func (s *spool) held() (bytes int64) {
	for _, block := range s.blocks {
		bytes += int64(cap(block))
	}
	return bytes
}

// release lets others use the memory. Reads fail from then on.
func (s *spool) release() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, block := range s.blocks[min(1, len(s.blocks)):] {
		spoolBlocks.Put((*[spoolBlock]byte)(block[:spoolBlock]))
	}
	s.blocks = nil
}
