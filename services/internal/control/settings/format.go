package settings

import (
	"errors"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/decode"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/format/protobuf"
)

const (
	keyFormat   = "lakemill.source.format"
	keyEnvelope = "lakemill.source.envelope"
	keyFraming  = "lakemill.source.framing"
	keySchema   = "lakemill.source.schema"
	keyMessage  = "lakemill.source.message"
)

// debeziumFormat is the value of lakemill.source.format that stands for JSON in Debezium's envelope.
const debeziumFormat = "debezium"

// formatSettings are the keys that say how a message is read, as they were written. DecodeOptions has what they mean.
type formatSettings struct {
	name, envelope, message string
	placeholder             string
	framed                  bool
	schema                  storedSchema
}

func formatKeys() []*Key {
	return []*Key{{
		Name: keyFormat, Default: decode.JSON,
		Doc: "How a message is [encoded](formats.md). `debezium` is short for `json` with the envelope `debezium`. " +
			"An Avro container is known by its first bytes under any value but `bytes`.",
		kind: oneOf(func(t *Table) *string { return &t.format.name }, append(decode.Formats(), debeziumFormat)...),
	}, {
		Name: keyEnvelope,
		Doc: "What an event is. By default it is `plain`, a row. " +
			"With `debezium` it is a change to a row of a database, and the table needs a record key.",
		kind: orEmpty(oneOf(func(t *Table) *string { return &t.format.envelope }, decode.Envelopes()...)),
	}, {
		Name: "lakemill.source.placeholder", Default: debezium.Placeholder,
		Doc: "What Debezium sends for an [unchanged value](debezium.md#unchanged-values): " +
			"the connector's `unavailable.value.placeholder`.",
		kind: typed("text, or hex: and its bytes", func(t *Table) *string { return &t.format.placeholder }, parsePlaceholder),
	}, {
		Name: keySchema,
		Doc: "The schema for `protobuf` or `avro`. The file is read when the key is set, and is stored with the settings. " +
			"In a settings file, its path starts from that file's folder.",
		kind: orEmpty(typed("the path of a .proto file, a descriptor set or an .avsc file",
			func(t *Table) *storedSchema { return &t.format.schema }, parseSchema)),
	}, {
		Name: keyMessage,
		Doc:  "The type of a `protobuf` message. It may be left out if the schema's file has only one.",
		kind: typed("a full name such as shop.Order", func(t *Table) *string { return &t.format.message },
			func(text string) (string, string, error) { return text, text, nil }),
	}, {
		Name: keyFraming, Default: "none",
		Doc: "With `confluent`, each `json`, `protobuf` or `avro` message starts with the id of its schema in " +
			"the [registry](formats.md#a-schema-registry).",
		kind: either(func(t *Table) *bool { return &t.format.framed }, "none", "confluent"),
	}}
}

func parsePlaceholder(text string) (value, shown string, err error) {
	data, err := debezium.ParsePlaceholder(text)
	if err != nil || len(data) == 0 {
		return "", "", errors.New("hex: needs two hexadecimal digits for each byte")
	}
	return text, text, nil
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
	if f.framed && f.name != debeziumFormat && !decode.CanBeFramed(f.name) {
		return &conflict{keyFraming, "Confluent's frame holds json, protobuf or avro, and " + keyFormat + " is " + f.name}
	}
	return nil
}

// needsSchema reports whether messages are read with the schema of the settings.
func (f formatSettings) needsSchema() bool {
	return !f.framed && (f.name == decode.Protobuf || f.name == decode.Avro)
}

// checkSchema refuses settings with which no message could be read. Those for several tables may leave the schema and the
// message to each of them. It adds a notice for either key if it has no effect, and for each field that the schema lacks.
func (r *Resolved) checkSchema(entries []Entry, table events.Table) error {
	f := r.format
	isSetForSome := func(keys ...string) bool {
		isForOneTable := table != "" && !strings.HasSuffix(string(table), "*")
		return !isForOneTable && slices.ContainsFunc(entries, func(e Entry) bool {
			return e.Table != table && e.Table != "" && slices.Contains(keys, e.Key)
		})
	}
	for _, key := range []string{keySchema, keyMessage} {
		isUsed := f.needsSchema() && (key == keySchema || f.name == decode.Protobuf)
		isOwn := slices.ContainsFunc(entries, Entry{Table: table, Key: key}.SameKey)
		if line := r.line(key); line.Value != "" && isOwn && !isUsed && !isSetForSome(keyFormat, keyFraming) {
			r.Notices = append(r.Notices, line.Reason+": "+key+" is ignored, because "+f.whyNoSchema())
		}
	}

	refuse := func(key string, problem any) error { return Invalid("%s: %s: %v", r.line(key).Reason, key, problem) }
	hasSchema := f.schema.name != ""
	if hasSchema {
		if _, err := f.schema.unpack(); err != nil {
			return refuse(keySchema, err)
		}
	}
	switch {
	case !f.needsSchema(), !hasSchema && isSetForSome(keySchema, keyFraming):
		return nil
	case !hasSchema:
		return refuse(keyFormat, f.name+" needs "+keySchema+"=FILE, or "+keyFraming+"=confluent; set both keys together")
	case f.schema.format() != f.name:
		return refuse(keySchema, f.schema.name+" is for "+f.schema.format()+", and "+keyFormat+" is "+f.name)
	}

	types, err := decode.CheckSchema(r.Decoding())
	switch {
	case err == nil:
		r.noticeLackingFields(types)
		return nil
	case errors.Is(err, protobuf.ErrNoName) && isSetForSome(keyMessage):
		return nil
	case errors.Is(err, protobuf.ErrNoName):
		return refuse(keySchema, err.Error()+"; set "+keyMessage)
	case f.name == decode.Protobuf && f.message != "":
		return refuse(keyMessage, f.schema.name+": "+err.Error())
	}
	return refuse(keySchema, err)
}

func (f formatSettings) whyNoSchema() string {
	if f.framed {
		return "each message names its schema in the registry"
	}
	return keyFormat + " is " + f.name
}

// DecodeOptions returns a decoder's options with those filled in that say how the table's messages are read: the format,
// what it needs, and the envelope. Settings that were parsed from shown values have no schema, and no registry is filled in.
func (t *Table) DecodeOptions() decode.Options {
	options := decode.Options{Format: t.format.name, Envelope: t.format.envelope, Framed: t.format.framed}
	options.Placeholder = t.format.placeholder
	if t.format.needsSchema() {
		// Check has refused a schema that cannot be unpacked. With none, the decoder fails at its first message.
		options.Reading.Schema, _ = t.format.schema.unpack()
		options.Reading.Message = t.format.message
	}
	if options.Format == debeziumFormat {
		options.Format = decode.JSON
		options.Envelope = decode.Debezium
	}
	return options
}

// Debezium reports whether the table's events are Debezium's change events.
func (t *Table) Debezium() bool {
	return t.format.name == debeziumFormat || t.format.envelope == decode.Debezium
}
