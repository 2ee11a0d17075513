package rowbuild

import (
	"encoding/base64"
	"encoding/binary"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// placed is where a column's value lies in the row in hand.
type placed struct {
	column *Column
	at     int
}

// value appends a value that is not null to the row in hand. It reports false if the value does not
// fit c, and then leaves it to the caller to cut the row back.
func (b *Builder) value(c *Column, token uint32) bool {
	v := b.tape.Value(token)
	kind := b.tape.Tokens[token].Kind
	switch c.Kind {
	case schema.Struct:
		return kind == tape.Object && b.object(c, token)
	case schema.List:
		return kind == tape.Array && b.entries(c, token)
	case schema.Map:
		return kind == tape.Object && b.entries(c, token)
	}
	switch {
	case c.pin.JSON && c.Kind == schema.String:
		return b.bytes(v.JSON(), true)
	case kind == tape.String:
		return b.fromText(c, b.tape.Plain(&b.tape.Tokens[token]))
	case kind == tape.Long && (c.Kind == schema.Long || c.Kind == schema.Int):
		return b.long(c, v.Int())
	case kind.IsTyped() && b.fromTyped(c, v):
		return true
	}

	form, text, ok := v.Scalar()
	switch {
	case form == tape.String:
		return ok && b.fromText(c, text)
	case c.Kind == schema.String:
		return b.bytes(v.JSON(), true)
	case form == tape.Integer || form == tape.Real:
		return b.fromNumber(c, text, form)
	case c.Kind == schema.Boolean && (form == tape.True || form == tape.False):
		return b.word(uint64(form-tape.False), true)
	}
	return false
}

// word appends a word, and passes on whether it fits. bytes does the same.
func (b *Builder) word(word uint64, ok bool) bool {
	b.out = row.AppendWord(b.out, word)
	return ok
}

func (b *Builder) bytes(value []byte, ok bool) bool {
	b.out = row.AppendBytes(b.out, value)
	return ok
}

// fromText converts only text that is a value of the column exactly.
func (b *Builder) fromText(c *Column, text []byte) bool {
	switch c.Kind {
	case schema.String:
		return b.bytes(text, true)
	case schema.Date, schema.Timestamp, schema.TimestampTz:
		if b.isTableRow && isOtherTime(b.declared[c.path].Type.Kind, c.Kind) {
			text = adaptTimeText(text, c.Kind)
		}
		n, kind := scalar.ParseTimestamp(text)
		if kind == schema.String && c.Kind == schema.TimestampTz {
			if micros, ok := scalar.ParseSpelledInstant(text); ok {
				return b.word(uint64(micros), true)
			}
		}
		if kind == c.Kind || !c.pin.Epoch {
			return b.word(uint64(n), kind == c.Kind)
		}
	case schema.Time:
		micros, rest := scalar.ParseShortClock(text)
		return b.word(uint64(micros), micros >= 0 && len(rest) == 0)
	case schema.Boolean:
		if string(text) == "true" {
			return b.word(1, true)
		}
		return b.word(0, string(text) == "false")
	case schema.UUID:
		id, err := uuid.ParseBytes(text)
		return b.bytes(id[:], err == nil && len(text) == 36)
	case schema.Binary, schema.Fixed:
		value, err := base64.StdEncoding.Strict().AppendDecode(nil, text)
		return b.bytes(value, err == nil && (c.Kind == schema.Binary || len(value) == c.Length))
	case schema.Float, schema.Double:
		if name := string(text); name == "NaN" || name == "Infinity" || name == "-Infinity" {
			value, _ := strconv.ParseFloat(name, 64)
			return b.word(math.Float64bits(value), true)
		}
	}

	end, kind := tape.ScanNumber(text, 0)
	if end != len(text) {
		return false
	}
	switch c.Kind {
	case schema.Int, schema.Long:
		return kind == tape.Integer && string(text) != "-0" && b.fromNumber(c, text, kind)
	case schema.Float, schema.Double:
		return scalar.IsShortest(text, floatBits(c)) && b.fromNumber(c, text, kind)
	}
	return b.fromNumber(c, text, kind)
}

func floatBits(c *Column) int {
	if c.Kind == schema.Float {
		return 32
	}
	return 64
}

// fromNumber converts a JSON number, if the column loses nothing of it.
func (b *Builder) fromNumber(c *Column, text []byte, kind tape.Kind) bool {
	switch c.Kind {
	case schema.Long, schema.Int:
		n, whole := scalar.ParseWhole(text, kind)
		if whole {
			return b.long(c, n)
		}
		_, ok := scalar.ParseFloat(text, kind, 64)
		if !ok || kind != tape.Real {
			return false
		}
		widened := b.widen(c)
		return widened && b.fromNumber(c, text, kind)
	case schema.Double, schema.Float:
		value, ok := scalar.ParseFloat(text, kind, floatBits(c))
		return b.word(math.Float64bits(value), ok)
	case schema.Decimal:
		n, exact, ok := scalar.ParseScaled(text, c.Scale, c.Precision)
		value := n.Bytes()
		return b.bytes(value[:], ok && exact)
	case schema.TimestampTz:
		n, exact, ok := scalar.ParseScaled(text, 6-c.pin.EpochDigits, 18)
		micros := n.Int64()
		if !exact && text[0] == '-' {
			micros--
		}
		return b.word(uint64(micros), c.pin.Epoch && ok && scalar.InCalendar(micros))
	}
	return false
}

// long appends a whole number. One that no double holds keeps its column from ever widening.
func (b *Builder) long(c *Column, n int64) bool {
	if c.Kind == schema.Int {
		fits := n == int64(int32(n))
		if fits || !b.mayPromote(c) {
			return b.word(uint64(n), fits)
		}
		b.promote(c)
	}
	if !c.final && !datafile.ExactInDouble(n) {
		c.final = true
		b.undo = append(b.undo, func() { c.final = false })
	}
	if c.repeated && !c.final {
		b.longs = append(b.longs, placed{c, len(b.out)})
	}
	return b.word(uint64(n), true)
}

// mayPromote reports whether the event declares a long for an int column, and no user has chosen the column's type.
func (b *Builder) mayPromote(c *Column) bool {
	named := c
	if c.parent.Kind == schema.Map {
		named = c.parent
	}
	_, pinned := b.options.Pins[strings.ToLower(named.path)]
	fromEngine := c.ID != 0 && b.options.FromEngine != nil && b.options.FromEngine(c.ID)
	return b.declared[named.path].Type.Kind == schema.Long && !pinned && !fromEngine
}

// widen makes a long column a double, if no value that it has would be rounded. The batch's earlier
// rows are converted once the event is accepted.
func (b *Builder) widen(c *Column) bool {
	if c.final || c.Kind != schema.Long || !b.spendOnRow(len(b.longs)/rowBytesPerWork) {
		return false
	}
	if c.ID != 0 {
		ok, err := b.options.CanWiden(c.ID)
		if !ok || err != nil {
			c.final = true
			if b.err == nil {
				b.err = err
			}
			return false
		}
	}
	b.retype(c)
	for _, long := range b.longs {
		if c.repeated && long.column == c {
			toDouble(b.out[long.at:])
		}
	}
	b.widened = append(b.widened, c)
	b.undo = append(b.undo, func() {
		b.widened = slices.DeleteFunc(b.widened, func(each *Column) bool { return each == c })
	})
	return true
}

// toDouble converts the long at the start of word in place.
func toDouble(word []byte) {
	n := int64(binary.LittleEndian.Uint64(word))
	binary.LittleEndian.PutUint64(word, math.Float64bits(float64(n)))
}

// toLong undoes toDouble.
func toLong(word []byte) {
	value := math.Float64frombits(binary.LittleEndian.Uint64(word))
	binary.LittleEndian.PutUint64(word, uint64(int64(value)))
}
