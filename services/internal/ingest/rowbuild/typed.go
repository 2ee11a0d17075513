package rowbuild

import (
	"math"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// fromTyped appends a typed value to a column of its own type. If it reports false it has appended nothing, and the
// value is converted as its JSON form would be. For what it does take, the two ways give the same result.
func (b *Builder) fromTyped(c *Column, v tape.Value) bool {
	switch kind := v.Kind(); {
	case kind == tape.Text && c.Kind == schema.String,
		kind == tape.Bytes && c.Kind == schema.Binary,
		kind == tape.Bytes && c.Kind == schema.Fixed && len(v.Bytes()) == c.Length,
		kind == tape.UUID && c.Kind == schema.UUID:
		return b.bytes(v.Bytes(), true)

	case kind == tape.Double && c.Kind == schema.Double, kind == tape.Float && c.Kind == schema.Float:
		value := v.Float()
		if math.IsNaN(value) {
			value = math.NaN() // of the many NaNs, rows hold one
		}
		return b.word(math.Float64bits(value), true)

	case kind == tape.Date && c.Kind == schema.Date && scalar.DayInCalendar(v.Int()):
		return b.word(uint64(v.Int()), true)

	case kind == tape.Time && c.Kind == schema.Time:
		return b.word(uint64(time.Duration(v.Int()).Microseconds()), true)

	case kind == tape.Timestamp && c.Kind == schema.Timestamp, kind == tape.TimestampTz && c.Kind == schema.TimestampTz:
		if at := v.Instant(); scalar.InstantInCalendar(at) {
			return b.word(uint64(at.UnixMicro()), true)
		}

	case (kind == tape.Decimal || kind == tape.QuotedDecimal) && c.Kind == schema.Decimal:
		unscaled, scale := v.Decimal()
		if n, fits := scalar.FromUnscaled(unscaled, c.Precision); fits && scale == c.Scale {
			value := n.Bytes()
			return b.bytes(value[:], true)
		}
	}
	return false
}
