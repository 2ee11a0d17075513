// Package protobuf is the format of a body that is one Protocol Buffers message, whose type declares the columns.
//
//	compile.go, link.go  .proto files to descriptors
//	types.go, layout.go  a descriptor to what the readers need, and to the columns' types
//	names.go             the names that fields have had in other schemas
//	scan.go              the wire format
//	tape.go              a message to a tape, for the row builder
//	plan.go, fastpath.go a message that fits the columns as they are straight to a row
//	inorder.go           the same in one pass, for fields that come in order
//
// It trusts no size in its input: a damaged message is a reject, in bounded time and memory.
package protobuf

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"sync"

	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/platform/schemaregistry"
)

// mostMemory is what one message may take to decode, however much its table could spare.
const mostMemory = 16 * format.MaxBody

// Open is the format.Opener for messages of the type that the settings give.
func Open(options format.Options) (func() format.Reader, error) {
	schema, err := link(options.Schema)
	if err != nil {
		return nil, err
	}
	root, err := schema.byName(options.Message)
	if err != nil {
		return nil, err
	}
	l, err := newLayout(root, 0, options.ChangeEvents)
	return func() format.Reader { return &reader{layout: l, align: options.Align, names: options.Names} }, err
}

// OpenRegistered is Open for a schema from a registry, and for the message in it that the indexes lead to.
func OpenRegistered(registered *schemaregistry.Schema, indexes []int, options format.Options) (func() format.Reader, error) {
	main := fmt.Sprintf("schema-%d.proto", registered.ID)
	compiled, err := Compile(main, func(name string) (Source, error) {
		if name == main {
			return Source{Text: registered.Text}, nil
		}
		for _, reference := range registered.References {
			if reference.Name == name {
				return Source{Text: reference.Text}, nil
			}
		}
		return Source{}, fmt.Errorf("the import %s is not among its references: %w", name, fs.ErrNotExist)
	})
	if err != nil {
		return nil, err
	}
	schema, err := link(compiled)
	if err != nil {
		return nil, err
	}
	root, err := schema.byIndexes(indexes)
	if err != nil {
		return nil, err
	}
	l, err := newLayout(root, registered.ID, options.ChangeEvents)
	return func() format.Reader { return &reader{layout: l, align: options.Align, names: options.Names} }, err
}

type reader struct {
	layout *layout
	align  func(*rowbuild.NumberedMessage) rowbuild.Keys
	names  *alias.Memory
	// keys are from the last call of align. types are the columns' under those keys, and under namesVersion of the names.
	keys         rowbuild.Keys
	types        *format.Types
	namesVersion int

	// plan is for the columns of plannedFor, and is nil if no message fits them.
	plan       *plan
	plannedFor columnsVersion
}

// columnsVersion is what a plan depends on, beside the reader's keys. No columns have its zero value.
type columnsVersion struct {
	rows    *rowbuild.Builder
	version uint64
	mark    string
}

func versionOf(shortcut format.Shortcut) columnsVersion {
	return columnsVersion{shortcut.Rows, shortcut.Rows.Version(), shortcut.Mark}
}

func (r *reader) hasPlanFor(shortcut format.Shortcut) bool {
	return r.plannedFor == versionOf(shortcut)
}

// Declared implements format.Declarer.
func (r *reader) Declared() *format.Types { return r.layout.types }

func (r *reader) Read(m *message.Message, sink format.Sink) error {
	// Elsewhere an empty body is a message whose every field has its default.
	if len(m.Body) == 0 && r.layout.changeEvents {
		sink.Empty()
		return nil
	}
	if err := r.followColumns(); err != nil {
		return err
	}
	sink.Declare(r.types)
	if r.tryFastPath(m.Body, sink) {
		return nil
	}
	return r.readOnTape(m.Body, sink)
}

// followColumns lets the table rename its columns after the schema, and learns under which keys it takes the fields.
func (r *reader) followColumns() (err error) {
	var keys rowbuild.Keys
	if r.align != nil {
		keys = r.align(r.layout.places)
	}
	sameKeys := len(keys) == len(r.keys) && (len(keys) == 0 || maps.Equal(keys, r.keys))
	if r.types != nil && sameKeys && r.namesVersion == r.names.Version() {
		return nil
	}

	var aliases *alias.Record
	if r.names != nil {
		r.layout.teach(r.names)
		r.namesVersion = r.names.Version()
		aliases = r.layout.aliasesUnder(keys, r.names)
	}
	r.keys = keys
	r.plannedFor = columnsVersion{}
	r.types = r.layout.types
	if len(keys) == 0 && aliases == nil {
		return nil
	}
	r.types, err = r.layout.typesUnder(keys)
	if err != nil {
		return err
	}
	r.types.Aliases = aliases
	return nil
}

func (r *reader) tryFastPath(body []byte, sink format.Sink) bool {
	shortcut, allowed := sink.Shortcut()
	if !allowed {
		return false
	}
	if !r.hasPlanFor(shortcut) {
		r.plan = planner{shortcut, r.keys}.plan(r.layout.root, r.layout.places, shortcut.Rows.Root())
		r.plannedFor = versionOf(shortcut)
	}
	if r.plan == nil {
		return false
	}
	p := newFastPath()
	defer p.release()
	made := p.row(r.plan, body, &shortcut)
	if made != nil {
		shortcut.Rows.AddRows(made)
	}
	return made != nil
}

// tapeWriters lends a tape for one message, so that a table holds none between its messages.
var tapeWriters = sync.Pool{New: func() any { return new(tapeWriter) }}

func (r *reader) readOnTape(body []byte, sink format.Sink) error {
	w := tapeWriters.Get().(*tapeWriter)
	defer tapeWriters.Put(w)
	defer w.end()
	defer w.tape.Shrink()

	// The tape is copied as it grows, and may be printed too.
	const tapeShare, valuesShare, workShare = 5, 3, 3
	spare := sink.Spare()
	memory := int(min(spare, mostMemory))
	w.mostBytes = memory / tapeShare
	w.mostValues = memory / valuesShare / bytesPerValue
	w.mostWork = memory / workShare
	w.keys = r.keys

	err := w.event(r.layout, body)
	// The row builder weighs what is on the tape. Work far beyond that has come to nothing, and is counted here.
	sink.Spend(int64(max(w.work-w.tape.Size(), 0)))
	switch {
	case errors.Is(err, errTooMuch) && spare < mostMemory:
		return format.ErrNoRoom
	case err != nil:
		sink.Reject(fmt.Sprintf("not a Protobuf message of the type %s: %v", r.layout.root.name, err), body)
		return nil
	}
	w.tape.MaxTokens = format.MaxTokens(sink)
	return sink.Event(w.tape.Value(0), body)
}
