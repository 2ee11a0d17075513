package decode

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/plain"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/format/avro"
	"github.com/lakemill/lakemill/services/internal/ingest/format/bytes"
	"github.com/lakemill/lakemill/services/internal/ingest/format/confluent"
	"github.com/lakemill/lakemill/services/internal/ingest/format/json"
	"github.com/lakemill/lakemill/services/internal/ingest/format/protobuf"
	"github.com/lakemill/lakemill/services/internal/ingest/format/value"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

// The values of Options.Format that other code refers to.
const (
	JSON     = "json"
	Avro     = "avro"
	Protobuf = "protobuf"
	Value    = "value"
	Bytes    = "bytes"
)

// The values of Options.Envelope.
const (
	Plain    = "plain"
	Debezium = "debezium"
)

// sourceFormats are the values of the setting lakemill.source.format. A new format needs only a line here.
var sourceFormats = []sourceFormat{
	{JSON, withoutOptions(json.New)},
	{Protobuf, protobuf.Open},
	{Avro, avro.OpenBare},
	{Value, withoutOptions(value.New)},
	{Bytes, withoutOptions(bytes.New)},
}

// framedFormats are those that can be inside Confluent's frame, by name.
var framedFormats = map[string]confluent.Encoding{
	JSON:     {Type: schemaregistry.JSON, Open: openRegisteredJSON},
	Protobuf: {Type: schemaregistry.Protobuf, Open: protobuf.OpenRegistered},
	Avro:     {Type: schemaregistry.Avro, Open: avro.OpenRegistered},
}

// sourceEnvelopes are the values of the setting lakemill.source.envelope. Each goes with any format.
var sourceEnvelopes = []sourceEnvelope{
	{Plain, plain.New},
	{Debezium, debezium.New},
}

// markedFormats are known by the first bytes of a body. Every table reads them, under its own envelope.
var markedFormats = []markedFormat{
	{avro.Magic, avro.New},
}

type sourceFormat struct {
	name string
	open format.Opener
}

type sourceEnvelope struct {
	name        string
	newEnvelope func(envelope.Table) envelope.Envelope
}

type markedFormat struct {
	magic     string
	newReader func(format.Options) format.Reader
}

// withoutOptions is the opener of a format that needs nothing from the table's settings.
func withoutOptions(newReader func() format.Reader) format.Opener {
	return func(format.Options) (func() format.Reader, error) { return newReader, nil }
}

// openRegisteredJSON leaves the schema aside: the columns follow the values, as they do for any JSON.
func openRegisteredJSON(*schemaregistry.Schema, []int, format.Options) (func() format.Reader, error) {
	return json.New, nil
}

// CanBeFramed reports whether a format goes with Options.Framed.
func CanBeFramed(name string) bool {
	_, ok := framedFormats[name]
	return ok
}

// Formats lists the values of Options.Format.
func Formats() []string {
	var names []string
	for _, f := range sourceFormats {
		names = append(names, f.name)
	}
	return names
}

// Envelopes lists the values of Options.Envelope.
func Envelopes() []string {
	var names []string
	for _, e := range sourceEnvelopes {
		names = append(names, e.name)
	}
	return names
}

func findFormat(name string) (sourceFormat, error) {
	for _, f := range sourceFormats {
		if f.name == name {
			return f, nil
		}
	}
	return sourceFormat{}, fmt.Errorf("there is no source format %q", name)
}

func findEnvelope(name string) (sourceEnvelope, error) {
	for _, e := range sourceEnvelopes {
		if e.name == name {
			return e, nil
		}
	}
	return sourceEnvelope{}, fmt.Errorf("there is no envelope %q", name)
}

// findMarkedFormat returns an index of markedFormats, or -1.
func findMarkedFormat(body []byte) int {
	for i, f := range markedFormats {
		if len(body) >= len(f.magic) && string(body[:len(f.magic)]) == f.magic {
			return i
		}
	}
	return -1
}
