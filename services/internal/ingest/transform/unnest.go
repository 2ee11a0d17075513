package transform

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// Unnests reports whether the table's events come in a list inside a wrapper.
func (c *Chain) Unnests() bool { return c.options.Unnest != "" }

// Unnest returns the list of events in a wrapper. Its error is the reason to reject the wrapper.
func (c *Chain) Unnest(wrapper tape.Value) (list tape.Value, err error) {
	list = find(wrapper, c.options.Unnest)
	if list.Kind() != tape.Array {
		return tape.Value{}, fmt.Errorf("the event has no list at %s to unnest", c.options.Unnest)
	}
	return list, nil
}

// WithoutList appends a copy of a wrapper that lacks its list of events.
func (c *Chain) WithoutList(wrapper tape.Value) tape.Value {
	if !c.Unnests() {
		return wrapper
	}
	return appendWithout(wrapper, c.options.Unnest)
}

// find returns the last field with a path, which does not lead through lists. It is missing if there is none.
func find(object tape.Value, path Path) (found tape.Value) {
	for key, value := range object.Pairs() {
		rest, ok := path.below(nameOf(key))
		if !ok {
			continue
		}
		if rest == "" {
			found = value
		} else if inner := find(value, rest); inner.Exists() {
			found = inner
		}
	}
	return found
}
