package rejects

import (
	"bufio"
	"bytes"
	"encoding/json"
	"errors"
	"io"
	"iter"
	"math"

	"github.com/klauspost/compress/zstd"

	"github.com/lakemill/lakemill/services/internal/platform/compress"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/platform/store"
)

// A reject file has one of two forms, which its first bytes tell apart:
//
//   - A plain file is a record whose content is the list of rejects.
//   - A packed file is JSON Lines in zstd: an empty record, for its version, and then a line for each reject. What
//     rejects have in common takes next to no space in it.
const (
	// largestPlain is about the size up to which a file is written plain.
	largestPlain = 16 << 10
	// packedWindow is the most that zstd looks back.
	packedWindow = 4 << 20
)

// File is a reject file in memory, whose rejects are decoded one at a time.
type File struct {
	url  string
	data []byte
}

func encodeFile(rejects []Reject) ([]byte, error) {
	size := 0
	for i := range rejects {
		size += rejects[i].DescriptionSize() + len(rejects[i].Body)
		if size > largestPlain {
			return encodePacked(rejects)
		}
	}
	return store.EncodeRecord(rejects)
}

func encodePacked(rejects []Reject) ([]byte, error) {
	version, err := store.EncodeRecord(struct{}{})
	if err != nil {
		return nil, err
	}
	var packed bytes.Buffer
	packer, err := zstd.NewWriter(&packed, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(packedWindow))
	if err != nil {
		return nil, err
	}

	lines := json.NewEncoder(packer)
	if err := lines.Encode(json.RawMessage(version)); err != nil {
		return nil, err
	}
	for i := range rejects {
		if err := lines.Encode(&rejects[i]); err != nil {
			return nil, err
		}
	}
	err = packer.Close()
	return packed.Bytes(), err
}

// Each calls each with the file's rejects in their order, and returns its first error. They may share their Headers.
func (f File) Each(each func(Reject) error) error { return f.eachBetween(0, math.MaxInt, each) }

// eachBetween is Each for the rejects from the index first to before the index end. It decodes no other of a packed file.
func (f File) eachBetween(first, end int, each func(Reject) error) error {
	if !f.isPacked() {
		rejects, err := f.plain()
		for i := first; i < min(end, len(rejects)) && err == nil; i++ {
			err = each(rejects[i])
		}
		return err
	}
	var parser lineParser
	index := -1
	for line, err := range f.lines() {
		index++
		if err != nil || index >= end {
			return err
		}
		if index < first {
			continue
		}
		reject, err := parser.parse(line)
		if err != nil {
			return f.damaged(err)
		}
		if err := each(reject); err != nil {
			return err
		}
	}
	return nil
}

// count returns the number of the file's rejects.
func (f File) count() (int, error) {
	if !f.isPacked() {
		rejects, err := f.plain()
		return len(rejects), err
	}
	count := 0
	for _, err := range f.lines() {
		if err != nil {
			return 0, err
		}
		count++
	}
	return count, nil
}

func (f File) isPacked() bool { return bytes.HasPrefix(f.data, []byte(compress.ZstdMagic)) }

func (f File) plain() (rejects []Reject, err error) {
	err = store.DecodeRecord(f.data, f.url, &rejects)
	return rejects, err
}

// lines yields the line of each reject of a packed file. An error is the last that it yields.
func (f File) lines() iter.Seq2[[]byte, error] {
	return func(yield func([]byte, error) bool) {
		in, err := f.unpack()
		if err != nil {
			yield(nil, err)
			return
		}
		for {
			line, err := in.ReadBytes('\n')
			switch {
			case errors.Is(err, io.EOF) && len(line) == 0:
				return
			case err != nil:
				yield(nil, f.damaged(err))
				return
			case !yield(line, nil):
				return
			}
		}
	}
}

// unpack checks a packed file's version, and returns what follows it.
func (f File) unpack() (*bufio.Reader, error) {
	decompressor := compress.Decompressor{Codec: compress.Zstd, MaxWindow: packedWindow}
	stream, err := decompressor.Stream(bytes.NewReader(f.data))
	if err != nil {
		return nil, f.damaged(err)
	}
	in := bufio.NewReader(stream)
	version, err := in.ReadBytes('\n')
	if err != nil {
		return nil, f.damaged(err)
	}
	return in, store.DecodeRecord(version, f.url, &struct{}{})
}

func (f File) damaged(cause error) error {
	return fault.Permanentf("restore it from a backup", "%s is damaged: %w", f.url, cause)
}
