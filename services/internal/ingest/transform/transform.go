// Package transform is the seam for what changes a row between its envelope and the row builder.
//
// To add a transform, make a file here with a Transform, and give it a line in the list all. What it needs of the
// table's settings goes into Options. The file source.go is an example.
package transform

import (
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// all has the transforms in the order in which they apply. Each returns nil if the options do not ask for it.
var all = []func(Options) Transform{
	newSourceColumns,
}

// Options are the settings of a table that bear on transforms.
type Options struct {
	// Routes give rows the tokens of the subject that the table's name does not use.
	Routes []subject.Route
	// SourceColumns gives rows the column _nats.
	SourceColumns bool
}

// Transform changes the rows of one table, in order.
type Transform interface {
	// Apply returns the row that takes the place of change.Row: that object itself, or one that it appends to the
	// same tape. It gets the rows of deletes and old keys too, which have only the columns that name a row.
	// Its error is the reason to reject the event.
	Apply(m *message.Message, change rowbuild.Change) (tape.Value, error)
}

// FieldAdder is a Transform that only puts the same fields in front of every row of a message. It is the one kind
// that leaves a format's fast path on.
type FieldAdder interface {
	Transform
	// AppendFields appends those keys and values to an open object. The keys are from rowbuild.AddedKey.
	AppendFields(m *message.Message, t *tape.Tape)
}

// Chain is the transforms of one table.
type Chain []Transform

// New returns the transforms that the options ask for.
func New(options Options) Chain {
	var chain Chain
	for _, newTransform := range all {
		if t := newTransform(options); t != nil {
			chain = append(chain, t)
		}
	}
	return chain
}

// Apply runs each transform on the result of the one before.
func (c Chain) Apply(m *message.Message, change rowbuild.Change) (tape.Value, error) {
	for _, t := range c {
		var err error
		change.Row, err = t.Apply(m, change)
		if err != nil {
			return tape.Value{}, err
		}
	}
	return change.Row, nil
}

// AddedFields appends an object of the fields that the chain adds to each row of the message. It reports false if
// the chain does anything more than that.
func (c Chain) AddedFields(m *message.Message, t *tape.Tape) (tape.Value, bool) {
	object := t.Open(tape.Object)
	for _, each := range c {
		adder, ok := each.(FieldAdder)
		if !ok {
			return tape.Value{}, false
		}
		adder.AppendFields(m, t)
	}
	return t.Close(object), true
}
