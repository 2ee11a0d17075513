package format

import (
	"github.com/lakemill/lakemill/services/internal/ingest/alias"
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

	// ChangeEvents is set if the events are Debezium's.
	ChangeEvents bool
	// Align is rowbuild.Builder.Align, for a format whose fields have numbers. It is nil unless each event is a row of the table.
	Align func(*rowbuild.NumberedMessage) rowbuild.Keys
	// Names is for such a format too. It is nil unless a mask may apply to the events.
	Names *alias.Memory
}

// Opener prepares a format for one table, and returns the function that makes that table's readers.
type Opener func(Options) (newReader func() Reader, err error)
