package rowbuild

import (
	"cmp"
	"encoding/base64"
	"math"
	"strconv"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// placed is where a column's value lies in the row in hand.
type placed struct {
	column *column
	at     int
}

// text is the content of a string, valid until the next call.
func (d *Decoder) text(token uint32) ([]byte, bool) {
	t := &d.tape.Tokens[token]
	text, ok := d.tape.Text[t.Start+1:t.End-1], true
	if t.Kind == tape.Escaped {
		d.scratch, ok = tape.Unescape(d.scratch[:0], text)
		text = d.scratch
	}
	return text, ok
}

// typeOf gives a new column its type from its first value.
func (d *Decoder) typeOf(token uint32) (schema.Type, bool) {
	kind := schema.Boolean
	switch d.tape.Tokens[token].Kind {
	case tape.Object:
		kind = schema.Struct
	case tape.Array:
		kind = schema.List
	case tape.Real:
		kind = schema.Double
	case tape.Integer:
		if _, ok := parseLong(d.tape.Raw(token)); !ok {
			return schema.Type{Kind: schema.Decimal, Precision: 38}, true
		}
		kind = schema.Long
	case tape.String, tape.Escaped:
		text, ok := d.text(token)
		if !ok {
			return schema.Type{}, false
		}
		_, kind = parseTimestamp(text)
	}
	return schema.Type{Kind: kind}, true
}

// value appends a value that is not null to the row in hand. It reports false if the value does not
// fit c, and then leaves it to the caller to cut the row back.
func (d *Decoder) value(c *column, token uint32) bool {
	kind := d.tape.Tokens[token].Kind
	isText := kind == tape.String || kind == tape.Escaped
	switch c.Kind {
	case schema.Struct:
		return kind == tape.Object && d.object(c, token)
	case schema.List:
		return kind == tape.Array && d.entries(c, token)
	case schema.Map:
		return kind == tape.Object && d.entries(c, token)
	case schema.String:
		if !isText || c.pin.JSON {
			d.out = row.AppendBytes(d.out, d.tape.Raw(token))
			return true
		}
	}
	switch {
	case isText:
		text, ok := d.text(token)
		return ok && d.fromText(c, text)
	case kind == tape.Integer || kind == tape.Real:
		return d.fromNumber(c, d.tape.Raw(token), kind)
	case c.Kind == schema.Boolean && (kind == tape.True || kind == tape.False):
		return d.word(uint64(kind-tape.False), true)
	}
	return false
}

func (d *Decoder) word(word uint64, ok bool) bool {
	d.out = row.AppendWord(d.out, word)
	return ok
}

func (d *Decoder) bytes(value []byte, ok bool) bool {
	d.out = row.AppendBytes(d.out, value)
	return ok
}

// fromText converts only text that spells a value of the column exactly.
func (d *Decoder) fromText(c *column, text []byte) bool {
	switch c.Kind {
	case schema.String:
		return d.bytes(text, true)
	case schema.Date, schema.Timestamp, schema.TimestampTz:
		if n, kind := parseTimestamp(text); kind == c.Kind || !c.pin.Epoch {
			return d.word(uint64(n), kind == c.Kind)
		}
	case schema.Time:
		micros, rest := parseClock(text)
		return d.word(uint64(micros), micros >= 0 && len(rest) == 0)
	case schema.Boolean:
		if string(text) == "true" {
			return d.word(1, true)
		}
		return d.word(0, string(text) == "false")
	case schema.UUID:
		id, err := uuid.ParseBytes(text)
		return d.bytes(id[:], err == nil && len(text) == 36)
	case schema.Binary, schema.Fixed:
		value, err := base64.StdEncoding.Strict().AppendDecode(nil, text)
		return d.bytes(value, err == nil && (c.Kind == schema.Binary || len(value) == c.Length))
	case schema.Float, schema.Double:
		if spelled := string(text); spelled == "NaN" || spelled == "Infinity" || spelled == "-Infinity" {
			value, _ := strconv.ParseFloat(spelled, 64)
			return d.word(math.Float64bits(value), true)
		}
	}
	end, kind := tape.ScanNumber(text, 0)
	if end != len(text) {
		return false
	}
	switch c.Kind {
	case schema.Int, schema.Long:
		return kind == tape.Integer && string(text) != "-0" && d.fromNumber(c, text, kind)
	case schema.Float, schema.Double:
		return isShortest(text, floatBits(c)) && d.fromNumber(c, text, kind)
	}
	return d.fromNumber(c, text, kind)
}

func floatBits(c *column) int {
	if c.Kind == schema.Float {
		return 32
	}
	return 64
}

func (d *Decoder) fromNumber(c *column, text []byte, kind tape.Kind) bool {
	switch c.Kind {
	case schema.Long, schema.Int:
		n, whole := parseWhole(text, kind)
		if whole {
			return d.long(c, n)
		}
		_, ok := parseFloat(text, kind, 64)
		return ok && kind == tape.Real && d.widen(c) && d.fromNumber(c, text, kind)
	case schema.Double, schema.Float:
		value, ok := parseFloat(text, kind, floatBits(c))
		return d.word(math.Float64bits(value), ok)
	case schema.Decimal:
		n, exact, ok := parseScaled(text, c.Scale, c.Precision)
		value := n.bytes()
		return d.bytes(value[:], ok && exact)
	case schema.TimestampTz:
		n, exact, ok := parseScaled(text, 6-c.pin.EpochDigits, 18)
		micros := int64(n.low)
		if !exact && text[0] == '-' {
			micros--
		}
		return d.word(uint64(micros), c.pin.Epoch && ok && inCalendar(micros))
	}
	return false
}

func (d *Decoder) long(c *column, n int64) bool {
	if c.Kind == schema.Int {
		return d.word(uint64(n), n == int64(int32(n)))
	}
	if !c.final && !datafile.ExactInDouble(n) {
		c.final = true
		d.undo = append(d.undo, func() { c.final = false })
	}
	if c.repeated {
		d.longs = append(d.longs, placed{c, len(d.out)})
	}
	return d.word(uint64(n), true)
}

// widen makes a long column a double, if no value that it has would be rounded. The batch's earlier
// rows are converted once the event is accepted.
func (d *Decoder) widen(c *column) bool {
	if c.final || c.Kind != schema.Long {
		return false
	}
	if c.ID != 0 {
		ok, err := d.options.CanWiden(c.ID)
		if !ok || err != nil {
			c.final, d.err = true, cmp.Or(d.err, err)
			return false
		}
	}
	d.retype(c)
	for _, long := range d.longs {
		if c.repeated && long.column == c {
			toDouble(d.out[long.at:])
		}
	}
	d.widened = append(d.widened, c)
	d.undo = append(d.undo, func() { d.widened = d.widened[:len(d.widened)-1] })
	return true
}
