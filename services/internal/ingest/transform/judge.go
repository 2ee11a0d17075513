package transform

import (
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/events"
)

// Keeps reports whether the filter keeps an event. Its error is the reason to reject an event that it cannot judge.
func (c *Chain) Keeps(e *Event) (bool, error) { return c.passes(c.filter, e) }

// KeepsDelete is Keeps for a delete or a truncate. Those have a filter of their own: a delete need not have the fields
// that the other one reads, and its row may be from before that was set.
func (c *Chain) KeepsDelete(e *Event) (bool, error) { return c.passes(c.deleteFilter, e) }

func (c *Chain) passes(filter *step, e *Event) (bool, error) {
	if filter == nil || filter.isDone(e) {
		return true, nil
	}
	e.scope = &c.scope
	keeps, err := filter.test(e)
	if keeps {
		e.passedFilter = filter
	}
	return keeps, err
}

// Routes reports whether the table names a table for each event.
func (c *Chain) Routes() bool { return c.routeBy != nil }

// Route returns the table of an event. Its error is the reason to reject the event.
func (c *Chain) Route(e *Event) (events.Table, error) {
	if h := e.History; h != nil && h.Route != nil && h.Route.By == c.routeBy.id {
		return h.Route.Table, nil
	}
	e.scope = &c.scope
	scope, err := c.routeBy.scopeFor(e)
	if err != nil {
		return "", c.routeBy.cannotJudge(err)
	}
	name, err := c.routeBy.expression.Text(scope)
	if err != nil {
		return "", c.routeBy.cannotJudge(err)
	}
	table, err := events.ParseTable(strings.ToLower(name))
	if err != nil {
		// The name is not quoted, since it may be made of a value that some table masks.
		return "", fmt.Errorf("route-by gives no table's name: that is NAME or NAMESPACE.NAME, each 1 to 64 of a-z, 0-9, _ and -, "+
			"in any namespace but %s", events.ReservedNamespace)
	}
	return table, nil
}

// RememberRoute puts what Route has returned into the event's history, for an event that cannot go there yet.
func (c *Chain) RememberRoute(e *Event, table events.Table) {
	e.pendingRoute = &Route{Table: table, By: c.routeBy.id}
}
