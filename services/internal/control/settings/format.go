package settings

import (
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
)

const (
	keyFormat   = "lakemill.source.format"
	keyEnvelope = "lakemill.source.envelope"
)

// debeziumFormat is the value of lakemill.source.format that stands for JSON in Debezium's envelope.
const debeziumFormat = "debezium"

// formatSettings are the keys that say how a message is read, as they were written. DecodeOptions has what they mean.
type formatSettings struct {
	name, envelope string
}

func formatKeys() []*Key {
	return []*Key{{
		Name: keyFormat, Default: decode.JSON,
		Doc: "How a message is encoded. `debezium` is short for `json` with the envelope `debezium`. " +
			"An Avro container is known by its first bytes under any value but `bytes`.",
		kind: oneOf(func(t *Table) *string { return &t.format.name }, append(decode.Formats(), debeziumFormat)...),
	}, {
		Name: keyEnvelope,
		Doc: "What an event is. By default it is `plain`, a row. " +
			"With `debezium` it is a change to a row of a database, and the table needs a record key.",
		kind: orEmpty(oneOf(func(t *Table) *string { return &t.format.envelope }, decode.Envelopes()...)),
	}}
}

// orEmpty lets a key with no default be left empty.
func orEmpty(k kind) kind {
	return kind{k.Allowed, func(t *Table, argument, text string) (string, error) {
		if text == "" {
			return "", nil
		}
		return k.set(t, argument, text)
	}}
}

// checkFormat refuses format keys that contradict each other.
func (t *Table) checkFormat() error {
	f := t.format
	if f.name == debeziumFormat && f.envelope != "" && f.envelope != decode.Debezium {
		return &conflict{keyEnvelope, keyFormat + "=debezium has Debezium's envelope; remove this key, or set the format to json"}
	}
	if f.envelope == decode.Debezium && (f.name == decode.Value || f.name == decode.Bytes) {
		return &conflict{keyEnvelope, keyFormat + "=" + f.name + " gives only the column value, and no change event; remove this key"}
	}
	if f.name == decode.Bytes && t.Transforms.Unnest != "" {
		return &conflict{keyFormat, "a body that is taken as bytes has no list for lakemill.transform.unnest"}
	}
	return nil
}

// DecodeOptions returns a decoder's options with those filled in that say how the table's messages are read: the format,
// what it needs, and the envelope.
func (t *Table) DecodeOptions() decode.Options {
	options := decode.Options{Format: t.format.name, Envelope: t.format.envelope}
	if options.Format == debeziumFormat {
		options.Format = decode.JSON
		options.Envelope = decode.Debezium
	}
	return options
}

// Debezium reports whether the table's events are Debezium's change events.
func (t *Table) Debezium() bool { return t.DecodeOptions().Envelope == decode.Debezium }
