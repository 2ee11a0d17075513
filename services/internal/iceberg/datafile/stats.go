package datafile

import (
	"bytes"
	"encoding/binary"
	"math"
	"slices"
	"unicode/utf8"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// boundLength is how many characters or bytes of a bound go into a manifest: Iceberg's default.
const boundLength = 16

// longestBound is the most bytes of a bound in a Parquet footer. A chunk with a longer one has none.
const longestBound = 256

// stats gathers one column's counts and bounds.
type stats struct {
	kind         schema.Kind
	values, nans int64
	// low and high are the bounds of a word column. Floats are kept in the order of orderFloat.
	low, high int64
	// least and most are the bounds of a bytes column. Their first eight bytes as numbers settle
	// most comparisons.
	least, most         []byte
	leastHead, mostHead uint64
}

func newStats(kind schema.Kind) stats {
	return stats{kind: kind, low: math.MaxInt64, high: math.MinInt64}
}

func (s *stats) addInt(n int64) {
	s.values++
	if n < s.low {
		s.low = n
	}
	if n > s.high {
		s.high = n
	}
}

func (s *stats) addFloat(bits uint64) {
	const infinity = 0x7ff << 52
	if bits<<1 <= infinity<<1 {
		s.addInt(orderFloat(int64(bits)))
	} else {
		s.values++
		s.nans++
	}
}

// orderFloat maps a float's bits to an integer that sorts as Iceberg sorts floats, with -0 below
// +0. It is its own inverse.
func orderFloat(bits int64) int64 { return bits ^ int64(uint64(bits>>63)>>1) }

func (s *stats) addBytes(value []byte) {
	if len(value) > longestBound && s.kind != schema.Fixed {
		value = value[:longestBound+1] // no bound shows more of it
	}
	head := head(value)
	if s.kind == schema.Decimal {
		head ^= 1 << 63 // so that negative numbers sort first
	}
	first := s.values == 0
	s.values++
	if first || head < s.leastHead || head == s.leastHead && tailBefore(value, s.least) {
		s.least = append(s.least[:0], value...)
		s.leastHead = head
	}
	if first || head > s.mostHead || head == s.mostHead && tailBefore(s.most, value) {
		s.most = append(s.most[:0], value...)
		s.mostHead = head
	}
}

// head is the first eight bytes as a big-endian number, padded with zeros.
func head(value []byte) uint64 {
	if cap(value) >= 8 {
		return binary.BigEndian.Uint64(value[:8]) &^ (math.MaxUint64 >> (8 * uint(min(len(value), 8))))
	}
	var padded [8]byte
	copy(padded[:], value)
	return binary.BigEndian.Uint64(padded[:])
}

// tailBefore orders two values that have the same head.
func tailBefore(a, b []byte) bool {
	if len(a) <= 8 || len(b) <= 8 {
		return len(a) < len(b)
	}
	return bytes.Compare(a[8:], b[8:]) < 0
}

func (s *stats) merge(other *stats) {
	values := s.values + other.values
	if !s.kind.IsWord() && other.values > 0 {
		s.addBytes(other.least)
		s.addBytes(other.most)
	}
	s.values = values
	s.nans += other.nans
	s.low = min(s.low, other.low)
	s.high = max(s.high, other.high)
}

// column gives the statistics of a column that has at most one value in each of the rows.
func (s *stats) column(rows int64) Column {
	column := Column{Nulls: rows - s.values}
	if s.kind == schema.Float || s.kind == schema.Double {
		column.NaNs = new(s.nans)
	}
	if s.values == s.nans {
		return column
	}
	switch s.kind {
	case schema.String:
		column.Lower = cutText(s.least)
		column.Upper = upperText(s.most)
	case schema.Binary:
		column.Lower = append([]byte{}, s.least[:min(len(s.least), boundLength)]...)
		column.Upper = upperBytes(s.most)
	case schema.Decimal:
		column.Lower = shortDecimal(s.least)
		column.Upper = shortDecimal(s.most)
	case schema.Fixed, schema.UUID:
		column.Lower = slices.Clone(s.least)
		column.Upper = slices.Clone(s.most)
	default:
		column.Lower = wordBound(s.kind, s.low)
		column.Upper = wordBound(s.kind, s.high)
	}
	return column
}

// wordBound encodes the bound of a word column. It is little-endian, which Iceberg and Parquet agree on.
func wordBound(kind schema.Kind, n int64) []byte {
	switch kind {
	case schema.Boolean:
		return []byte{byte(n)}
	case schema.Int, schema.Date:
		return binary.LittleEndian.AppendUint32(nil, uint32(n))
	case schema.Float:
		return binary.LittleEndian.AppendUint32(nil, narrow(uint64(orderFloat(n))))
	case schema.Double:
		n = orderFloat(n)
	}
	return binary.LittleEndian.AppendUint64(nil, uint64(n))
}

// BoundValue turns a bound into a value of a row.
func BoundValue(kind schema.Kind, bound []byte) []byte {
	if kind == schema.Decimal {
		wide := wideDecimal(bound)
		return row.AppendBytes(nil, wide[:])
	}
	if !kind.IsWord() {
		return row.AppendBytes(nil, bound)
	}
	var padded [8]byte
	copy(padded[:], bound)
	word := binary.LittleEndian.Uint64(padded[:])
	if len(bound) == 4 && (kind == schema.Float || kind == schema.Double) {
		word = math.Float64bits(float64(math.Float32frombits(uint32(word))))
	} else if len(bound) == 4 {
		word = uint64(int32(word))
	}
	return row.AppendWord(nil, word)
}

// narrow turns the bits of a float64 into those of a float32.
func narrow(bits uint64) uint32 { return math.Float32bits(float32(math.Float64frombits(bits))) }

// cutText copies the first boundLength characters.
func cutText(text []byte) []byte {
	end := 0
	for range boundLength {
		_, size := utf8.DecodeRune(text[end:])
		end += size
	}
	return append([]byte{}, text[:end]...)
}

// upperText is a short text that is not below the given one, or nil if there is none.
func upperText(text []byte) []byte {
	cut := cutText(text)
	if len(cut) == len(text) {
		return cut
	}
	for len(cut) > 0 {
		last, size := utf8.DecodeLastRune(cut)
		cut = cut[:len(cut)-size]
		if last == 0xD7FF {
			last = 0xDFFF // the surrogates are not characters
		}
		if last < utf8.MaxRune {
			return utf8.AppendRune(cut, last+1)
		}
	}
	return nil
}

// upperBytes is upperText for binary data.
func upperBytes(value []byte) []byte {
	if len(value) <= boundLength {
		return append([]byte{}, value...)
	}
	for end := boundLength; end > 0; end-- {
		if value[end-1] < 0xff {
			return append(slices.Clone(value[:end-1]), value[end-1]+1)
		}
	}
	return nil
}

// shortDecimal copies an unscaled value in the fewest bytes that hold it.
func shortDecimal(value []byte) []byte {
	for len(value) > 1 && (value[0] == 0 && value[1] < 0x80 || value[0] == 0xff && value[1] >= 0x80) {
		value = value[1:]
	}
	return slices.Clone(value)
}
