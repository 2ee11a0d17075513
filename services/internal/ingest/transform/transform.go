// Package transform shapes events between their format and the row builder, as docs/transforms.md describes.
//
// A Chain is used in this order:
//
//	Unnest ─▶ (envelope) ─▶ Keeps ─▶ Route ─▶ Shape
//
// The first three belong to the table that read the message, and Shape to the table that gets the event.
//
// To add a transform to Shape, make a file here with a Transform, and give it a line in the list all. What it needs of
// the table's settings goes into Options. The file require.go is an example.
package transform

import (
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/message"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/subject"
)

// all has the transforms of Shape, in the order in which they apply. Each returns nil if the options do not ask for it.
// The masks come last, so that they cover whatever the others add.
var all = []func(Options) Transform{
	newRequirements,
	newComputedColumns,
	newMessageColumns,
	newMasks,
}

// Options are what a table's transforms are made from.
type Options struct {
	Settings
	// HashKey is needed if Settings has paths to hash.
	HashKey []byte
	// Routes give rows the tokens of the subject that the table's name does not use.
	Routes []subject.Route
	// SourceColumns gives rows the column _nats.
	SourceColumns bool
	// Headers are the names, in lower case, of those that rows get in HeadersColumn. It may be AllHeaders alone.
	Headers []string
}

// Transform changes the events of one table, in order.
type Transform interface {
	// Apply may replace the event's Row with an object that it appends to the same tape. It gets deletes and old keys
	// too. Its error is the reason to reject the event, and must hold nothing that was taken from the event.
	Apply(e *Event) error
}

// FieldAdder is a Transform that only puts the same fields in front of every row of a message. It is the one kind
// that leaves a format's fast path on.
type FieldAdder interface {
	Transform
	// AppendFields appends those keys and values to an open object. The keys are from rowbuild.AddedKey.
	AppendFields(m *message.Message, t *tape.Tape)
}

// Chain is the transforms of one table. It is not safe for concurrent use.
type Chain struct {
	options Options
	steps   []Transform
	// filter, deleteFilter and routeBy are nil unless they are set.
	filter, deleteFilter, routeBy *step
	scope                         expression.Scope
	types                         typeCache
}

// New returns the transforms that the options ask for.
func New(options Options) *Chain {
	c := &Chain{options: options}
	if options.Filter != nil {
		c.filter = newStep("the filter", options.Filter)
	}
	if options.DeleteFilter != nil {
		c.deleteFilter = newStep("the filter of deletes", options.DeleteFilter)
	}
	if options.RouteBy != nil {
		c.routeBy = newStep("route-by", options.RouteBy)
	}
	for _, newTransform := range all {
		if t := newTransform(options); t != nil {
			c.steps = append(c.steps, t)
		}
	}
	return c
}

// Shape runs each transform on the result of the one before, and returns the first reason to reject the event. It goes
// on after such a reason, so the row is masked in any case, and may be stored.
func (c *Chain) Shape(e *Event) (refusal error) {
	if len(c.steps) == 0 || e.Op == rowbuild.Truncate {
		return nil
	}
	e.scope = &c.scope
	for _, t := range c.steps {
		err := t.Apply(e)
		if refusal == nil {
			refusal = err
		}
	}
	e.Types = c.types.without(e.Types, &c.options.Settings, e.Aliases)
	return refusal
}

// Work returns the work that expressions and hashes have done since the last call, in the unit of format.Sink.Spend.
func (c *Chain) Work() int64 {
	work := c.scope.Work
	c.scope.Work = 0
	return work
}

// Judges reports whether Keeps or Route has anything to decide.
func (c *Chain) Judges() bool { return c.filter != nil || c.deleteFilter != nil || c.routeBy != nil }

// IsEmpty reports whether the chain leaves every event as it is.
func (c *Chain) IsEmpty() bool { return len(c.steps) == 0 && !c.Judges() && !c.Unnests() }

// AddedFields appends an object of the fields that the chain adds to each row of the message. It reports false if
// the chain does anything more than that.
func (c *Chain) AddedFields(m *message.Message, t *tape.Tape) (tape.Value, bool) {
	if c.Judges() || c.Unnests() {
		return tape.Value{}, false
	}
	object := t.Open(tape.Object)
	for _, each := range c.steps {
		adder, ok := each.(FieldAdder)
		if !ok {
			return tape.Value{}, false
		}
		adder.AppendFields(m, t)
	}
	return t.Close(object), true
}
