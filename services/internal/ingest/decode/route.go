package decode

import (
	"fmt"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/ingest/envelope"
	"github.com/lakemill/lakemill/services/internal/ingest/parcel"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/table/rejects"
)

// Routing is what a table with lakemill.route-by must know of the others.
type Routing struct {
	// Own is the table's name, and Known are the tables that it has routed to before.
	Own   events.Table
	Known []events.Table
	// MostTables bounds the other tables that it may route to.
	MostTables int
	// OptionsOf returns those of another table, of which Transforms and the key in Rows count. Its error fails the decoder.
	OptionsOf func(events.Table) (Options, error)
}

// router keeps the events that are for other tables.
//
// It runs each table's transforms before it stores the event, since a parcel is a file in the warehouse, and must hold
// nothing that the table masks.
type router struct {
	Routing
	newEnvelope func(envelope.Table) envelope.Envelope
	// source are the options of the table that reads the messages.
	source transform.Options
	// placeholder is that table's too, since it belongs to the connector that sends them.
	placeholder string
	// destinations has an entry for each table that counts toward MostTables. It is nil until the table has an event.
	destinations map[events.Table]*destination
	load         *parcel.Load
}

func newRouter(options Options, newEnvelope func(envelope.Table) envelope.Envelope) *router {
	r := &router{
		Routing:      options.Routing,
		newEnvelope:  newEnvelope,
		source:       options.Transforms,
		placeholder:  options.Placeholder,
		destinations: map[events.Table]*destination{},
		load:         new(parcel.Load),
	}
	for _, table := range r.Known {
		r.destinations[table] = nil
	}
	return r
}

// destinationOf returns nil for a new table that would pass MostTables.
func (r *router) destinationOf(table events.Table) (*destination, error) {
	d, known := r.destinations[table]
	if d != nil || !known && len(r.destinations) >= r.MostTables {
		return d, nil
	}
	options, err := r.OptionsOf(table)
	if err != nil {
		return nil, err
	}
	// A subject's tokens are named by the route that brought the message.
	options.Transforms.Routes = r.source.Routes
	options.Placeholder = r.placeholder
	d = newDestination(options, r.newEnvelope)
	r.destinations[table] = d
	return d, nil
}

// route takes an event that the filter has kept to its table.
func (s *sink) route(in *incoming, o *opened) error {
	table, err := s.own.transforms.Route(&o.event)
	if err != nil {
		s.rejectUnshaped(err.Error(), in, o)
		return nil //nolint:nilerr // it is the event's fault, and does not fail the table
	}
	if table == s.router.Own {
		o.routed = true
		return s.land(in, o)
	}

	to, err := s.router.destinationOf(table)
	if err != nil {
		return err
	}
	if to == nil {
		s.own.transforms.RememberRoute(&o.event, table)
		s.rejectUnshaped(s.router.pastLimit(), in, o)
		return nil
	}
	return s.send(table, to, in)
}

// pastLimit is the reason to reject an event whose table would pass MostTables.
func (r *router) pastLimit() string {
	reason := fmt.Sprintf("route-by names a new table, and has reached its limit of %d", r.MostTables)
	if r.MostTables >= events.MaxTables {
		return reason + "; a job has no more tables than that"
	}
	raise := advice.Set(r.Own, fmt.Sprint("lakemill.route-by.max-tables=", min(2*r.MostTables, events.MaxTables)))
	return reason + "; raise it, and replay: " + raise + " && " + advice.Command("rejects replay", r.Own)
}

// send adds an event to the load, as its table's envelope and transforms leave it. What they refuse goes along with the
// reason, and becomes a reject of that table.
func (s *sink) send(table events.Table, to *destination, in *incoming) error {
	o := &s.opened
	refusal := to.open(o, in, &s.current)
	o.routed = true
	unshaped := o.Action
	if err := to.shape(o); refusal == nil {
		refusal = err
	}
	s.Spend(to.transforms.Work())
	if in.event.Tape.IsFull() || !s.rows.HasRoomFor(o.Row) {
		return ErrNoRoom
	}

	m := &s.message
	origin := parcel.Origin{Stream: m.Stream, Subject: to.subjectOf(m), Sequence: m.Sequence, Time: m.Time}
	var body bundle
	if refusal != nil {
		origin.Refusal = refusal.Error()
	}
	if refusal == nil || to.masks {
		origin.Form, body = to.shapedForm(o)
	} else {
		// Its replay can then run any other transforms, as for an event that was published to the table.
		origin.Header = m.Header
		origin.Form, body = s.unshapedForm(&unshaped, o.event.Parent, in)
	}
	if refusal != nil {
		// The section stores these once for all events of the message, but they are printed for each.
		printed := rejects.Reject{Headers: origin.Header}
		s.Spend(int64((printed.DescriptionSize() + len(origin.Form)) / printedPerWork))
	}
	s.Spend(s.router.load.Add(table, &origin, body.appendJSON))
	return nil
}

// unshapedForm returns how to store a routed event that no transform of its table has changed.
func (s *sink) unshapedForm(action *envelope.Action, parent tape.Value, in *incoming) (formText string, body bundle) {
	f, body := rowForm(action)
	f.Routed = true
	f.History = s.form.History
	body.parent = parent
	if in.unnested && s.form.Stage != stageElement {
		body.parent = s.own.transforms.WithoutList(parent)
		f.History = s.own.transforms.LosingList()
	}
	f.Bundled = body.hasMore()
	return f.String(), body
}
