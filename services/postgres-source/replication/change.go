package replication

import (
	"encoding/binary"

	"github.com/jackc/pglogrepl"
)

// Change is an insert, an update, a delete or a truncate. pglogrepl's own types for the first three copy each value.
type Change struct {
	Kind pglogrepl.MessageType
	// Table is its OID.
	Table uint32
	// Old is the row of a delete, or that before an update, with at least the values of the replica identity. An update
	// that has none left those as they were.
	Old []Value
	// New is the row of an insert, or that after an update.
	New []Value
}

// Value is one column of a row.
type Value struct {
	// Kind is pglogrepl's TupleDataTypeNull, TupleDataTypeToast for a large value that is unchanged, or TupleDataTypeText.
	Kind uint8
	Text []byte
}

// The bytes that come before a row.
const (
	oldKeyTag = 'K'
	oldRowTag = 'O'
	newRowTag = 'N'
)

func (c *Change) parse(message []byte) error {
	const headBytes = 5
	if len(message) < headBytes {
		return errMalformed
	}
	c.Kind = pglogrepl.MessageType(message[0])
	c.Table = binary.BigEndian.Uint32(message[1:])
	c.Old = c.Old[:0]
	c.New = c.New[:0]

	rest := message[headBytes:]
	for len(rest) > 0 {
		var err error
		switch rest[0] {
		case oldKeyTag, oldRowTag:
			c.Old, rest, err = parseRow(c.Old, rest[1:])
		case newRowTag:
			c.New, rest, err = parseRow(c.New, rest[1:])
		default:
			err = errMalformed
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// parseRow appends the values of the row that data starts with, and returns what follows it.
func parseRow(row []Value, data []byte) (values []Value, rest []byte, err error) {
	if len(data) < 2 {
		return nil, nil, errMalformed
	}
	count := binary.BigEndian.Uint16(data)
	data = data[2:]
	for range count {
		if len(data) == 0 {
			return nil, nil, errMalformed
		}
		value := Value{Kind: data[0]}
		data = data[1:]
		switch value.Kind {
		case pglogrepl.TupleDataTypeNull, pglogrepl.TupleDataTypeToast:
		case pglogrepl.TupleDataTypeText:
			if len(data) < 4 || int(binary.BigEndian.Uint32(data)) > len(data)-4 {
				return nil, nil, errMalformed
			}
			end := 4 + int(binary.BigEndian.Uint32(data))
			value.Text = data[4:end]
			data = data[end:]
		default:
			return nil, nil, errMalformed
		}
		row = append(row, value)
	}
	return row, data, nil
}
