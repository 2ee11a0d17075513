package debezium

import (
	"encoding/base64"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// converter appends the typed value that an encoded one stands for. It returns a missing value if there is none.
// The encoded value then stays as it is, and is rescued.
type converter func(encoded tape.Value) tape.Value

// members lists those of an object, with their values converted by the field's schema. A nil field converts none.
func (f *field) members(object tape.Value) []tape.Member {
	members := object.Members()
	if f == nil {
		return members
	}
	for i, m := range members {
		if !isPlaceholder(m.Value) {
			members[i].Value = f.byName[m.Name].value(m.Value)
		}
	}
	return members
}

// value converts a value of the field, and those in it.
func (f *field) value(v tape.Value) tape.Value {
	switch {
	case f == nil || v.Kind() == tape.Null:
		return v
	case !v.Tape.Reserve(2 * v.Size()): // for the converted values, and for their copy in an array or an object
		return v
	case f.convert != nil:
		if typed := f.convert(v); typed.Exists() {
			return typed
		}
	case v.Kind() == tape.Object && f.Type == "struct":
		return v.Tape.AppendObject(f.members(v))
	case v.Kind() == tape.Array:
		var elements []tape.Value
		for element := range v.Elements() {
			elements = append(elements, f.Items.value(element))
		}
		return v.Tape.AppendArray(elements)
	}
	return v
}

// clock is a logical type that counts units of time: since midnight for a time, and else since 1970.
type clock struct {
	kind schema.Kind
	unit time.Duration
}

func (c clock) convert(v tape.Value) tape.Value {
	n, ok := wholeNumber(v)
	switch {
	case !ok:
	case c.kind == schema.Date:
		if scalar.DayInCalendar(n) {
			return v.Tape.AppendDate(int32(n))
		}
	case c.kind == schema.Time:
		if n >= 0 && n < int64(24*time.Hour/c.unit) {
			return v.Tape.AppendTime((time.Duration(n) * c.unit).Truncate(time.Microsecond))
		}
	default:
		perSecond := int64(time.Second / c.unit)
		if at := time.Unix(n/perSecond, n%perSecond*int64(c.unit)); scalar.InstantInCalendar(at) {
			return v.Tape.AppendTimestamp(at.Truncate(time.Microsecond))
		}
	}
	return tape.Value{}
}

func wholeNumber(v tape.Value) (int64, bool) {
	switch v.Kind() {
	case tape.Long:
		return v.Int(), true
	case tape.Integer:
		return scalar.ParseLong(v.JSON())
	}
	return 0, false
}

// convertDecimal reads an unscaled value, which is big-endian two's complement in base64.
func convertDecimal(v tape.Value, scale int64) tape.Value {
	// The limits bound the cost of printing the decimal.
	const largestScale, mostBytes = 20_000, 1 << 16
	unscaled, err := base64.StdEncoding.DecodeString(v.Content())
	if err != nil || len(unscaled) == 0 || len(unscaled) > mostBytes || scale > largestScale || scale < -largestScale {
		return tape.Value{}
	}
	return v.Tape.AppendQuotedDecimal(unscaled, int(scale))
}

func convertVariableDecimal(v tape.Value) tape.Value {
	scale, ok := wholeNumber(v.Get("scale"))
	if !ok {
		return tape.Value{}
	}
	return convertDecimal(v.Get("value"), scale)
}
