package protobuf

import (
	"cmp"
	"fmt"
	"math/big"
	"strings"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/ingest/scalar"
)

// form is what a message becomes.
type form uint8

const (
	// formObject has a member for each field. Every other form is one value.
	formObject form = iota
	// formWrapper is the value of its one field, and formJSON that of whichever field is set.
	formWrapper
	formJSON
	formTimestamp
	formDuration
	formDate
	formTimeOfDay
	formDecimal
	// formVariableDecimal is Debezium's decimal whose every value has a scale of its own.
	formVariableDecimal
)

// wellKnown has the types that are one value, with their fields as signatureOf lists them.
var wellKnown = map[protoreflect.FullName]struct {
	form      form
	signature string
}{
	"google.protobuf.BoolValue":   {formWrapper, "bool"},
	"google.protobuf.Int32Value":  {formWrapper, "int32"},
	"google.protobuf.Int64Value":  {formWrapper, "int64"},
	"google.protobuf.UInt32Value": {formWrapper, "uint32"},
	"google.protobuf.UInt64Value": {formWrapper, "uint64"},
	"google.protobuf.FloatValue":  {formWrapper, "float"},
	"google.protobuf.DoubleValue": {formWrapper, "double"},
	"google.protobuf.StringValue": {formWrapper, "string"},
	"google.protobuf.BytesValue":  {formWrapper, "bytes"},
	"google.protobuf.Struct":      {formJSON, "repeated message"},
	"google.protobuf.ListValue":   {formJSON, "repeated message"},
	"google.protobuf.Value":       {formJSON, "enum,double,string,bool,message,message"},
	"google.protobuf.Timestamp":   {formTimestamp, "int64,int32"},
	"google.protobuf.Duration":    {formDuration, "int64,int32"},
	"google.type.Date":            {formDate, "int32,int32,int32"},
	"google.type.TimeOfDay":       {formTimeOfDay, "int32,int32,int32,int32"},
	"confluent.type.Decimal":      {formDecimal, "bytes,uint32,int32"},
}

// formOf goes by the fields as well as the name, since a schema may define any name as it likes.
func formOf(descriptor protoreflect.MessageDescriptor) form {
	if known, ok := wellKnown[descriptor.FullName()]; ok && known.signature == signatureOf(descriptor) {
		return known.form
	}
	// Confluent's converter defines this type inside the row's, without Debezium's package.
	if descriptor.Name() == "VariableScaleDecimal" && signatureOf(descriptor) == "int32,bytes" {
		return formVariableDecimal
	}
	return formObject
}

func signatureOf(descriptor protoreflect.MessageDescriptor) string {
	var kinds []string
	for i := range descriptor.Fields().Len() {
		f := descriptor.Fields().Get(i)
		kind := f.Kind().String()
		if f.Cardinality() == protoreflect.Repeated {
			kind = "repeated " + kind
		}
		kinds = append(kinds, kind)
	}
	return strings.Join(kinds, ",")
}

const jsonColumn = "json"

// column is the type of a field's values, which are messages of this form.
func (form form) column(of protoreflect.FieldDescriptor) string {
	fields := of.Message().Fields()
	switch form {
	case formWrapper:
		return kinds[fields.Get(0).Kind()].column
	case formJSON:
		return jsonColumn
	case formTimestamp:
		return "timestamptz"
	case formDuration:
		return "decimal(21,9)"
	case formDate:
		return "date"
	case formTimeOfDay:
		return "time"
	case formDecimal:
		return decimalColumn(of)
	case formVariableDecimal:
		return "string"
	}
	// A struct needs a field, and whether such a message was sent can matter.
	if fields.Len() == 0 {
		return jsonColumn
	}
	return ""
}

// decimalColumn has the precision and the scale of the option confluent.field_meta. With no scale, only text holds every value.
func decimalColumn(of protoreflect.FieldDescriptor) string {
	const fieldMeta, params, key, value = 1088, 2, 1, 2
	given := map[string]string{}
	for _, meta := range contentsOf(of.Options().ProtoReflect().GetUnknown(), fieldMeta) {
		for _, entry := range contentsOf(meta, params) {
			keys := contentsOf(entry, key)
			values := contentsOf(entry, value)
			if len(keys) == 1 && len(values) == 1 {
				given[string(keys[0])] = string(values[0])
			}
		}
	}
	column := fmt.Sprintf("decimal(%s,%s)", cmp.Or(given["precision"], "38"), given["scale"])
	if _, err := schema.ParsePrimitive(column); err != nil {
		return "string"
	}
	return column
}

// contentsOf returns the strings or the messages that a message has under a field number.
func contentsOf(message []byte, wanted protowire.Number) (contents [][]byte) {
	for len(message) > 0 {
		number, wire, size := protowire.ConsumeField(message)
		if size < 0 {
			break
		}
		if number == wanted && wire == protowire.BytesType {
			_, _, tagSize := protowire.ConsumeTag(message)
			content, _ := protowire.ConsumeBytes(message[tagSize:])
			contents = append(contents, content)
		}
		message = message[size:]
	}
	return contents
}

// instant reads a Timestamp, and reports whether it is a valid one.
func (s *scanner) instant(m frame) (time.Time, bool) {
	seconds := int64(s.last(m, 0).word)
	nanos := int32(s.last(m, 1).word)
	at := time.Unix(seconds, int64(nanos))
	return at, nanos >= 0 && nanos < 1e9 && scalar.InstantInCalendar(at)
}

// single appends a message whose form is a time or a number. If the message is no valid value of its type, it appends
// nothing and reports false.
func (w *tapeWriter) single(form form, m frame) bool {
	part := func(slot int) int { return int(int32(w.last(m, slot).word)) }
	switch form {
	case formTimestamp:
		at, valid := w.instant(m)
		if valid {
			w.tape.AppendTimestampTz(at)
		}
		return valid
	case formDuration:
		w.duration(int64(w.last(m, 0).word), part(1))
		return true
	case formDate:
		return w.date(part(0), part(1), part(2))
	case formTimeOfDay:
		return w.timeOfDay(part(0), part(1), part(2), part(3))
	case formDecimal:
		return w.decimal(w.content(w.last(m, 0)), part(2))
	case formVariableDecimal:
		return w.decimal(w.content(w.last(m, 1)), part(0))
	}
	return false
}

// duration appends a number of seconds, with nine digits after the point.
func (w *tapeWriter) duration(seconds int64, nanos int) {
	const size, scale = 16, 9
	total := big.NewInt(seconds)
	total.Mul(total, big.NewInt(1e9))
	total.Add(total, big.NewInt(int64(nanos)))
	if total.Sign() < 0 {
		total.Add(total, new(big.Int).Lsh(big.NewInt(1), 8*size)) // two's complement
	}
	w.tape.AppendDecimal(total.FillBytes(make([]byte, size)), scale)
}

func (w *tapeWriter) date(year, month, day int) bool {
	const secondsPerDay = 86_400
	at := time.Date(year, time.Month(month), day, 0, 0, 0, 0, time.UTC)
	if at.Year() != year || int(at.Month()) != month || at.Day() != day || !scalar.InstantInCalendar(at) {
		return false
	}
	w.tape.AppendDate(int32(at.Unix() / secondsPerDay))
	return true
}

func (w *tapeWriter) timeOfDay(hours, minutes, seconds, nanos int) bool {
	if min(hours, minutes, seconds, nanos) < 0 || hours > 23 || minutes > 59 || seconds > 59 || nanos >= 1e9 {
		return false
	}
	whole := time.Duration((hours*60+minutes)*60+seconds) * time.Second
	w.tape.AppendTime(whole + time.Duration(nanos))
	return true
}

func (w *tapeWriter) decimal(unscaled []byte, scale int) bool {
	const largestScale = 2 * jsonfmt.MaxDecimalBytes
	if len(unscaled) == 0 || len(unscaled) > jsonfmt.MaxDecimalBytes || max(scale, -scale) > largestScale {
		return false
	}
	w.work += max(scale, -scale) // for the zeros that it may be printed with
	w.tape.AppendQuotedDecimal(unscaled, scale)
	return true
}
