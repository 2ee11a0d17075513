package rowbuild

import (
	"encoding/json"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// What a message brings beside its events: declared types, and fields to add to each event.

// Declare gives the types of new columns for the messages that follow, as a JSON object of pins by
// dotted name, or "". Unlike a pin, a declared type leaves a column that exists alone.
func (d *Decoder) Declare(types string) error {
	if types == d.declaredText {
		return nil
	}
	var spelled map[string]string
	if err := json.Unmarshal([]byte(types), &spelled); types != "" && err != nil {
		return err
	}
	declared := make(map[string]schema.Pin, len(spelled))
	for path, text := range spelled {
		var err error
		if declared[path], err = schema.ParsePin(text); err != nil {
			return err
		}
	}
	d.declared, d.declaredText = declared, types
	return nil
}

// addedMark starts the key of an added field, so that an event's own key of that name gives way.
const addedMark = "\x00lakemill:"

// AppendAddedKey starts a field of Decoder.Added. name needs no escapes.
func AppendAddedKey(fields []byte, name string) []byte {
	return append(append(append(fields, `"\u0000lakemill:`...), name...), `":`...)
}

// nameOf is the name that a key asks for.
func nameOf(key string) string { return strings.TrimPrefix(key, addedMark) }

// eventWithAdded is event, with the added fields put in front.
func (d *Decoder) eventWithAdded(token uint32) (string, error) {
	if len(d.Added) == 0 || d.tape.Tokens[token].Kind != tape.Object {
		return d.event(token)
	}
	d.joined = append(append(d.joined[:0], '{'), d.Added...)
	if d.tape.Tokens[token].Next == token+1 {
		d.joined = d.joined[:len(d.joined)-1]
	}
	d.joined = append(d.joined, d.tape.Raw(token)[1:]...)
	d.tape, d.otherTape = d.otherTape, d.tape
	defer func() { d.tape, d.otherTape = d.otherTape, d.tape }()
	if _, err := d.tape.Parse(d.joined, 0); err != nil {
		return "", err
	}
	return d.event(0)
}
