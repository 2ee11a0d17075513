package datafile

import (
	"bufio"
	"errors"
	"fmt"
	"io"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

const (
	// largestAvroBlock keeps a damaged length from asking for all memory.
	largestAvroBlock = 1 << 30
	// avroReadAhead is the most that one request to the store asks for.
	avroReadAhead = 4 << 20
	// headerReadAhead takes its place when only the header is wanted.
	headerReadAhead = 64 << 10
)

// readAvro calls each with the rows of an Avro file, under the schema root.
func readAvro(file *io.SectionReader, root *schema.Field, names naming, each func([]byte) error) (err error) {
	inCallback := false
	defer recoverDamage(&err, &inCallback)
	blocks, plan, err := openAvro(file, root, names)
	if err != nil {
		return err
	}
	var out []byte
	for {
		if more, err := blocks.More(); !more {
			return err
		}
		block, err := blocks.Next(largestAvroBlock)
		if err != nil {
			return err
		}
		// With no spare capacity, a value that runs past the block panics and reads no stale bytes.
		decoder := avroDecoder{in: block.Data[:len(block.Data):len(block.Data)]}
		for range block.Records {
			out = decoder.value(out[:0], plan)
			if decoder.err != nil {
				return decoder.err
			}
			inCallback = true
			if err := each(out); err != nil {
				return err
			}
			inCallback = false
		}
		if decoder.at != len(block.Data) {
			return errors.New("a block holds more than its rows")
		}
	}
}

// openAvro reads a file's header, and plans how its records become rows.
func openAvro(file *io.SectionReader, root *schema.Field, names naming) (*avrofile.Blocks, *avroStep, error) {
	in := bufio.NewReaderSize(file, int(min(file.Size()+1, avroReadAhead)))
	header, written, err := readAvroHeader(in)
	if err != nil {
		return nil, nil, err
	}
	plan, err := planAvro(written, root, names)
	if err != nil {
		return nil, nil, err
	}
	blocks, err := avrofile.NewBlocks(in, header, largestAvroBlock)
	return blocks, plan, err
}

// readAvroHeader also returns the type that the file's records were written with.
func readAvroHeader(in *bufio.Reader) (avrofile.Header, *avrofile.Type, error) {
	header, err := avrofile.ReadHeader(in, largestAvroBlock)
	if err != nil {
		return header, nil, err
	}
	written, err := avrofile.ParseSchema(header.Schema)
	if err != nil {
		return header, nil, fmt.Errorf("cannot read its schema: %w", err)
	}
	if written.Recursive {
		return header, nil, errors.New("a record in its schema holds itself, which Iceberg does not allow")
	}
	return header, written.Root, nil
}
