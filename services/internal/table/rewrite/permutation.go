package rewrite

import (
	"encoding/binary"
	"syscall"
)

// permutationEntry is the size of one row's entry in a permutation.
const permutationEntry = 8

// permutation has, for the rows in the order in which a sort took them, their places in its result. It is a scratch file
// that is mapped into memory, so the system can take its pages back.
type permutation struct{ entries []byte }

// newPermutation needs at least one row.
func newPermutation(scratch string, rows int64) (*permutation, error) {
	file, err := newSpool(scratch)
	if err != nil {
		return nil, err
	}
	// The mapping outlives the file's descriptor.
	defer file.close()

	// Writing zeros claims the disk space. A mapped page that found none would end the process.
	size := rows * permutationEntry
	zeros := make([]byte, min(size, 256<<10))
	for file.size < size {
		if _, err := file.Write(zeros[:min(size-file.size, int64(len(zeros)))]); err != nil {
			return nil, err
		}
	}
	if err := file.end(); err != nil {
		return nil, err
	}
	entries, err := syscall.Mmap(int(file.file.Fd()), 0, int(size), syscall.PROT_READ|syscall.PROT_WRITE, syscall.MAP_SHARED)
	if err != nil {
		return nil, scratchError(err)
	}
	return &permutation{entries: entries}, nil
}

func (p *permutation) set(taken, place int64) {
	binary.LittleEndian.PutUint64(p.entries[taken*permutationEntry:], uint64(place))
}

func (p *permutation) get(taken int64) int64 {
	return int64(binary.LittleEndian.Uint64(p.entries[taken*permutationEntry:]))
}

// close does nothing for a nil permutation.
func (p *permutation) close() {
	if p != nil {
		_ = syscall.Munmap(p.entries) // it fails only for memory that is not mapped
		p.entries = nil
	}
}
