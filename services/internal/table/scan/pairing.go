package scan

import (
	"cmp"
	"context"
	"encoding/binary"
	"math/rand/v2"
	"os"
	"slices"

	"github.com/zeebo/xxh3"
)

const (
	// rowsPerBucket is how many rows are paired at once, in about 16 MiB.
	rowsPerBucket = 250_000
	// noteSize is the bytes of a note: a row's hash, and then its place.
	noteSize = 24
	// chunkSize is the bytes of notes that a bucket collects before they go to the file.
	chunkSize = 256 * noteSize
)

// The two sides of a Difference.
const (
	leftSide = iota
	arrivedSide
)

// pairing finds the rows of one side that have an equal on the other, in bounded memory and linear time.
//
// It keeps a note of each row, with a hash of 128 bits under a seed that nobody knows. The hash deals the notes into
// buckets, so equal rows meet in one. With more than one bucket the notes wait in a temporary file.
type pairing struct {
	seed    uint64
	buckets [][2]notes
	scratch string
	// file is nil until the first chunk is full. It has no name, so a crash leaves nothing behind.
	file     *os.File
	fileSize int64
}

// notes are those of one side in one bucket.
type notes struct {
	// chunks has the offsets in the file of the earlier notes, and recent the others.
	chunks []int64
	recent []byte
}

// newPairing returns one for a number of rows on both sides together. It needs close.
func newPairing(rows int64, scratch string) *pairing {
	return &pairing{seed: rand.Uint64(), buckets: make([][2]notes, rows/rowsPerBucket+1), scratch: scratch}
}

func (p *pairing) close() {
	if p.file != nil {
		_ = p.file.Close() // nothing of it is kept
	}
}

// add notes a row by its text.
func (p *pairing) add(side int, place int64, text []byte) error {
	hash := xxh3.Hash128Seed(text, p.seed)
	n := &p.buckets[hash.Lo%uint64(len(p.buckets))][side]
	n.recent = binary.LittleEndian.AppendUint64(n.recent, hash.Hi)
	n.recent = binary.LittleEndian.AppendUint64(n.recent, hash.Lo)
	n.recent = binary.LittleEndian.AppendUint64(n.recent, uint64(place))
	if len(p.buckets) == 1 || len(n.recent) < chunkSize {
		return nil
	}
	return p.spill(n)
}

// spill moves a full chunk of notes to the file.
func (p *pairing) spill(n *notes) error {
	if p.file == nil {
		if err := p.createFile(); err != nil {
			return err
		}
	}
	if _, err := p.file.Write(n.recent); err != nil {
		return err
	}
	n.chunks = append(n.chunks, p.fileSize)
	n.recent = n.recent[:0]
	p.fileSize += chunkSize
	return nil
}

func (p *pairing) createFile() (err error) {
	folder := cmp.Or(p.scratch, os.TempDir())
	if err := os.MkdirAll(folder, 0o700); err != nil {
		return err
	}
	p.file, err = os.CreateTemp(folder, "lakemill-pairing-")
	if err != nil {
		return err
	}
	return os.Remove(p.file.Name())
}

// match calls the function of each side with the places of its rows that have found a partner.
func (p *pairing) match(ctx context.Context, pairedLeft, pairedArrived func(place int64)) error {
	// unpaired counts the bucket's rows of the left side that have no partner yet, by hash.
	unpaired := map[xxh3.Uint128]int64{}
	countLeft := func(hash xxh3.Uint128, _ int64) { unpaired[hash]++ }
	pairArrived := func(hash xxh3.Uint128, place int64) {
		if unpaired[hash] > 0 {
			unpaired[hash]--
			pairedArrived(place)
		}
	}
	// Equal rows cannot be told apart, so the first ones count as those that are left over.
	pairLeft := func(hash xxh3.Uint128, place int64) {
		if unpaired[hash] > 0 {
			unpaired[hash]--
		} else {
			pairedLeft(place)
		}
	}

	for _, bucket := range p.buckets {
		if err := ctx.Err(); err != nil {
			return err
		}
		clear(unpaired)
		if err := p.read(bucket[leftSide], countLeft); err != nil {
			return err
		}
		if err := p.read(bucket[arrivedSide], pairArrived); err != nil {
			return err
		}
		if err := p.read(bucket[leftSide], pairLeft); err != nil {
			return err
		}
	}
	return nil
}

// read calls each with some notes.
func (p *pairing) read(n notes, each func(hash xxh3.Uint128, place int64)) error {
	decode := func(data []byte) {
		for note := range slices.Chunk(data, noteSize) {
			hash := xxh3.Uint128{Hi: binary.LittleEndian.Uint64(note), Lo: binary.LittleEndian.Uint64(note[8:])}
			each(hash, int64(binary.LittleEndian.Uint64(note[16:])))
		}
	}
	chunk := make([]byte, chunkSize)
	for _, offset := range n.chunks {
		if _, err := p.file.ReadAt(chunk, offset); err != nil {
			return err
		}
		decode(chunk)
	}
	decode(n.recent)
	return nil
}
