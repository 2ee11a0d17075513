package format

import (
	"cmp"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

// Options are what a format is told of its table.
type Options struct {
	// Schema is the one from the settings: a descriptor set, or the text of an Avro schema. Message names a type in the former.
	Schema  []byte
	Message string
	// Registry returns the schema with an id, as schemaregistry.Client.Schema does. It is nil if there is no registry.
	Registry func(id int) (*schemaregistry.Schema, error)

	// ChangeEvents is set if the events are Debezium's. A format then declares the types of the row inside an event.
	ChangeEvents bool
	// Align is rowbuild.Builder.Align, for a format whose fields have numbers. It is nil unless each event is a row of the table.
	Align func(*rowbuild.NumberedMessage) rowbuild.Keys
}

// Opener prepares a format for one table, and returns the function that makes that table's readers.
type Opener func(Options) (newReader func() Reader, err error)

// RowTypes takes the types of a change event by dotted name, and returns those of its row, with those of its source for
// a table that is ordered by one. Numbers get the widest type, so that the database can widen a column.
func RowTypes(ofEvent map[string]string) map[string]string {
	widest := map[string]string{"int": "long", "float": "double"}
	ofRow := map[string]string{}
	// Where they disagree, the later one holds.
	for _, part := range []struct{ prefix, becomes string }{{"source.", "source."}, {"before.", ""}, {"after.", ""}} {
		for name, column := range ofEvent {
			if inner, ok := strings.CutPrefix(name, part.prefix); ok {
				ofRow[part.becomes+inner] = cmp.Or(widest[column], column)
			}
		}
	}
	return ofRow
}
