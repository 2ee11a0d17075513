// Package rowtest makes random schemas and rows from a seed, for property tests.
package rowtest

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/rand/v2"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Source gives the same schemas and rows for the same seed.
type Source struct {
	*rand.Rand
	// Absent is the percentage of a struct's optional fields that are null.
	Absent int
	lastID int
}

// New returns a source.
func New(seed uint64) *Source { return &Source{Rand: rand.New(rand.NewPCG(seed, 1)), Absent: 25} }

// Schema has columns of every kind, nested up to four deep.
func (s *Source) Schema() *schema.Field {
	root := schema.Empty()
	for range 1 + s.IntN(6) {
		root.Children = append(root.Children, s.field("", 3))
	}
	return root
}

func (s *Source) field(name string, depth int) *schema.Field {
	s.lastID++
	f := &schema.Field{ID: s.lastID, Name: name, Required: s.IntN(6) == 0}
	if name == "" {
		f.Name = fmt.Sprintf("%s%d", []string{"c", "a-b", "é", "9"}[s.IntN(4)], f.ID)
	}
	f.Kind = schema.Kind(s.IntN(int(schema.Struct)))
	if depth > 0 && s.IntN(5) < 2 {
		f.Kind = schema.Struct + schema.Kind(s.IntN(3))
	}
	switch f.Kind {
	case schema.Decimal:
		f.Precision = []int{5, 9, 18, 19, 38}[s.IntN(5)]
		f.Scale = s.IntN(4)
	case schema.Fixed:
		f.Length = 1 + s.IntN(20)
	case schema.Struct:
		for range 1 + s.IntN(3) {
			f.Children = append(f.Children, s.field("", depth-1))
		}
	case schema.List:
		f.Children = []*schema.Field{s.field("element", depth-1)}
	case schema.Map:
		key := s.field("key", 0)
		key.Type = schema.Type{Kind: []schema.Kind{schema.String, schema.Long}[s.IntN(2)]}
		key.Required = true
		f.Children = []*schema.Field{key, s.field("value", depth-1)}
	}
	return f
}

// Value appends a value of f that is not null. With the root it makes a row.
func (s *Source) Value(dst []byte, f *schema.Field) []byte {
	switch f.Kind {
	case schema.Struct:
		for i, child := range f.Children {
			if child.Required || s.IntN(100) >= s.Absent {
				dst = s.Value(row.AppendTag(dst, i), child)
			}
		}
		return append(dst, row.End)
	case schema.List, schema.Map:
		return s.entries(dst, f)
	case schema.Boolean:
		return row.AppendWord(dst, s.Uint64N(2))
	case schema.Float, schema.Double:
		special := []float64{0, math.Copysign(0, -1), math.NaN(), math.Inf(1), math.Inf(-1), s.NormFloat64(), s.NormFloat64() * 1e9,
			1.5}[s.IntN(8)]
		if f.Kind == schema.Float {
			special = float64(float32(special))
		}
		return row.AppendWord(dst, math.Float64bits(special))
	case schema.Long:
		return row.AppendWord(dst, uint64(int64(s.Uint64())>>s.IntN(64)))
	case schema.Time:
		return row.AppendWord(dst, s.Uint64N(86_400_000_000))
	case schema.Int, schema.Date, schema.Timestamp, schema.TimestampTz:
		return row.AppendWord(dst, uint64(s.Int64N(200_000)-100_000))
	case schema.String:
		piece := func() string {
			return []string{"", "a", "\x00", "é", "漢字", "\U0010FFFF", "\uD7FF", "0123456789"}[s.IntN(8)]
		}
		return row.AppendBytes(dst, []byte(strings.Repeat(piece(), s.IntN(20))+piece()))
	case schema.Decimal:
		n := (s.Int64N(199_999) - 99_999) | 1 // goavro cannot write a fixed decimal of zero
		return row.AppendBytes(dst, binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(nil, uint64(n>>63)), uint64(n)))
	}
	value := make([]byte, f.Width())
	if f.Kind == schema.Binary {
		value = make([]byte, s.IntN(24))
	}
	for i := range value {
		value[i] = []byte{0, 0xff, 0xff, byte(s.Uint32())}[s.IntN(4)]
	}
	return row.AppendBytes(dst, value)
}

func (s *Source) entries(dst []byte, f *schema.Field) []byte {
	value := f.Children[len(f.Children)-1]
	count := s.IntN(4)
	if value.Kind.IsPrimitive() && s.IntN(20) == 0 {
		count = 130
	}
	for i := range count {
		marker := row.Present
		if !value.Required && s.IntN(4) == 0 {
			marker = row.Null
		}
		dst = append(dst, marker)
		if f.Kind == schema.Map && f.Children[0].Kind == schema.String {
			dst = row.AppendBytes(dst, fmt.Append(nil, "key", i))
		} else if f.Kind == schema.Map {
			dst = row.AppendWord(dst, uint64(i))
		}
		if marker == row.Present {
			dst = s.Value(dst, value)
		}
	}
	return append(dst, row.End)
}

// JSON prints a row.
func JSON(root *schema.Field, r []byte) string {
	text, _ := row.AppendJSON(nil, root, r, 0)
	return string(text)
}
