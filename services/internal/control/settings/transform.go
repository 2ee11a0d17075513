package settings

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

const (
	keyGeneration   = "lakemill.transform.hash-generation"
	keyDeleteFilter = "lakemill.transform.filter-deletes"
	keySet          = "lakemill.transform.set."
	keyHash         = "lakemill.transform.hash"
	keyDrop         = "lakemill.transform.drop"
	keyRouteBy      = "lakemill.route-by"
	keyRoutedLimit  = "lakemill.route-by.max-tables"

	// mostRoutedTables bounds a source table's state, which has a chain for each, and is in each of its metadata files.
	mostRoutedTables = 1000
)

func transformKeys() []*Key {
	return []*Key{{
		Name: "lakemill.transform.unnest",
		Doc:  "Each element of the list at this path is an event, and expressions see the wrapper as `parent`.",
		kind: typed("a path such as batch or data.records", func(t *Table) *transform.Path { return &t.Transforms.Unnest }, parseOptionalPath),
	}, {
		Name: "lakemill.transform.filter",
		Doc:  "Keeps the events for which it is true, and counts the others as `filtered`.",
		kind: cel(expression.Bool, func(t *Table, _ string, e *expression.Expression) error {
			t.Transforms.Filter = e
			return nil
		}),
	}, {
		Name: keyDeleteFilter,
		Doc:  "Keeps the deletes and truncates for which it is true. `lakemill.transform.filter` does not see those.",
		kind: cel(expression.Bool, func(t *Table, _ string, e *expression.Expression) error {
			t.Transforms.DeleteFilter = e
			return nil
		}),
	}, {
		Name: keyRequire + "<name>",
		Doc:  "Rejects each event for which it is not true.",
		kind: cel(expression.Bool, addRequirement),
	}, {
		Name: keySet + "<column>",
		Doc:  "Computes a column from the event as it came. It is null where a field is missing.",
		kind: cel(expression.Any, addComputedColumn),
	}, {
		Name: keyHash,
		Doc:  "Replaces these fields with their HMAC-SHA256 under `--hash-key`, in hex.",
		kind: paths(func(t *Table) *[]transform.Path { return &t.Transforms.Hash }),
	}, {
		Name: keyGeneration, Default: "1",
		Doc:  "Raise it to let the table take another `--hash-key`. New hashes then no longer match the earlier ones.",
		kind: whole(func(t *Table) *int { return &t.HashGeneration }, 1),
	}, {
		Name: keyDrop,
		Doc:  "Removes these fields.",
		kind: paths(func(t *Table) *[]transform.Path { return &t.Transforms.Drop }),
	}, {
		Name: keyRouteBy,
		Doc:  "Names each event's [table](routing.md), as in `'gh.' + event.type`. A new name makes its table.",
		kind: cel(expression.Text, func(t *Table, _ string, e *expression.Expression) error {
			t.Transforms.RouteBy = e
			return nil
		}),
	}, {
		Name: keyRoutedLimit, Default: "100",
		Doc:  fmt.Sprintf("How many tables it may route to, up to %d. An event for a further one is a reject.", mostRoutedTables),
		kind: whole(func(t *Table) *int { return &t.MostRoutedTables }, 1),
	}}
}

// cel is the kind of a key that takes an expression, or is empty for none. store gets what fills the key's placeholder.
func cel(want expression.Result, store func(t *Table, argument string, e *expression.Expression) error) kind {
	return kind{"a CEL expression over event, subject, headers and time", func(t *Table, argument, text string) (string, error) {
		if text == "" {
			return "", nil
		}
		compiled, err := expression.Compile(text, want)
		if err != nil {
			return "", err
		}
		return text, store(t, argument, compiled)
	}}
}

var requirementName = regexp.MustCompile(`^[\w-]+$`)

func addRequirement(t *Table, name string, e *expression.Expression) error {
	if !requirementName.MatchString(name) {
		return errors.New("a requirement's name has only letters, digits, _ and -")
	}
	t.Transforms.Require = append(t.Transforms.Require, transform.Named{Name: name, Expression: e})
	return nil
}

func addComputedColumn(t *Table, column string, e *expression.Expression) error {
	if _, err := transform.ParsePath(column); err != nil {
		return err
	}
	top, _, _ := strings.Cut(strings.ToLower(column), ".")
	if top == schema.RescuedColumn || top == schema.DeletedColumn || top == "_nats" {
		return fmt.Errorf("%s is lakemill's own column", top)
	}
	t.Transforms.Set = append(t.Transforms.Set, transform.Named{Name: column, Expression: e})
	return nil
}

func parseOptionalPath(text string) (transform.Path, string, error) {
	if text == "" {
		return "", "", nil
	}
	path, err := transform.ParsePath(text)
	return path, text, err
}

func paths(field func(*Table) *[]transform.Path) kind {
	return typed("paths such as actor.email, separated by commas", field, func(text string) (all []transform.Path, _ string, _ error) {
		items := splitList(text)
		for _, item := range items {
			path, err := transform.ParsePath(item)
			if err != nil {
				return nil, "", err
			}
			all = append(all, path)
		}
		return all, strings.Join(items, ","), nil
	})
}

// checkTransforms refuses transforms that contradict each other, or the columns that the table needs.
func (t *Table) checkTransforms() error {
	if t.MostRoutedTables > mostRoutedTables {
		return &conflict{keyRoutedLimit, fmt.Sprintf("it can be %d at most", mostRoutedTables)}
	}
	for i, column := range t.Transforms.Set {
		for _, earlier := range t.Transforms.Set[:i] {
			if transform.Path(earlier.Name).Holds(column.Name) || transform.Path(column.Name).Holds(earlier.Name) {
				return &conflict{keySet + column.Name, "it lies in the same column as " + keySet + earlier.Name + "; set only one"}
			}
		}
	}

	needed := slices.Concat(t.RecordKey, t.Ordering)
	for _, term := range t.PartitionBy {
		needed = append(needed, term.Column)
	}
	for _, path := range t.Transforms.Drop {
		if at := slices.IndexFunc(needed, path.Holds); at >= 0 {
			return &conflict{keyDrop, "the table needs " + needed[at] + " for its key, its ordering or its partitions"}
		}
	}
	for _, path := range t.Transforms.Hash {
		if at := slices.IndexFunc(t.Ordering, path.Holds); at >= 0 {
			return &conflict{keyHash, t.Ordering[at] + " orders the table's events, and hashes have no order"}
		}
	}
	return nil
}
