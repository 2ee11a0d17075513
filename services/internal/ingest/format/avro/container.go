package avro

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"math"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
	"github.com/lakemill/lakemill/services/internal/platform/compress"
)

const (
	// MaxRecord is the most bytes in one record as JSON, and in one block.
	MaxRecord = 64 << 20
	maxHeader = 4 << 20
)

// ErrTooLarge is in the chain of every error for a limit on size or depth.
var ErrTooLarge = errors.New("past a limit")

var (
	errTooDeep   = fmt.Errorf("%w: nesting deeper than %d levels", ErrTooLarge, tape.MaxDepth)
	errBigRecord = fmt.Errorf("%w: a record or a block has more than %d MiB", ErrTooLarge, MaxRecord>>20)
	errBigHeader = fmt.Errorf("%w: it has more than %d MiB", ErrTooLarge, maxHeader>>20)
)

// Container gives the records of one container. It holds one block at a time, and needs no closing.
// Every error is final.
type Container struct {
	layout  *layout
	blocks  *avrofile.Blocks
	decoder decoder
	// left counts the records still in the block, and done those given.
	left, done int64
	err        error

	// limit bounds both unpacked, the bytes of the decompressed blocks, and produced, those of the records as JSON.
	limit, unpacked, produced int64
	pastLimit                 error

	// blockMemory is the most that a block may take in the writer, and largestBlock the most that one has taken.
	blockMemory, largestBlock int

	// printed holds the record for NextJSON.
	printed tape.Tape
}

// OpenContainer reads the header of a container of any size.
func OpenContainer(in io.Reader) (*Container, error) { return openContainer(in, 0, nil, false) }

// openContainer takes a limit of zero as none. It uses the known layout, which may be nil, if the schema is the same.
func openContainer(in io.Reader, limit int64, known *layout, changeEvents bool) (*Container, error) {
	c := &Container{layout: known, limit: math.MaxInt64, blockMemory: math.MaxInt}
	c.decoder.tapeMemory = math.MaxInt
	if limit > 0 {
		c.limit = limit
		c.pastLimit = fmt.Errorf("%w: the container unpacks to more than %s", ErrTooLarge, formatSize(limit))
	}

	buffered := bufio.NewReader(in)
	header, err := avrofile.ReadHeader(buffered, maxHeader)
	if errors.Is(err, avrofile.ErrStoredTooLarge) {
		err = errBigHeader
	}
	if err != nil {
		return nil, fmt.Errorf("cannot read the Avro header: %w", cutOff(err))
	}
	if known == nil || known.schema != header.Schema {
		c.layout, err = newLayout(header.Schema, changeEvents)
		if err != nil {
			return nil, fmt.Errorf("cannot read the Avro schema: %w", err)
		}
	}
	if kind := c.layout.root.Kind; kind != avrofile.Record && kind != avrofile.Map && kind != avrofile.Union {
		return nil, fmt.Errorf("the Avro file holds values of type %s; an event must be a record", kind)
	}

	c.blocks, err = avrofile.NewBlocks(buffered, header, MaxRecord)
	if err != nil {
		return nil, err
	}
	c.decoder.primitives, err = loadPrimitives()
	return c, err
}

// keepWithin makes a block or a record that needs more than its share of so much memory end the container with
// format.ErrNoRoom. A record is on the tape, which is copied as it grows, and may be printed too.
func (c *Container) keepWithin(memory int64) {
	c.blockMemory = int(max(memory/3, 0))
	c.decoder.tapeMemory = int(memory / 5)
}

// Types gives each column's type as schema.ParsePin reads it, by dotted path. A list's element
// adds nothing to the path.
func (c *Container) Types() map[string]string { return c.layout.columns }

// NextJSON returns a record as one line of JSON, valid until the next call, or io.EOF after the last.
// A string that is not UTF-8 keeps its bytes, which leaves it to the caller to reject that record alone.
func (c *Container) NextJSON() ([]byte, error) {
	c.printed.Reset()
	record, err := c.decodeRecord(&c.printed)
	if err != nil {
		return nil, err
	}
	text := record.JSON()
	if len(text) > c.decoder.room {
		return nil, c.fail(c.decoder.full)
	}
	c.done++
	c.produced += int64(len(text))
	return text, nil
}

// next appends a record to the tape, or returns io.EOF after the last. It prints nothing, so it holds only a lower
// bound of the records' JSON to the limit.
func (c *Container) next(t *tape.Tape) (tape.Value, error) {
	record, err := c.decodeRecord(t)
	if err != nil {
		return record, err
	}
	c.done++
	c.produced += int64(c.decoder.size)
	return record, nil
}

func (c *Container) decodeRecord(t *tape.Tape) (tape.Value, error) {
	for c.err == nil && c.left == 0 {
		c.err = c.nextBlock()
	}
	if c.err != nil {
		return tape.Value{}, c.err
	}

	d := &c.decoder
	d.tape = t
	d.size = 0
	d.tapeBefore = t.Size()
	d.room, d.full = c.room(c.produced)
	record := t.Value(uint32(len(t.Tokens)))
	if err := d.value(c.layout.root, 0); err != nil {
		return tape.Value{}, c.fail(err)
	}
	c.left--
	return record, nil
}

// nextBlock returns io.EOF after the last.
func (c *Container) nextBlock() error {
	if len(c.decoder.in) > 0 {
		return c.fail(avrofile.ErrDamaged)
	}
	more, err := c.blocks.More()
	if err != nil {
		return err
	}
	if !more {
		return io.EOF
	}

	room, full := c.room(c.unpacked)
	if c.blockMemory < room {
		room = c.blockMemory
		full = format.ErrNoRoom
	}
	block, err := c.blocks.Next(room)
	switch {
	case errors.Is(err, avrofile.ErrStoredTooLarge):
		return c.fail(errBigRecord)
	case errors.Is(err, compress.ErrTooLarge):
		return c.fail(full)
	case err != nil:
		return c.fail(err)
	}
	c.largestBlock = max(c.largestBlock, len(block.Data))
	c.left = block.Records
	c.decoder.in = block.Data
	c.unpacked += int64(len(block.Data))
	return nil
}

// fail ends the container with an error that names the record.
func (c *Container) fail(err error) error {
	c.err = fmt.Errorf("cannot read Avro record %d: %w", c.done+1, cutOff(err))
	return c.err
}

// room gives the nearer of the two limits on size, and its error.
func (c *Container) room(used int64) (bytes int, full error) {
	if c.limit-used <= MaxRecord {
		return int(c.limit - used), c.pastLimit
	}
	return MaxRecord, errBigRecord
}

// cutOff keeps io.EOF, which means a clean end, out of the chain of an error.
func cutOff(err error) error {
	if errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) {
		return errors.New("the file is cut off")
	}
	return err
}

func formatSize(bytes int64) string {
	if bytes%(1<<20) == 0 {
		return fmt.Sprintf("%d MiB", bytes>>20)
	}
	return fmt.Sprintf("%d bytes", bytes)
}
