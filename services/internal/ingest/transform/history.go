package transform

import (
	"slices"

	"github.com/lakemill/lakemill/events"
)

// History is stored with an event that is no longer as it came: a reject of a table with masks, or a routed event. With
// it a later Shape does only what is left to do, and refuses what it can no longer do right.
type History struct {
	// Done has the ids of the steps that the event has passed.
	Done []string `json:"done,omitempty"`
	// Hashed and Dropped are the masks that were applied.
	Hashed  []Path `json:"hashed,omitempty"`
	Dropped []Path `json:"dropped,omitempty"`
	// Lost is what an expression can no longer see as it came, such as event.email or headers.
	Lost []Path `json:"lost,omitempty"`
	// Route is set if route-by has named a table that could not take the event. What route-by read may be lost by now.
	Route *Route `json:"route,omitempty"`
}

// Route is the table that an event was given, and the id of the step that gave it.
type Route struct {
	Table events.Table `json:"table"`
	By    string       `json:"by"`
}

// The variables of an expression that a stored event may lack.
const (
	parentVariable  Path = "parent"
	headersVariable Path = "headers"
	subjectVariable Path = "subject"
)

// HistoryOf returns the history of an event that has been through Shape, and is stored with no parent and no headers.
func (c *Chain) HistoryOf(e *Event) *History {
	var h History
	if e.History != nil {
		h = History{
			Done: slices.Clone(e.History.Done), Hashed: e.hashedBefore(), Dropped: slices.Clone(e.History.Dropped),
			Lost: slices.Clone(e.History.Lost), Route: e.History.Route,
		}
	}
	if e.pendingRoute != nil {
		h.Route = e.pendingRoute
	}
	h.Done = append(h.Done, messageColumnsID)
	h.Lost = append(h.Lost, parentVariable, headersVariable)
	if c.HidesSubject() {
		h.Lost = append(h.Lost, subjectVariable)
	}
	if e.passedFilter != nil {
		h.Done = append(h.Done, e.passedFilter.id)
	}
	for _, t := range c.steps {
		if recorder, ok := t.(recorder); ok {
			recorder.record(e, &h)
		}
	}
	h.Done = sortedSet(h.Done)
	h.Hashed = sortedSet(h.Hashed)
	h.Dropped = sortedSet(h.Dropped)
	h.Lost = sortedSet(h.Lost)
	return &h
}

// recorder is a Transform that leaves something in a History.
type recorder interface {
	// record adds what Apply has done to the event.
	record(e *Event, h *History)
	// isDone reports whether Apply leaves every event with this history as it is.
	isDone(h *History) bool
}

// HasShaped reports whether Shape leaves every event with this history as it is.
func (c *Chain) HasShaped(h *History) bool {
	for _, t := range c.steps {
		recorder, ok := t.(recorder)
		if !ok || h == nil || !recorder.isDone(h) {
			return false
		}
	}
	return true
}

// hashedBefore are the paths whose values were hashed before the event was stored, and have not been set anew.
func (e *Event) hashedBefore() []Path {
	if e.History == nil {
		return nil
	}
	isRecomputed := func(hashed Path) bool { return slices.ContainsFunc(e.recomputed, hashed.overlaps) }
	return slices.DeleteFunc(slices.Clone(e.History.Hashed), isRecomputed)
}

// HidesSubject reports whether a message's subject may hold a masked value, and so must not be stored.
func (c *Chain) HidesSubject() bool {
	fromSubject := []Path{"_nats.subject"}
	for _, route := range c.options.Routes {
		for _, name := range route.ColumnNames() {
			fromSubject = append(fromSubject, Path(name))
		}
	}
	for _, column := range c.options.Set {
		readsSubject := func(chain []string) bool { return Path(chain[0]) == subjectVariable }
		if slices.ContainsFunc(column.Expression.Reads(), readsSubject) {
			fromSubject = append(fromSubject, Path(column.Name))
		}
	}
	return slices.ContainsFunc(c.options.masked(), func(masked Path) bool { return slices.ContainsFunc(fromSubject, masked.overlaps) })
}

// LosingList returns the history of an element whose wrapper is stored without the list that was unnested.
func (c *Chain) LosingList() *History {
	return &History{Lost: []Path{parentVariable + "." + c.options.Unnest}}
}

func sortedSet[T ~string](values []T) []T {
	slices.Sort(values)
	return slices.Compact(values)
}
