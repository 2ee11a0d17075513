package transform

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
)

// computedColumns sets columns to expressions, each of which sees the event as it came.
type computedColumns struct {
	columns []computedColumn
	// values are those of the event in hand.
	values []computedValue
}

type computedColumn struct {
	*step
	path Path
}

// computedValue is to be put at a path below some object.
type computedValue struct {
	path  Path
	value tape.Value
}

func newComputedColumns(options Options) Transform {
	if len(options.Set) == 0 {
		return nil
	}
	c := new(computedColumns)
	for _, named := range options.Set {
		c.columns = append(c.columns, computedColumn{newStep("the column "+named.Name, named.Expression), Path(named.Name)})
	}
	return c
}

func (c *computedColumns) Apply(e *Event) (first error) {
	c.values = c.values[:0]
	for _, column := range c.columns {
		if column.passesOver(e) {
			continue
		}
		e.Unchanged = withoutName(e.Unchanged, column.path)
		if column.staysUnchanged(e) {
			e.Unchanged = append(slices.Clip(e.Unchanged), string(column.path))
			e.Row = appendWithout(e.Row, column.path)
			continue
		}

		value, err := column.compute(e)
		if err != nil && e.Op == rowbuild.Upsert {
			e.failed = append(e.failed, column.step)
			if first == nil {
				first = fmt.Errorf("%s cannot be computed: %w", column.role, err)
			}
			continue
		}
		if err != nil {
			// A delete needs only its key, and the row builder rejects it if that is null.
			value = e.Row.Tape.AppendNull()
		}
		c.values = append(c.values, computedValue{column.path, value})
		if e.History != nil {
			e.recomputed = append(e.recomputed, column.path)
		}
	}
	if len(c.values) > 0 {
		e.Row = appendWith(e.Row.Tape, e.Row, c.values)
	}
	return first
}

// compute appends the column's value to the event's tape.
func (c computedColumn) compute(e *Event) (tape.Value, error) {
	scope, err := c.scopeFor(e)
	if err != nil {
		return tape.Value{}, err
	}
	if !fits(e.came, c.path) {
		return tape.Value{}, errors.New("a field on the way to it is no object")
	}
	return c.expression.Append(scope, e.came.Tape)
}

// staysUnchanged reports whether the column is computed only from values that an update left out as unchanged. Its
// earlier value then still holds. Only a column at the top of a row can keep that.
func (c computedColumn) staysUnchanged(e *Event) bool {
	if len(e.cameUnchanged) == 0 || len(c.reads) == 0 || strings.Contains(string(c.path), ".") {
		return false
	}
	for _, read := range c.reads {
		holdsRead := func(name string) bool { return inEvent(Path(name)).Holds(string(read)) }
		if !slices.ContainsFunc(e.cameUnchanged, holdsRead) {
			return false
		}
	}
	return true
}

func (c *computedColumns) record(e *Event, h *History) {
	for _, column := range c.columns {
		if !slices.Contains(e.failed, column.step) {
			h.Done = append(h.Done, column.id)
			h.Lost = append(h.Lost, inEvent(column.path))
		}
	}
}

func (c *computedColumns) isDone(h *History) bool {
	return !slices.ContainsFunc(c.columns, func(column computedColumn) bool { return !slices.Contains(h.Done, column.id) })
}

// withoutName returns the names that a path does not hold, and leaves the given slice as it is.
func withoutName(names []string, path Path) []string {
	if !slices.ContainsFunc(names, path.Holds) {
		return names
	}
	return slices.DeleteFunc(slices.Clone(names), path.Holds)
}

// fits reports whether a value can be put at a path: each field on the way is an object, null or missing.
func fits(object tape.Value, path Path) bool {
	name, rest, nested := strings.Cut(string(path), ".")
	if !nested {
		return true
	}
	inner := find(object, Path(name))
	return inner.Kind() == tape.Null || inner.Kind() == tape.Object && fits(inner, Path(rest))
}

// appendWith appends a copy of an object, which may be missing, with the values in it. Each takes the place of the fields
// that its path names.
func appendWith(t *tape.Tape, object tape.Value, values []computedValue) tape.Value {
	result := t.Open(tape.Object)
	for key, value := range object.Pairs() {
		name := nameOf(key)
		replaces := func(v computedValue) bool {
			rest, ok := v.path.below(name)
			return ok && (rest == "" || !slices.Contains(name, '.'))
		}
		if !slices.ContainsFunc(values, replaces) {
			t.AppendCopy(key)
			t.AppendCopy(value)
		}
	}

	for i, v := range values {
		name, _, nested := strings.Cut(string(v.path), ".")
		if !nested {
			t.AppendString(name)
			t.AppendCopy(v.value)
			continue
		}
		// The first value that lies in an object makes that object, with all the others.
		if len(valuesIn(values[:i], name)) == 0 {
			t.AppendString(name)
			appendWith(t, find(object, Path(name)), valuesIn(values, name))
		}
	}
	return t.Close(result)
}

// valuesIn returns the values that lie in the field with a name, by their paths below it.
func valuesIn(values []computedValue, name string) (inside []computedValue) {
	for _, v := range values {
		if rest, ok := v.path.below([]byte(name)); ok && rest != "" {
			inside = append(inside, computedValue{rest, v.value})
		}
	}
	return inside
}
