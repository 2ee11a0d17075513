package debezium

import (
	"bytes"
	"cmp"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math/big"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// field is a part of a Kafka Connect schema.
type field struct {
	Field, Type, Name string
	Parameters        map[string]string
	Fields            []*field
	Items, Values     *field

	// spell, if set, turns a value into the text that lakemill reads as the field's type. It returns ""
	// for one that has none, which then stays as it is and is rescued.
	spell  func(t *tape.Tape, token uint32) string
	byName map[string]*field
}

func (r *Reader) learn(text []byte) error {
	if bytes.Equal(text, r.schemaText) {
		return nil
	}
	var envelope field
	if err := json.Unmarshal(text, &envelope); err != nil {
		return err
	}
	r.schemaText, r.columns, r.types = slices.Clone(text), nil, map[string]schema.Pin{}
	for _, f := range envelope.Fields {
		if f != nil && (f.Field == "after" || f.Field == "before" && r.columns == nil) {
			r.columns = f
		}
	}
	r.columns.prepare("", r.types)
	return nil
}

// prepare chooses the field's type, and those of the fields in it.
func (f *field) prepare(path string, types map[string]schema.Pin) {
	if f == nil {
		return
	}
	kind, known := f.logicalKind()
	if !known {
		// All whole numbers are longs, so that the source can widen a column.
		kind, known = map[string]schema.Kind{
			"boolean": schema.Boolean, "int8": schema.Long, "int16": schema.Long, "int32": schema.Long, "int64": schema.Long,
			"float": schema.Double, "double": schema.Double, "float32": schema.Double, "float64": schema.Double, "string": schema.String, "bytes": schema.Binary,
		}[f.Type]
	}
	pin := schema.Pin{Type: schema.Type{Kind: kind}}
	switch {
	case kind == schema.Decimal:
		pin.Type = f.decimal()
	case f.Type == "map" && f.Values != nil && f.Values.Type == "string":
		pin, known = schema.Pin{Type: schema.Type{Kind: schema.String}, Map: true}, true
	case !known:
		f.Items.prepare(path, types)
		f.byName = map[string]*field{}
		for _, child := range f.Fields {
			if child != nil {
				f.byName[child.Field] = child
				child.prepare(strings.TrimPrefix(path+"."+child.Field, "."), types)
			}
		}
	}
	if known {
		types[path] = pin
	}
}

func (f *field) logicalKind() (schema.Kind, bool) {
	counted := func(kind schema.Kind, unit time.Duration) (schema.Kind, bool) {
		f.spell = func(t *tape.Tape, token uint32) string { return spellTime(kind, unit, t.Raw(token)) }
		return kind, true
	}
	switch strings.NewReplacer("io.debezium.time.", "", "io.debezium.data.", "", "org.apache.kafka.connect.data.", "").Replace(f.Name) {
	case "Date":
		return counted(schema.Date, 24*time.Hour)
	case "Time":
		return counted(schema.Time, time.Millisecond)
	case "MicroTime":
		return counted(schema.Time, time.Microsecond)
	case "NanoTime":
		return counted(schema.Time, time.Nanosecond)
	case "Timestamp":
		return counted(schema.Timestamp, time.Millisecond)
	case "MicroTimestamp":
		return counted(schema.Timestamp, time.Microsecond)
	case "NanoTimestamp":
		return counted(schema.Timestamp, time.Nanosecond)
	case "ZonedTimestamp":
		return schema.TimestampTz, true
	case "Decimal":
		f.spell = func(t *tape.Tape, token uint32) string { return spellDecimal(t.Content(token), f.Parameters["scale"]) }
		return schema.Decimal, true
	case "VariableScaleDecimal":
		// Each value has a scale of its own, so only text holds them all.
		f.spell = func(t *tape.Tape, token uint32) string {
			members := t.Members(token)
			return spellDecimal(t.Content(find(members, "value")), string(t.Raw(find(members, "scale"))))
		}
		return schema.String, true
	}
	return 0, false
}

// decimal is the field's type, or text if Iceberg has no such decimal.
func (f *field) decimal() schema.Type {
	t, err := schema.ParsePrimitive(fmt.Sprintf("decimal(%s,%s)", cmp.Or(f.Parameters["connect.decimal.precision"], "38"), f.Parameters["scale"]))
	if err != nil {
		return schema.Type{Kind: schema.String}
	}
	return t
}

func spellTime(kind schema.Kind, unit time.Duration, number []byte) string {
	n, err := strconv.ParseInt(string(number), 10, 64)
	var at time.Time
	if perSecond := int64(time.Second / unit); perSecond > 0 {
		at = time.Unix(n/perSecond, n%perSecond*int64(unit)).UTC()
	} else {
		at = time.Unix(int64(int32(n))*86400, 0).UTC()
	}
	switch {
	case err != nil || at.Year() < 1 || at.Year() > 9999 || kind == schema.Date && n != int64(int32(n)) || kind == schema.Time && (n < 0 || at.Unix() >= 86400):
		return ""
	case kind == schema.Date:
		return at.Format(time.DateOnly)
	case kind == schema.Time:
		return at.Format("15:04:05.999999")
	}
	return at.Format("2006-01-02T15:04:05.999999")
}

// spellDecimal reads an unscaled value, which is big-endian two's complement in base64.
func spellDecimal(encoded, scaleText string) string {
	const largestScale = 20_000
	raw, err := base64.StdEncoding.DecodeString(encoded)
	scale, scaleErr := strconv.Atoi(scaleText)
	if err != nil || scaleErr != nil || len(raw) == 0 || len(raw) > 1<<16 || max(scale, -scale) > largestScale {
		return ""
	}
	n, sign := new(big.Int).SetBytes(raw), ""
	if raw[0] >= 0x80 {
		n, sign = n.Sub(new(big.Int).Lsh(big.NewInt(1), uint(8*len(raw))), n), "-"
	}
	digits := n.String()
	if scale <= 0 {
		return sign + digits + strings.Repeat("0", -scale*n.Sign())
	}
	digits = strings.Repeat("0", max(0, scale+1-len(digits))) + digits
	return sign + digits[:len(digits)-scale] + "." + digits[len(digits)-scale:]
}

// members lists those of an object, with their values spelled by the field. A nil field changes none.
func (f *field) members(t *tape.Tape, token uint32) []tape.Member {
	members := t.Members(token)
	for i := 0; f != nil && i < len(members); i++ {
		if m := &members[i]; !Unchanged(m.Value) {
			m.Value = f.byName[m.Name].value(t, m.Token)
		}
	}
	return members
}

func (f *field) value(t *tape.Tape, token uint32) []byte {
	switch kind := t.Tokens[token].Kind; {
	case f == nil || kind == tape.Null:
	case f.spell != nil:
		if text := f.spell(t, token); text != "" {
			return []byte(`"` + text + `"`)
		}
	case kind == tape.Object && f.Type == "struct":
		return tape.AppendObject(nil, f.members(t, token))
	case kind == tape.Array:
		var items [][]byte
		for at := token + 1; at < t.Tokens[token].Next; at = t.Tokens[at].Next {
			items = append(items, f.Items.value(t, at))
		}
		return slices.Concat([]byte("["), bytes.Join(items, []byte(",")), []byte("]"))
	}
	return t.Raw(token)
}
