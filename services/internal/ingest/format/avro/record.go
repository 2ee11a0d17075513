package avro

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"
	"sync"
	"time"

	"github.com/linkedin/goavro/v2"

	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// primitives are goavro's codecs for Avro's single values.
type primitives struct{ boolean, long, float, double, bytes *goavro.Codec }

var loadPrimitives = sync.OnceValues(func() (p primitives, err error) {
	for name, codec := range map[string]**goavro.Codec{
		"boolean": &p.boolean, "long": &p.long, "float": &p.float, "double": &p.double, "bytes": &p.bytes,
	} {
		*codec, err = goavro.NewCodec(strconv.Quote(name))
		if err != nil {
			break
		}
	}
	return p, err
})

// decoder puts records on a tape. goavro decodes the single values, and decoder walks the records, arrays, maps and
// unions around them. Given a whole record, goavro allocates whatever count the input claims, follows a recursive
// type to any depth, loses the order of fields, and is slower: see BenchmarkRecords.
type decoder struct {
	primitives
	// in is the rest of the block.
	in   []byte
	tape *tape.Tape
	// size is at most that of the record's JSON form so far. It may not pass room, and full is the error if it does.
	size, room int
	full       error
	// tapeMemory is the most that the record may add to the size of the tape, which was tapeBefore.
	tapeMemory, tapeBefore int
}

func decode[T any](d *decoder, codec *goavro.Codec) (value T, err error) {
	native, rest, err := codec.NativeFromBinary(d.in)
	if err != nil {
		return value, err
	}
	d.in = rest
	return native.(T), nil
}

func (d *decoder) readLong() (int64, error) {
	// goavro drops the bits of a number that overflows.
	if _, size := binary.Uvarint(d.in); size < 0 {
		return 0, errors.New("a number has more than 64 bits")
	}
	return decode[int64](d, d.long)
}

// readChoice reads the index of a union's branch, or of an enum's symbol.
func (d *decoder) readChoice(choices int) (int64, error) {
	i, err := d.readLong()
	if err == nil && (i < 0 || i >= int64(choices)) {
		err = fmt.Errorf("a union or an enum has no choice %d", i)
	}
	return i, err
}

// spend adds to the size of the record.
func (d *decoder) spend(bytes int) error {
	d.size += bytes
	if d.size > d.room {
		return d.full
	}
	if d.tape.Size()-d.tapeBefore > d.tapeMemory {
		return format.ErrNoRoom
	}
	return nil
}

func (d *decoder) value(n *node, depth int) error {
	switch {
	case n.Kind == avrofile.Union:
		i, err := d.readChoice(len(n.children))
		if err != nil {
			return err
		}
		return d.value(n.children[i], depth)
	case n.Kind == avrofile.Null:
		d.tape.AppendNull()
		return d.spend(len("null"))
	case n.temporal != nil:
		return d.temporal(n, depth)
	case n.column != "":
		if err := d.single(n); err != nil {
			return err
		}
		return d.spend(1)
	case depth >= tape.MaxDepth:
		return errTooDeep
	case n.Kind == avrofile.Record:
		return d.record(n, depth+1)
	}
	return d.entries(n, depth+1)
}

func (d *decoder) record(n *node, depth int) error {
	object := d.tape.Open(tape.Object)
	for i, field := range n.children {
		if err := d.spend(len(n.Names[i]) + len(`"":`)); err != nil {
			return err
		}
		d.tape.AppendString(n.Names[i])
		if err := d.value(field, depth); err != nil {
			return err
		}
	}
	d.tape.Close(object)
	return d.spend(len("{}"))
}

// entries reads an array or a map, which come as runs that each begin with their count.
func (d *decoder) entries(n *node, depth int) error {
	kind := tape.Array
	if n.Kind == avrofile.Map {
		kind = tape.Object
	}
	container := d.tape.Open(kind)
	for {
		count, err := d.readLong()
		if count < 0 {
			count = -count
			_, err = d.readLong() // the run's size in bytes
		}
		switch {
		case err != nil:
			return err
		case count == 0:
			d.tape.Close(container)
			return d.spend(len("[]"))
		case count < 0 || count > int64(d.room):
			return d.full
		}
		// The commas between the entries are counted first, so that a false count fills no tape.
		if err := d.spend(int(count) - 1); err != nil {
			return err
		}
		for range count {
			if err := d.entry(n, depth); err != nil {
				return err
			}
		}
	}
}

func (d *decoder) entry(n *node, depth int) error {
	if n.Kind == avrofile.Map {
		if err := d.text(); err != nil {
			return err
		}
	}
	return d.value(n.children[0], depth)
}

// single reads a value that has a column type.
func (d *decoder) single(n *node) error {
	switch n.Kind {
	case avrofile.Boolean:
		value, err := decode[bool](d, d.boolean)
		d.tape.AppendBool(value)
		return err
	case avrofile.Float:
		value, err := decode[float32](d, d.float)
		d.tape.AppendFloat(value)
		return err
	case avrofile.Double:
		value, err := decode[float64](d, d.double)
		d.tape.AppendDouble(value)
		return err
	case avrofile.Int, avrofile.Long:
		return d.integer(n)
	case avrofile.String:
		return d.text()
	case avrofile.Record:
		return d.variableDecimal()
	case avrofile.Enum:
		i, err := d.readChoice(len(n.Names))
		if err != nil {
			return err
		}
		symbol := d.tape.AppendString(n.Names[i])
		return d.spend(escapedSize(symbol.Bytes()))
	}
	return d.binary(n)
}

func (d *decoder) integer(n *node) error {
	const secondsPerDay = 86_400
	value, err := d.readLong()
	switch {
	case err != nil:
		return err
	case n.Kind == avrofile.Int && value != int64(int32(value)):
		return fmt.Errorf("the int %d has more than 32 bits", value)
	case n.column == "date":
		d.tape.AppendDate(int32(value))
	case n.column == "time" && value >= 0 && value < secondsPerDay*n.perSecond:
		d.tape.AppendTime(time.Duration(value) * (time.Second / time.Duration(n.perSecond)))
	case n.column == "timestamp":
		d.tape.AppendTimestamp(jsonfmt.Instant(value, n.perSecond))
	case n.column == "timestamptz":
		d.tape.AppendTimestampTz(jsonfmt.Instant(value, n.perSecond))
	default:
		// A time that is not within a day stays a number, and is rescued.
		d.tape.AppendLong(value)
	}
	return nil
}

func (d *decoder) text() error {
	value, err := decode[[]byte](d, d.bytes)
	if err != nil {
		return err
	}
	if err := d.spend(escapedSize(value)); err != nil {
		return err
	}
	d.tape.AppendText(value)
	return nil
}

// escapedSize lets a string be refused before its control characters have grown sixfold as JSON.
func escapedSize(text []byte) int {
	size := len(text)
	for _, c := range text {
		if c < ' ' && c != '\n' {
			size += 5
		}
	}
	return size
}

// binary reads bytes or a fixed, with their logical types.
func (d *decoder) binary(n *node) error {
	value, err := d.readBinary(n)
	switch {
	case err != nil:
		return err
	case n.decimal && len(value) > jsonfmt.MaxDecimalBytes:
		return fmt.Errorf("%w: a decimal has more than %d bytes", ErrTooLarge, jsonfmt.MaxDecimalBytes)
	case n.decimal:
		d.tape.AppendDecimal(value, n.scale)
		return d.spend(max(n.scale, -n.scale))
	case n.column == "uuid":
		d.tape.AppendUUID([16]byte(value))
	default:
		d.tape.AppendBytes(value)
	}
	return d.spend(len(value))
}

func (d *decoder) readBinary(n *node) ([]byte, error) {
	if n.Kind != avrofile.Fixed {
		return decode[[]byte](d, d.bytes)
	}
	if n.Size > len(d.in) {
		return nil, io.ErrUnexpectedEOF
	}
	value := d.in[:n.Size]
	d.in = d.in[n.Size:]
	return value, nil
}
