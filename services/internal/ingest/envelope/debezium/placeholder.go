package debezium

import (
	"cmp"
	"crypto/md5"
	"encoding/base64"
	"encoding/hex"
	"strconv"
	"strings"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Placeholder stands for a large value that an update did not change, unless the connector is given another.
const Placeholder = "__debezium_unavailable_value"

// ParsePlaceholder returns the bytes that a value of the connector's unavailable.value.placeholder stands for.
func ParsePlaceholder(setting string) ([]byte, error) {
	if digits, isHex := strings.CutPrefix(setting, "hex:"); isHex {
		return hex.DecodeString(digits)
	}
	return []byte(cmp.Or(setting, Placeholder)), nil
}

// placeholder is known in each type of column.
type placeholder struct {
	// data is its bytes. An array of numbers has one for each.
	data []byte
	// texts are its spellings in a string, and longest the length of the longest.
	texts   map[string]bool
	longest int
	// id is what an array of UUIDs has.
	id string
}

func newPlaceholder(setting string) *placeholder {
	data, err := ParsePlaceholder(setting)
	if err != nil || len(data) == 0 {
		data = []byte(Placeholder) // the settings refuse such a value
	}
	// Java's UUID of a name is one of version 3 with no namespace.
	id := uuid.UUID(md5.Sum(data))
	id[6] = id[6]&0x0f | 0x30
	id[8] = id[8]&0x3f | 0x80
	p := &placeholder{data: data, texts: map[string]bool{}, id: id.String()}

	quoted := string(row.AppendQuoted(nil, data))
	hstore := "{" + quoted + ":" + quoted + "}"
	binary := []string{base64.StdEncoding.EncodeToString(data), base64.URLEncoding.EncodeToString(data), hex.EncodeToString(data)}
	for _, text := range append(binary, string(data), quoted, hstore) {
		p.texts[text] = true
		p.longest = max(p.longest, len(text))
	}
	return p
}

// is reports whether a column's value is the placeholder.
func (p *placeholder) is(value tape.Value) bool {
	switch value.Kind() {
	case tape.String, tape.Escaped:
		const longestEscape = len(`\u0000`)
		return len(value.JSON()) <= longestEscape*p.longest+2 && p.isText(value)
	case tape.Text, tape.Bytes:
		return len(value.Bytes()) <= p.longest && p.isText(value)
	case tape.Decimal, tape.QuotedDecimal:
		unscaled, _ := value.Decimal()
		return string(unscaled) == string(p.data)
	case tape.Array:
		return p.isNumbers(value) || p.isOnlyElement(value)
	case tape.Object:
		return p.isInside(value)
	}
	return false
}

func (p *placeholder) isText(value tape.Value) bool {
	_, text, _ := value.Scalar()
	return p.texts[string(text)]
}

// isNumbers takes any kind of number, and the dates that Avro has made of those in an array of dates.
func (p *placeholder) isNumbers(array tape.Value) bool {
	if array.Size() != 1+len(p.data) {
		return false
	}
	rest := p.data
	for element := range array.Elements() {
		n, err := strconv.ParseFloat(string(element.JSON()), 64)
		if element.Kind() == tape.Date {
			n = float64(element.Int())
		} else if err != nil {
			return false
		}
		if n != float64(int8(rest[0])) { // Java's bytes have a sign
			return false
		}
		rest = rest[1:]
	}
	return true
}

func (p *placeholder) isOnlyElement(array tape.Value) bool {
	if array.Size() == 1 {
		return false
	}
	first := array.Tape.Value(array.At + 1)
	return array.Size() == 1+first.Size() && (p.is(first) || first.Size() == 1 && first.Content() == p.id)
}

// isInside is for an hstore, and for a small struct around a large value, such as a geometry.
func (p *placeholder) isInside(object tape.Value) bool {
	const mostFields = 4
	if object.Size() > 1+2*mostFields {
		return false
	}
	for _, value := range object.Pairs() {
		if value.Size() == 1 && p.is(value) {
			return true
		}
	}
	return false
}
