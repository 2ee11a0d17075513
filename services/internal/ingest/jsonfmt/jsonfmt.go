// Package jsonfmt prints typed values, such as those of Avro and Parquet, as JSON that the row builder reads back
// exactly. A value that no column holds is still written in full, so that it can be rescued.
package jsonfmt

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
)

// MaxDecimalBytes bounds a decimal's unscaled value, since printing one is not linear in its size.
const MaxDecimalBytes = 512

// String quotes text. Bytes that are not UTF-8 are kept, so the event is rejected and not altered.
func String[Text string | []byte](out []byte, text Text) []byte {
	return row.AppendQuoted(out, []byte(text))
}

// Decimal writes an unscaled value, big-endian and in two's complement, as an exact number.
func Decimal(out, unscaled []byte, scale int) []byte { return row.AppendDecimal(out, unscaled, scale) }

// Key is a field's name with its colon.
func Key(name string) []byte { return append(String(nil, name), ':') }

// Bytes writes base64.
func Bytes(out, value []byte) []byte {
	out = append(out, '"')
	out = base64.StdEncoding.AppendEncode(out, value)
	return append(out, '"')
}

// UUID writes sixteen bytes in the usual five groups.
func UUID(out, id []byte) []byte {
	return fmt.Appendf(out, `"%x-%x-%x-%x-%x"`, id[:4], id[4:6], id[6:8], id[8:10], id[10:])
}

// Float writes the shortest text that gives the same float of that many bits.
func Float(out []byte, value float64, bits int) []byte {
	switch {
	case math.IsNaN(value):
		return append(out, `"NaN"`...)
	case math.IsInf(value, 1):
		return append(out, `"Infinity"`...)
	case math.IsInf(value, -1):
		return append(out, `"-Infinity"`...)
	}
	format := byte('f')
	if size := math.Abs(value); size != 0 && (size < 1e-6 || size >= 1e21) {
		format = 'e'
	}
	start := len(out)
	out = strconv.AppendFloat(out, value, format, -1, bits)
	// Without a point the text would be taken as an exact integer, which the shortest digits are not.
	if !bytes.ContainsAny(out[start:], ".e") {
		out = append(out, ".0"...)
	}
	return out
}

// IsDecimal reports whether a precision and a scale make sense and are small enough to print.
func IsDecimal(precision, scale int) bool {
	return precision > 0 && precision <= 2*MaxDecimalBytes && scale >= 0 && scale <= precision
}

// DecimalType is the column type for a decimal. Iceberg has none of more than 38 digits.
func DecimalType(precision, scale int) string {
	if precision > 38 {
		return "string"
	}
	return fmt.Sprintf("decimal(%d,%d)", precision, scale)
}

// Date writes days since 1970.
func Date(out []byte, days int32) []byte {
	return time.Unix(int64(days)*86_400, 0).UTC().AppendFormat(out, `"2006-01-02"`)
}

// Time writes the ticks since midnight, or their bare number if they are not within a day.
func Time(out []byte, ticks, perSecond int64) []byte {
	if ticks < 0 || ticks >= 86_400*perSecond {
		return strconv.AppendInt(out, ticks, 10)
	}
	return Instant(ticks, perSecond).AppendFormat(out, `"15:04:05.999999999"`)
}

// Instant is the time that many ticks after 1970 began.
func Instant(ticks, perSecond int64) time.Time {
	return time.Unix(ticks/perSecond, ticks%perSecond*(1e9/perSecond)).UTC()
}

// Timestamp writes a time in UTC, with or without saying so.
func Timestamp(out []byte, at time.Time, zoned bool) []byte {
	if zoned {
		return at.AppendFormat(out, `"2006-01-02T15:04:05.999999999Z07:00"`)
	}
	return at.AppendFormat(out, `"2006-01-02T15:04:05.999999999"`)
}
