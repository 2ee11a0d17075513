package debezium

import (
	"encoding/base64"

	"github.com/lakemill/lakemill/services/internal/ingest/connect"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// converter appends the typed value that an encoded one stands for. It returns a missing value if there is none.
// The encoded value then stays as it is, and is rescued.
type converter func(encoded tape.Value) tape.Value

// members lists those of an object, with their values converted by the field's schema. A nil field converts none.
func (f *field) members(object tape.Value, unchanged *placeholder) []tape.Member {
	members := object.Members()
	if f == nil {
		return members
	}
	for i, m := range members {
		if !unchanged.is(m.Value) {
			members[i].Value = f.byName[m.Name].value(m.Value, unchanged)
		}
	}
	return members
}

// value converts a value of the field, and those in it.
func (f *field) value(v tape.Value, unchanged *placeholder) tape.Value {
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
		return v.Tape.AppendObject(f.members(v, unchanged))
	case v.Kind() == tape.Object && f.Values != nil && f.Values.convert != nil:
		entries := v.Members()
		for i, entry := range entries {
			entries[i].Value = f.Values.value(entry.Value, unchanged)
		}
		return v.Tape.AppendObject(entries)
	case v.Kind() == tape.Array:
		var elements []tape.Value
		for element := range v.Elements() {
			elements = append(elements, f.Items.value(element, unchanged))
		}
		return v.Tape.AppendArray(elements)
	}
	return v
}

func convertTemporal(v tape.Value, temporal connect.Temporal) tape.Value {
	at, ok := temporal.Read(v)
	if !ok {
		return tape.Value{}
	}
	return temporal.Append(v.Tape, at)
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
	scale, ok := connect.WholeNumber(v.Get("scale"))
	if !ok {
		return tape.Value{}
	}
	return convertDecimal(v.Get("value"), scale)
}
