package avrojson

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"strconv"

	"github.com/linkedin/goavro/v2"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// decoder turns records into JSON. goavro decodes the primitives only: for an array or a map it
// allocates whatever count the input claims, and it follows a recursive type to any depth.
type decoder struct {
	codecs  map[string]*goavro.Codec
	in, out []byte
	// room is the most that out may hold, and full the error for going past it.
	room int
	full error
}

func newDecoder() (*decoder, error) {
	d := &decoder{codecs: map[string]*goavro.Codec{}}
	for _, kind := range []string{"boolean", "long", "float", "double", "bytes"} {
		codec, err := goavro.NewCodec(strconv.Quote(kind))
		if err != nil {
			return nil, err
		}
		d.codecs[kind] = codec
	}
	return d, nil
}

func decode[T any](d *decoder, kind string) (value T, err error) {
	native, rest, err := d.codecs[kind].NativeFromBinary(d.in)
	if err != nil {
		return value, err
	}
	d.in = rest
	return native.(T), nil
}

func (d *decoder) long() (int64, error) {
	// goavro drops the bits of a number that overflows.
	if _, size := binary.Uvarint(d.in); size < 0 {
		return 0, errors.New("a number has more than 64 bits")
	}
	return decode[int64](d, "long")
}

func (d *decoder) index(choices int) (int64, error) {
	i, err := d.long()
	if err == nil && (i < 0 || i >= int64(choices)) {
		err = fmt.Errorf("a union or an enum has no choice %d", i)
	}
	return i, err
}

func (d *decoder) value(n *node, depth int) (err error) {
	switch {
	case n.kind == "union":
		i, err := d.index(len(n.children))
		if err != nil {
			return err
		}
		return d.value(n.children[i], depth)
	case n.kind == "null":
		d.out = append(d.out, "null"...)
	case n.column != "":
		err = d.primitive(n)
	case depth >= MaxDepth:
		return errTooDeep
	case n.kind == "record":
		err = d.record(n, depth+1)
	default:
		err = d.entries(n, depth+1)
	}
	if err == nil && len(d.out) > d.room {
		return d.full
	}
	return err
}

func (d *decoder) record(n *node, depth int) error {
	d.out = append(d.out, '{')
	for i, field := range n.children {
		if i > 0 {
			d.out = append(d.out, ',')
		}
		if d.out = append(d.out, n.keys[i]...); len(d.out) > d.room {
			return d.full
		}
		if err := d.value(field, depth); err != nil {
			return err
		}
	}
	d.out = append(d.out, '}')
	return nil
}

// entries reads an array or a map, which come as runs that each begin with their count.
func (d *decoder) entries(n *node, depth int) error {
	brackets := "[]"
	if n.kind == "map" {
		brackets = "{}"
	}
	d.out = append(d.out, brackets[0])
	for start := len(d.out); ; {
		count, err := d.long()
		if count < 0 {
			count = -count
			_, err = d.long() // the run's size in bytes
		}
		switch {
		case err != nil:
			return err
		case count == 0:
			d.out = append(d.out, brackets[1])
			return nil
		case count < 0 || count > int64(d.room):
			return d.full
		}
		for range count {
			if len(d.out) > start {
				d.out = append(d.out, ',')
			}
			if err := d.entry(n, depth); err != nil {
				return err
			}
		}
	}
}

func (d *decoder) entry(n *node, depth int) error {
	if n.kind == "map" {
		if err := d.primitive(&node{kind: "string"}); err != nil {
			return err
		}
		d.out = append(d.out, ':')
	}
	return d.value(n.children[0], depth)
}

func (d *decoder) primitive(n *node) error {
	switch n.kind {
	case "boolean":
		value, err := decode[bool](d, n.kind)
		d.out = strconv.AppendBool(d.out, value)
		return err
	case "float":
		value, err := decode[float32](d, n.kind)
		d.out = jsonfmt.Float(d.out, float64(value), 32)
		return err
	case "double":
		value, err := decode[float64](d, n.kind)
		d.out = jsonfmt.Float(d.out, value, 64)
		return err
	case "int", "long":
		return d.integer(n)
	case "enum":
		i, err := d.index(len(n.names))
		if err == nil {
			d.out = jsonfmt.String(d.out, n.names[i])
		}
		return err
	}
	return d.bytes(n)
}

func (d *decoder) integer(n *node) error {
	value, err := d.long()
	switch {
	case err != nil:
		return err
	case n.kind == "int" && value != int64(int32(value)):
		return fmt.Errorf("the int %d has more than 32 bits", value)
	case n.column == "date":
		d.out = jsonfmt.Date(d.out, int32(value))
	case n.column == "time":
		d.out = jsonfmt.Time(d.out, value, n.perSecond)
	case n.perSecond != 0:
		d.out = jsonfmt.Timestamp(d.out, jsonfmt.Instant(value, n.perSecond), n.column == "timestamptz")
	default:
		d.out = strconv.AppendInt(d.out, value, 10)
	}
	return nil
}

func (d *decoder) bytes(n *node) (err error) {
	var value []byte
	switch {
	case n.kind != "fixed":
		value, err = decode[[]byte](d, "bytes")
	case n.size > len(d.in):
		err = io.ErrUnexpectedEOF
	default:
		value, d.in = d.in[:n.size], d.in[n.size:]
	}
	switch {
	case err != nil:
		return err
	case n.kind == "string":
		if escapedSize(value) > d.room-len(d.out) {
			return d.full
		}
		d.out = jsonfmt.String(d.out, value)
	case n.decimal && len(value) > jsonfmt.MaxDecimalBytes:
		return fmt.Errorf("%w: a decimal has more than %d bytes", ErrTooLarge, jsonfmt.MaxDecimalBytes)
	case n.decimal:
		d.out = jsonfmt.Decimal(d.out, value, n.scale)
	case n.column == "uuid":
		d.out = jsonfmt.UUID(d.out, value)
	default:
		d.out = jsonfmt.Bytes(d.out, value)
	}
	return nil
}

// escapedSize lets a string be refused before its control characters have grown sixfold.
func escapedSize(text []byte) int {
	size := len(text)
	for _, c := range text {
		if c < ' ' && c != '\n' {
			size += 5
		}
	}
	return size
}
