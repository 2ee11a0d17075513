package datafile

import (
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// parquetStep says how some of a file's columns become a value of a row, by their definition and repetition levels.
type parquetStep struct {
	kind schema.Kind
	// index is the field's place in the row's struct.
	index int
	// defined is the definition level of a value that is not null, and repeat the repetition level
	// of a list's or map's later entries.
	defined, repeat int
	children        []*parquetStep
	// leaves are the columns that are read at or below the field. Any one tells its shape.
	leaves []*leafReader
	// convert, if set, gives the whole number that a value stands for.
	convert func(*parquet.Value) (int64, error)
	// mostBytes, if set, is the length of a row past which a list keeps no more entries.
	mostBytes int
}

func (s *parquetStep) addChild(index int, child *parquetStep) {
	child.index = index
	s.children = append(s.children, child)
	s.leaves = append(s.leaves, child.leaves...)
}

// assemble appends the next value, which the caller knows is not null.
func (s *parquetStep) assemble(out []byte) (_ []byte, err error) {
	switch s.kind {
	case schema.Struct:
		if len(s.children) == 0 {
			s.skipStruct()
		}
		for _, child := range s.children {
			if child.leaves[0].peek().DefinitionLevel() < child.defined {
				child.skip()
				continue
			}
			out, err = child.assemble(row.AppendTag(out, child.index))
			if err != nil {
				return out, err
			}
		}
		return append(out, row.End), nil
	case schema.List, schema.Map:
		return s.assembleEntries(out)
	}
	leaf := s.leaves[0]
	value := leaf.peek()
	leaf.at++
	if s.convert == nil {
		return appendValue(out, s.kind, value)
	}
	n, err := s.convert(value)
	if err != nil {
		return out, err
	}
	return appendValue(out, s.kind, new(parquet.Int64Value(n)))
}

func (s *parquetStep) assembleEntries(out []byte) (_ []byte, err error) {
	first := s.leaves[0]
	if first.peek().DefinitionLevel() == s.defined {
		s.skip()
		return append(out, row.End), nil
	}

	value := s.children[len(s.children)-1]
	for {
		marker := len(out)
		out = append(out, row.Present)
		if s.kind == schema.Map {
			out, err = s.children[0].assemble(out)
			if err != nil {
				return out, err
			}
		}
		if value.leaves[0].peek().DefinitionLevel() < value.defined {
			out[marker] = row.Null
			value.skip()
		} else {
			out, err = value.assemble(out)
			if err != nil {
				return out, err
			}
		}
		if s.mostBytes > 0 && marker > s.mostBytes {
			out = out[:marker]
		}
		if !first.more() || first.peek().RepetitionLevel() != s.repeat {
			return append(out, row.End), nil
		}
	}
}

// skip passes over a null or an empty list, which is one level in each leaf.
func (s *parquetStep) skip() {
	for _, leaf := range s.leaves {
		leaf.peek()
		leaf.at++
	}
}

// skipStruct passes over a struct whose only leaf is there to tell that it is not null.
func (s *parquetStep) skipStruct() {
	for _, leaf := range s.leaves {
		leaf.at++
		for leaf.more() && leaf.peek().RepetitionLevel() > s.repeat {
			leaf.at++
		}
	}
}

// appendValue appends a single value as one of the kind.
func appendValue(out []byte, kind schema.Kind, value *parquet.Value) ([]byte, error) {
	var n int64
	switch value.Kind() {
	case parquet.ByteArray, parquet.FixedLenByteArray, parquet.Int96:
		if kind == schema.Decimal {
			wide := wideDecimal(value.ByteArray())
			return row.AppendBytes(out, wide[:]), nil
		}
		return row.AppendBytes(out, value.ByteArray()), nil
	case parquet.Double:
		return row.AppendWord(out, math.Float64bits(value.Double())), nil
	case parquet.Float:
		return row.AppendWord(out, math.Float64bits(float64(value.Float()))), nil
	case parquet.Boolean:
		if value.Boolean() {
			n = 1
		}
	case parquet.Int32:
		n = int64(value.Int32())
	default:
		n = value.Int64()
	}
	switch kind {
	case schema.Decimal:
		var wide [16]byte
		binary.BigEndian.PutUint64(wide[:], uint64(n>>63))
		binary.BigEndian.PutUint64(wide[8:], uint64(n))
		return row.AppendBytes(out, wide[:]), nil
	case schema.Float, schema.Double:
		if !ExactInDouble(n) {
			return out, ErrRounded
		}
		return row.AppendWord(out, math.Float64bits(float64(n))), nil
	}
	return row.AppendWord(out, uint64(n)), nil
}
