package decode

import (
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/debezium"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/plain"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/format/avro"
	"github.com/lakemill/lakemill/services/internal/ingest/format/json"
)

// The values of Options.Format that other code refers to.
const (
	JSON     = "json"
	Debezium = "debezium"
)

// sourceFormats are the values of the setting lakemill.source.format, which accepts exactly these. Each pairs a
// format with an envelope, and any two go together. A new format or envelope needs only a line here.
var sourceFormats = []sourceFormat{
	{JSON, json.New, plain.New},
	{Debezium, json.New, debezium.New},
}

// markedFormats are known by the first bytes of a body. Every table reads them, under its own envelope.
var markedFormats = []markedFormat{
	{avro.Magic, avro.New},
}

type sourceFormat struct {
	name        string
	newReader   func() format.Reader
	newEnvelope func(envelope.Table) envelope.Envelope
}

type markedFormat struct {
	magic     string
	newReader func() format.Reader
}

// Formats lists the values of Options.Format.
func Formats() []string {
	var names []string
	for _, f := range sourceFormats {
		names = append(names, f.name)
	}
	return names
}

// IsDebezium reports whether a source format has Debezium's envelope, which needs a record key. The name of each
// such format begins with debezium.
func IsDebezium(name string) bool { return strings.HasPrefix(name, Debezium) }

func findSourceFormat(name string) (sourceFormat, error) {
	if name == "" {
		name = JSON
	}
	for _, f := range sourceFormats {
		if f.name == name {
			return f, nil
		}
	}
	return sourceFormat{}, fmt.Errorf("there is no source format %q", name)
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
