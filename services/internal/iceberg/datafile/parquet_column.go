package datafile

import (
	"bytes"
	"encoding/binary"
	"math"

	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// parquetColumn gathers one leaf's values. It writes version 1 pages, in dictionary or plain
// encoding only, because those are what every engine's fast reader takes.
type parquetColumn struct {
	field                 *schema.Field
	path                  []string
	physical              format.Type
	width                 int
	maxDefined, maxRepeat byte
	// mostPlaces is how many values and nulls a page may have, or 0 for any number.
	mostPlaces int

	// The page being filled. plain is in plain encoding, but for booleans, which take a byte each.
	page  levels
	plain []byte

	// The chunk being filled: its finished pages, with their headers.
	chunk      []byte
	dictionary dictionary
	// levels counts the chunk's values and nulls, and uncompressed its bytes before compression.
	levels, uncompressed int64
	// stats are those of the chunk, and total those of the chunks before it.
	stats, total stats
}

func newParquetColumn(f *schema.Field, path []string, maxDefined, maxRepeat byte) *parquetColumn {
	c := &parquetColumn{field: f, path: path, maxDefined: maxDefined, maxRepeat: maxRepeat}
	c.page.repeated = maxRepeat > 0
	c.stats = newStats(f.Kind)
	c.total = newStats(f.Kind)
	c.physical, c.width = physicalType(f.Type)
	return c
}

// add takes the value at r[at], and returns the offset after it.
func (c *parquetColumn) add(r []byte, at int, repeat byte) int {
	c.page.add(c.maxDefined, repeat)
	kind := c.stats.kind
	if !kind.IsWord() {
		value, next := row.Bytes(r, at)
		if c.width == 0 {
			c.plain = append(binary.LittleEndian.AppendUint32(c.plain, uint32(len(value))), value...)
		} else {
			c.stats.addBytes(value)
			c.plain = c.appendFixed(c.plain, value)
		}
		return next
	}
	word, next := row.Word(r, at)
	if kind == schema.Double || kind == schema.Float {
		c.stats.addFloat(word)
		if kind == schema.Float {
			word = uint64(narrow(word))
		}
	} else {
		c.stats.addInt(int64(word))
	}
	c.plain = binary.LittleEndian.AppendUint64(c.plain, word)[:len(c.plain)+c.width]
	return next
}

// appendFixed gives a fixed, a UUID or a decimal its plain form. Small decimals are integers.
func (c *parquetColumn) appendFixed(dst, value []byte) []byte {
	if c.physical == format.FixedLenByteArray {
		return append(dst, value[len(value)-c.width:]...)
	}
	return binary.LittleEndian.AppendUint64(dst, binary.BigEndian.Uint64(value[8:]))[:len(dst)+c.width]
}

// endPage writes the page being filled, as several if it has more than mostPlaces.
func (c *parquetColumn) endPage(e *pageEncoder, filled pageLevels) error {
	plain := c.plain
	c.plain = c.plain[:0]
	for c.mostPlaces > 0 && len(filled.defined) > c.mostPlaces {
		var first pageLevels
		first, filled = filled.cut(c.mostPlaces)
		size := c.plainSize(plain, bytes.Count(first.defined, []byte{c.maxDefined}))
		if err := c.writePage(e, first, plain[:size]); err != nil {
			return err
		}
		plain = plain[size:]
	}
	return c.writePage(e, filled, plain)
}

// plainSize is the bytes of the first count values.
func (c *parquetColumn) plainSize(plain []byte, count int) int {
	if c.width > 0 {
		return count * c.width
	}
	size := 0
	for range count {
		size += 4 + int(binary.LittleEndian.Uint32(plain[size:]))
	}
	return size
}

func (c *parquetColumn) writePage(e *pageEncoder, filled pageLevels, plain []byte) error {
	values := int64(bytes.Count(filled.defined, []byte{c.maxDefined}))
	places := int64(len(filled.defined))
	e.body = e.body[:0]
	if err := e.appendLevels(filled.repeats, c.maxRepeat); err != nil {
		return err
	}
	if err := e.appendLevels(filled.defined, c.maxDefined); err != nil {
		return err
	}
	encoding, err := c.encodeValues(e, plain, values)
	if err != nil {
		return err
	}

	page, size, err := e.appendPage(c.chunk, e.body, format.PageHeader{
		Type: format.DataPage,
		DataPageHeader: thrift.New(format.DataPageHeader{
			NumValues: int32(places), Encoding: encoding,
			DefinitionLevelEncoding: format.RLE, RepetitionLevelEncoding: format.RLE,
			Statistics: format.Statistics{NullCount: places - values},
		}),
	})
	c.chunk = page
	c.uncompressed += size
	c.levels += places
	return err
}

// encodeValues adds the page's values, which are so many, to its body, by the dictionary for as long as that pays.
func (c *parquetColumn) encodeValues(e *pageEncoder, plain []byte, count int64) (_ format.Encoding, err error) {
	if c.physical == format.Boolean {
		e.body = appendBits(e.body, plain)
		return format.Plain, nil
	}
	known := len(c.dictionary.plain)
	indexes, pays := c.dictionary.encode(e.indexes[:0], plain, c.width)
	if !pays {
		e.body = append(e.body, plain...)
		c.boundTexts(plain, count)
		return format.Plain, nil
	}
	e.indexes = indexes
	e.scratch, err = new(rle.DictionaryEncoding).EncodeInt32(e.scratch, indexes)
	e.body = append(e.body, e.scratch...)
	c.boundTexts(c.dictionary.plain[known:], count)
	return format.RLEDictionary, err
}

// boundTexts adds a page of count values to the statistics of a column of any length, by those of its values that
// may be new to the chunk.
func (c *parquetColumn) boundTexts(plain []byte, count int64) {
	if c.width != 0 {
		return // add has seen to a value of fixed width
	}
	values := c.stats.values + count
	for len(plain) > 0 {
		end := 4 + binary.LittleEndian.Uint32(plain)
		c.stats.addBytes(plain[4:end])
		plain = plain[end:]
	}
	c.stats.values = values
}

// dictionarySize estimates the dictionary page by compressing it, whenever it has doubled.
func (c *parquetColumn) dictionarySize(e *pageEncoder) int64 {
	d := &c.dictionary
	if len(d.plain) > 2*d.measured {
		e.scratch, _ = pageCodec.Encode(e.scratch, d.plain) // an error shows when the page is written
		d.measured = len(d.plain)
		d.ratio = float64(len(e.scratch)) / float64(len(d.plain))
	}
	return int64(d.ratio * float64(len(d.plain)))
}

// appendBits packs booleans, which come as a byte each.
func appendBits(dst, values []byte) []byte {
	for ; len(values) > 0; values = values[min(8, len(values)):] {
		var eight [8]byte
		copy(eight[:], values)
		// The product gathers the low bit of each byte in its top byte.
		dst = append(dst, byte(binary.LittleEndian.Uint64(eight[:])*0x0102040810204080>>56))
	}
	return dst
}

// endChunk writes the chunk, and returns what the footer says of it.
func (c *parquetColumn) endChunk(e *pageEncoder, out *countingWriter) (format.ColumnMetaData, error) {
	start := out.count
	chunk := format.ColumnMetaData{
		Type: c.physical, PathInSchema: c.path, Codec: format.Zstd, NumValues: c.levels,
		Encoding: []format.Encoding{format.Plain, format.RLE}, Statistics: c.statistics(),
	}
	if c.dictionary.count > 0 {
		page, size, err := e.appendPage(e.body[:0], c.dictionary.plain, format.PageHeader{
			Type:                 format.DictionaryPage,
			DictionaryPageHeader: thrift.New(format.DictionaryPageHeader{NumValues: int32(c.dictionary.count), Encoding: format.Plain}),
		})
		if err != nil {
			return chunk, err
		}
		out.write(page)
		c.uncompressed += size
		chunk.DictionaryPageOffset = start
		chunk.Encoding = append(chunk.Encoding, format.RLEDictionary)
	}
	chunk.DataPageOffset = out.count
	out.write(c.chunk)
	chunk.TotalCompressedSize = out.count - start
	chunk.TotalUncompressedSize = c.uncompressed

	c.total.merge(&c.stats)
	c.stats = newStats(c.stats.kind)
	c.chunk = c.chunk[:0]
	c.dictionary.reset()
	c.levels = 0
	c.uncompressed = 0
	return chunk, nil
}

// statistics gives a chunk exact bounds or none. With a NaN in it there are none, since engines
// disagree on where NaN sorts.
func (c *parquetColumn) statistics() format.Statistics {
	s := c.stats
	statistics := format.Statistics{NullCount: c.levels - s.values}
	switch {
	case s.values == 0 || s.nans > 0 || len(s.least) > longestBound || len(s.most) > longestBound:
	case s.kind.IsWord():
		if s.kind == schema.Float || s.kind == schema.Double {
			// Parquet wants a zero bound to cover both zeros.
			negativeZero := orderFloat(math.MinInt64)
			if s.low == 0 {
				s.low = negativeZero
			}
			if s.high == negativeZero {
				s.high = 0
			}
		}
		statistics.MinValue = wordBound(s.kind, s.low)
		statistics.MaxValue = wordBound(s.kind, s.high)
	case c.width > 0:
		statistics.MinValue = c.appendFixed(nil, s.least)
		statistics.MaxValue = c.appendFixed(nil, s.most)
	default:
		statistics.MinValue = append([]byte{}, s.least...)
		statistics.MaxValue = append([]byte{}, s.most...)
	}
	return statistics
}
