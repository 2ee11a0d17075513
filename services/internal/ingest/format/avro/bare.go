package avro

import (
	"errors"
	"fmt"
	"io"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

// OpenBare is the format.Opener for a body that is one record with no container, written with the schema of the settings.
func OpenBare(options format.Options) (func() format.Reader, error) {
	if len(options.Schema) == 0 {
		return nil, errors.New("there is no schema")
	}
	parsed, err := avrofile.ParseSchema(string(options.Schema))
	if err != nil {
		return nil, err
	}
	return openBare(parsed.Root, options)
}

// OpenRegistered is OpenBare for a schema from a registry.
func OpenRegistered(registered *schemaregistry.Schema, _ []int, options format.Options) (func() format.Reader, error) {
	// As fields of one record, the referenced schemas define their names for those after them.
	var fields []string
	for i, reference := range registered.References {
		fields = append(fields, fmt.Sprintf(`{"name":"reference%d","type":%s}`, i, reference.Text))
	}
	fields = append(fields, `{"name":"main","type":`+registered.Text+`}`)
	parsed, err := avrofile.ParseSchema(`{"type":"record","name":"","fields":[` + strings.Join(fields, ",") + `]}`)
	if err != nil {
		return nil, err
	}
	if len(parsed.Root.Children) != len(fields) {
		return nil, errors.New("it is not JSON")
	}
	return openBare(parsed.Root.Children[len(fields)-1], options)
}

func openBare(root *avrofile.Type, options format.Options) (func() format.Reader, error) {
	if root.Kind != avrofile.Record && root.Kind != avrofile.Map && root.Kind != avrofile.Union {
		return nil, fmt.Errorf("it describes values of type %s; an event must be a record", root.Kind)
	}
	nodes := map[*avrofile.Type]*node{}
	r := &bareReader{root: newNode(root, nodes)}
	if options.ChangeEvents {
		applyConnectTypes(nodes)
	}
	columns, err := declaredTypes(r.root, options.ChangeEvents)
	if err != nil {
		return nil, err
	}
	r.types, err = format.NewTypes(columns)
	if err != nil {
		return nil, err
	}
	r.types.Aliases = aliasesOf(r.root, map[*node]*alias.Record{})
	r.primitives, err = loadPrimitives()
	return func() format.Reader { return r }, err
}

// aliasesOf returns the former names that a schema lists for its fields. made has the records so far.
func aliasesOf(n *node, made map[*node]*alias.Record) *alias.Record {
	n = n.withoutNull()
	if n.Kind == avrofile.Array {
		return aliasesOf(n.children[0], made)
	}
	if n.Kind != avrofile.Record || made[n] != nil {
		return made[n]
	}
	record := new(alias.Record)
	made[n] = record
	for i, child := range n.children {
		field := alias.Field{Key: n.Names[i], Inner: aliasesOf(child, made)}
		listed, _ := n.FieldAttributes[i]["aliases"].([]any)
		for _, name := range listed {
			field.Others = append(field.Others, fmt.Sprint(name))
		}
		record.Fields = append(record.Fields, field)
	}
	return record
}

// bareReader never changes.
type bareReader struct {
	root       *node
	types      *format.Types
	primitives primitives
}

// Declared implements format.Declarer.
func (r *bareReader) Declared() *format.Types { return r.types }

func (r *bareReader) Read(m *message.Message, sink format.Sink) error {
	// The tape is copied as it grows, and may be printed too.
	const tapeShare = 5
	if len(m.Body) == 0 {
		sink.Empty()
		return nil
	}
	record := tapes.Get().(*tape.Tape)
	defer tapes.Put(record)
	defer record.Shrink()

	d := decoder{
		primitives: r.primitives, in: m.Body, tape: record,
		room: MaxRecord, full: errBigRecord, tapeMemory: int(sink.Spare() / tapeShare),
	}
	err := d.value(r.root, 0)
	switch {
	case errors.Is(err, format.ErrNoRoom):
		return format.ErrNoRoom
	case errors.Is(err, io.ErrUnexpectedEOF), errors.Is(err, io.ErrShortBuffer):
		err = errors.New("it is cut off")
	case err == nil && len(d.in) > 0:
		err = fmt.Errorf("the record ends at byte %d of %d", len(m.Body)-len(d.in), len(m.Body))
	}
	if err != nil {
		sink.Reject(fmt.Sprintf("not an Avro record of its schema: %v", err), m.Body)
		return nil
	}
	sink.Declare(r.types)
	record.MaxTokens = format.MaxTokens(sink)
	return sink.Event(record.Value(0), m.Body)
}
