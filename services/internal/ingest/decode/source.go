package decode

import (
	"cmp"
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope/kv"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// source is how one table's messages are read.
type source struct {
	newReader   func() format.Reader
	newEnvelope func(envelope.Table) envelope.Envelope
	// reading is what the formats are told of the table.
	reading format.Options
	// names is format.Options.Names.
	names *alias.Memory
}

// openSource finds the format and the envelope that the options name, and prepares the format.
func openSource(options Options, rows *rowbuild.Builder) (source, error) {
	open, err := findOpener(options)
	if err != nil {
		return source{}, err
	}
	e, err := findEnvelope(cmp.Or(options.Envelope, Plain))
	if err != nil {
		return source{}, err
	}
	if options.Bucket != "" {
		e.newEnvelope = kv.New
	}

	reading := readingOf(options)
	// A database's converter numbers the fields by their places, so there a number does not stay with its column.
	followsNumbers := !reading.ChangeEvents
	routes := options.Transforms.RouteBy != nil
	if followsNumbers && !routes && options.Transforms.Unnest == "" {
		reading.Align = rows.Align
	}
	if followsNumbers && (routes || options.Transforms.Masks()) {
		reading.Names = alias.NewMemory(options.FieldNames)
	}
	newReader, err := open(reading)
	if err != nil {
		// A table that only takes routed events needs no schema, so it is the first message that fails.
		const lead = "put the file of its schema in place of FILE, and the name of its message or record in place of NAME"
		unreadable := fmt.Errorf("cannot read it as %s: %w", options.Format, err)
		unusable := unusableReader{advice.Setting(unreadable, lead, "lakemill.source.schema=FILE", "lakemill.source.message=NAME")}
		newReader = func() format.Reader { return unusable }
	}
	return source{newReader: newReader, newEnvelope: e.newEnvelope, reading: reading, names: reading.Names}, nil
}

func readingOf(options Options) format.Options {
	reading := options.Reading
	reading.ChangeEvents = options.Envelope == Debezium
	return reading
}

// CheckSchema returns the types that the options' schema gives a row, or the error with which it would fail the table at
// its first message.
func CheckSchema(options Options) (*format.Types, error) {
	open, err := findOpener(options)
	if err != nil {
		return nil, err
	}
	newReader, err := open(readingOf(options))
	if err != nil {
		return nil, err
	}
	reader, ok := newReader().(format.Declarer)
	if !ok {
		return noTypes, nil
	}
	rowTypes := newRowTypes(options)
	return rowTypes.of(reader.Declared()), nil
}

func findOpener(options Options) (format.Opener, error) {
	name := cmp.Or(options.Format, JSON)
	if !options.Framed {
		f, err := findFormat(name)
		return f.open, err
	}
	encoding, ok := framedFormats[name]
	if !ok {
		return nil, fmt.Errorf("the format %q cannot be in Confluent's frame", name)
	}
	return encoding.Opener(), nil
}

type unusableReader struct{ err error }

func (r unusableReader) Read(*message.Message, format.Sink) error { return r.err }
