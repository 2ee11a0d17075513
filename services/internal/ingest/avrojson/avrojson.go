// Package avrojson reads an Avro container as JSON objects, with the column types that it declares.
// It trusts no size or count in its input: a damaged container gives an error, in bounded time and
// memory.
package avrojson

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
)

const (
	// MaxRecord is the most bytes in one record as JSON, and in one block.
	MaxRecord = 64 << 20
	// MaxDepth is the deepest nesting in a record.
	MaxDepth = 1000

	magic     = "Obj\x01"
	maxHeader = 4 << 20
)

// ErrTooLarge is in the chain of every error for a limit on size or depth.
var ErrTooLarge = errors.New("past a limit")

var (
	errTooDeep    = fmt.Errorf("%w: nesting deeper than %d levels", ErrTooLarge, MaxDepth)
	errBigRecord  = fmt.Errorf("%w: a record or a block has more than %d MiB", ErrTooLarge, MaxRecord>>20)
	errBigHeader  = fmt.Errorf("%w: it has more than %d MiB", ErrTooLarge, maxHeader>>20)
	errBadFraming = errors.New("a block's count, size or marker is wrong, so the file is damaged")
)

// IsContainer reports whether body begins as an Avro container does.
func IsContainer(body []byte) bool { return bytes.HasPrefix(body, []byte(magic)) }

// Options bound the work for one container.
type Options struct {
	// Limit is the most bytes of decompressed blocks in all, and likewise of JSON. Zero sets none.
	Limit int64
}

// Reader gives the records of one container. It holds one block at a time, and needs no closing.
type Reader struct {
	in       *bufio.Reader
	marker   [16]byte
	root     *node
	types    map[string]string
	unpacker *unpacker
	decoder  *decoder
	packed   bytes.Buffer

	limit, unpacked, produced int64
	pastLimit                 error
	// left counts the records still in the block, and done those given.
	left, done int64
	err        error
}

// NewReader reads a container's header.
func NewReader(in io.Reader, options Options) (*Reader, error) {
	r := &Reader{in: bufio.NewReader(in), limit: math.MaxInt64}
	if options.Limit > 0 {
		r.limit = options.Limit
		r.pastLimit = fmt.Errorf("%w: the container unpacks to more than %s", ErrTooLarge, size(r.limit))
	}
	header, err := r.readHeader()
	if err != nil {
		return nil, fmt.Errorf("cannot read the Avro header: %w", cutOff(err))
	}
	if r.root, err = parseSchema([]byte(header["avro.schema"])); err == nil {
		r.types, err = declaredTypes(r.root)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the Avro schema: %w", err)
	}
	if kind := r.root.kind; kind != "record" && kind != "map" && kind != "union" {
		return nil, fmt.Errorf("the Avro file holds values of type %s; an event must be a record", kind)
	}
	if r.unpacker, err = newUnpacker(header["avro.codec"]); err != nil {
		return nil, err
	}
	r.decoder, err = newDecoder()
	return r, err
}

// Types gives each column's type as schema.ParsePin spells it, by dotted path. A list's element
// adds nothing to the path.
func (r *Reader) Types() map[string]string { return r.types }

// Next returns a record as one line of JSON, valid until the next call, or io.EOF after the last.
// Every error is final. A string that is not UTF-8 keeps its bytes, which leaves it to the caller
// to reject that record alone.
func (r *Reader) Next() ([]byte, error) {
	for r.err == nil && r.left == 0 {
		if len(r.decoder.in) > 0 {
			r.fail(errBadFraming)
		} else if _, r.err = r.in.Peek(1); r.err == nil {
			r.fail(r.readBlock())
		}
	}
	if r.err != nil {
		return nil, r.err
	}
	d := r.decoder
	d.out = d.out[:0]
	d.room, d.full = r.room(r.produced)
	if r.fail(d.value(r.root, 0)); r.err != nil {
		return nil, r.err
	}
	r.left, r.done, r.produced = r.left-1, r.done+1, r.produced+int64(len(d.out))
	return d.out, nil
}

func (r *Reader) fail(err error) {
	if err != nil {
		r.err = fmt.Errorf("cannot read Avro record %d: %w", r.done+1, cutOff(err))
	}
}

// room gives the nearer of the two limits on size, and its error.
func (r *Reader) room(used int64) (bytes int, full error) {
	if r.limit-used <= MaxRecord {
		return int(r.limit - used), r.pastLimit
	}
	return MaxRecord, errBigRecord
}

func (r *Reader) readHeader() (map[string]string, error) {
	if start, _ := r.in.Peek(len(magic)); !IsContainer(start) {
		return nil, errors.New("this is not an Avro container file")
	}
	_, _ = r.in.Discard(len(magic)) // they were just peeked
	header, room := map[string]string{}, maxHeader
	for {
		count, err := binary.ReadVarint(r.in)
		if err == nil && count < 0 {
			count = -count
			_, err = binary.ReadVarint(r.in) // the run's size in bytes
		}
		if err != nil {
			return nil, err
		}
		if count == 0 {
			_, err = io.ReadFull(r.in, r.marker[:])
			return header, err
		}
		for range count {
			var pair [2]string
			for i := range pair {
				if err := r.readSized(room, errBigHeader); err != nil {
					return nil, err
				}
				pair[i], room = r.packed.String(), room-r.packed.Len()-16
			}
			header[pair[0]] = pair[1]
		}
	}
}

// readSized fills packed as the bytes arrive, so that a false size allocates nothing.
func (r *Reader) readSized(room int, full error) error {
	size, err := binary.ReadVarint(r.in)
	switch {
	case err != nil:
		return err
	case size < 0:
		return errBadFraming
	case size > int64(room):
		return full
	}
	r.packed.Reset()
	_, err = io.CopyN(&r.packed, r.in, size)
	return err
}

func (r *Reader) readBlock() (err error) {
	// Records without fields take no bytes, so the block's size alone does not bound their count.
	const mostEmptyRecords = 1 << 16
	if r.left, err = binary.ReadVarint(r.in); err != nil {
		return err
	}
	if err := r.readSized(MaxRecord, errBigRecord); err != nil {
		return err
	}
	var marker [16]byte
	if _, err := io.ReadFull(r.in, marker[:]); err != nil {
		return err
	}
	if marker != r.marker || r.left < 0 {
		return errBadFraming
	}
	room, full := r.room(r.unpacked)
	if r.decoder.in, err = r.unpacker.unpack(r.packed.Bytes(), room, full); err != nil {
		return err
	}
	if r.unpacked += int64(len(r.decoder.in)); r.left > int64(max(len(r.decoder.in), mostEmptyRecords)) {
		return errBadFraming
	}
	return nil
}

// cutOff keeps io.EOF, which means a clean end, out of the chain of an error.
func cutOff(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	return err
}

func size(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
