package predicate

import (
	"bytes"
	"cmp"
	"math"
	"strconv"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// encode gives a constant as a value of a row. It reports false if the type has no such value, as a long has no 1.5.
func encode(constant expression.Constant, t schema.Type) (value []byte, exact bool) {
	switch c := constant.(type) {
	case bool:
		if c {
			return word(1), t.Kind == schema.Boolean
		}
		return word(0), t.Kind == schema.Boolean
	case int64:
		return encodeNumber(strconv.AppendInt(nil, c, 10), t)
	case uint64:
		return encodeNumber(strconv.AppendUint(nil, c, 10), t)
	case float64:
		return encodeNumber(strconv.AppendFloat(nil, c, 'f', -1, 64), t)
	case string:
		return encodeText(c, t)
	case []byte:
		return row.AppendBytes(nil, c), t.Kind == schema.Binary || t.Kind == schema.Fixed && len(c) == t.Length
	case time.Duration:
		return word(c.Microseconds()), t.Kind == schema.Time && c%time.Microsecond == 0
	case time.Time:
		return encodeInstant(c, t.Kind)
	}
	return nil, false
}

func word(n int64) []byte { return row.AppendWord(nil, uint64(n)) }

func encodeNumber(digits []byte, t schema.Type) ([]byte, bool) {
	end, form := tape.ScanNumber(digits, 0)
	if end != len(digits) {
		return nil, false
	}
	switch t.Kind {
	case schema.Int, schema.Long:
		n, whole := scalar.ParseLong(digits)
		return word(n), form == tape.Integer && whole && (t.Kind == schema.Long || n == int64(int32(n)))
	case schema.Float:
		// A float that is printed as 0.1 equals 0.1.
		n, err := strconv.ParseFloat(string(digits), 32)
		return word(int64(math.Float64bits(n))), err == nil
	case schema.Double:
		n, err := strconv.ParseFloat(string(digits), 64)
		return word(int64(math.Float64bits(n))), err == nil
	case schema.Decimal:
		n, exact, ok := scalar.ParseScaled(digits, t.Scale, t.Precision)
		unscaled := n.Bytes()
		return row.AppendBytes(nil, unscaled[:]), ok && exact
	}
	return nil, false
}

func encodeText(text string, t schema.Type) ([]byte, bool) {
	switch t.Kind {
	case schema.UUID:
		id, err := uuid.Parse(text)
		return row.AppendBytes(nil, id[:]), err == nil
	case schema.Decimal:
		return encodeNumber([]byte(text), t)
	}
	return row.AppendBytes(nil, []byte(text)), t.Kind == schema.String
}

func encodeInstant(at time.Time, kind schema.Kind) ([]byte, bool) {
	const secondsOfDay = 24 * 60 * 60
	if kind == schema.Date {
		return word(at.Unix() / secondsOfDay), at.Unix()%secondsOfDay == 0 && at.Nanosecond() == 0
	}
	isTimestamp := kind == schema.Timestamp || kind == schema.TimestampTz
	return word(at.UnixMicro()), isTimestamp && at.Nanosecond()%int(time.Microsecond) == 0
}

// compare orders two values of a row, neither of which is a NaN.
func compare(kind schema.Kind, a, b []byte) int {
	if kind.IsWord() {
		x, _ := row.Word(a, 0)
		y, _ := row.Word(b, 0)
		if kind == schema.Float || kind == schema.Double {
			return cmp.Compare(math.Float64frombits(x), math.Float64frombits(y))
		}
		return cmp.Compare(int64(x), int64(y))
	}
	x, _ := row.Bytes(a, 0)
	y, _ := row.Bytes(b, 0)
	if kind == schema.Decimal && x[0] != y[0] {
		return cmp.Compare(int8(x[0]), int8(y[0]))
	}
	return bytes.Compare(x, y)
}

func isNaN(kind schema.Kind, value []byte) bool {
	if kind != schema.Float && kind != schema.Double {
		return false
	}
	bits, _ := row.Word(value, 0)
	return math.IsNaN(math.Float64frombits(bits))
}
