// Package parcel is how routed events get from the table that read them to their own table, each once.
//
// The source table stores the events of a batch as parcels: files in the warehouse, each for one table. Like a reject
// file, a parcel counts only once the batch has committed. That commit also moves the end of the parcel's chain, which
// is all that one shard of the source has ever sent to that table. A parcel has sections, numbered along the chain.
//
// After the commit, the source publishes a Notice for each section on the table's ingest subject. The table takes a
// section only if it is the next of its chain, and commits the section's number together with the rows. So a notice may
// be repeated or lost, and the bus holds none of the events. Package courier sends the notices, sends them again if they
// were lost, and deletes the parcels that have landed.
package parcel

import (
	"encoding/binary"
	"hash/crc32"
	"slices"
	"sync"

	"github.com/klauspost/compress/s2"
)

// A parcel's file is magic, and then for each section its size as a varint, and the packed section. That is the CRC-32C
// of the rest in four bytes, little-endian, and the section as a block of S2.
const (
	magic         = "lakemill parcel 1\n"
	checksumBytes = 4
	// fileBytes is the size from which a file takes no further section. Its table holds the whole file while it reads one.
	fileBytes = 4 << 20
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// File is the content of a parcel.
type File struct {
	Data     []byte
	Sections uint64
}

// blocks has buffers to compress into, which must be as large as a section.
var blocks = sync.Pool{New: func() any { return new([]byte) }}

func pack(section []byte) []byte {
	buffer := blocks.Get().(*[]byte)
	defer blocks.Put(buffer)
	block := s2.Encode((*buffer)[:cap(*buffer)], section)
	*buffer = block
	checksum := binary.LittleEndian.AppendUint32(nil, crc32.Checksum(block, castagnoli))
	return slices.Concat(checksum, block)
}

func filesOf(packed [][]byte) (files []File) {
	for _, section := range packed {
		if len(files) == 0 || len(files[len(files)-1].Data) >= fileBytes {
			files = append(files, File{Data: []byte(magic)})
		}
		file := &files[len(files)-1]
		file.Data = binary.AppendUvarint(file.Data, uint64(len(section)))
		file.Data = append(file.Data, section...)
		file.Sections++
	}
	return files
}

// FileOf makes a parcel of one section.
func FileOf(section *Section) File { return filesOf([][]byte{pack(section.data)})[0] }

// Unpack returns the section of a parcel's file that has an index, for Entries.
func Unpack(file []byte, index uint64) ([]byte, error) {
	in := cursor{rest: file}
	if string(in.bytes(uint64(len(magic)))) != magic {
		return nil, errDamaged
	}
	packed := in.bytes(in.number())
	for ; index > 0 && in.err == nil; index-- {
		packed = in.bytes(in.number())
	}
	if len(packed) < checksumBytes {
		return nil, errDamaged
	}
	block := packed[checksumBytes:]
	if crc32.Checksum(block, castagnoli) != binary.LittleEndian.Uint32(packed) {
		return nil, errDamaged
	}
	return s2.Decode(nil, block)
}
