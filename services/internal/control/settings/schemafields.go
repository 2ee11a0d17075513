package settings

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/expression"
	"github.com/lakemill/lakemill/services/internal/ingest/format"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
)

const (
	keyFilter  = "lakemill.transform.filter"
	keyRequire = "lakemill.transform.require."
)

// noticeLackingFields warns of each field that a mask or an expression names, and that the table's schema lacks. That is
// no error, since the table may know a field under the name from an earlier schema.
func (r *Resolved) noticeLackingFields(types *format.Types) {
	for _, line := range r.Lines {
		for _, path := range r.fieldsNamedBy(line.Key) {
			if !types.MayHave(string(path)) {
				r.Notices = append(r.Notices, fmt.Sprintf("%s: %s names %s, and %s has no such field; check the spelling, or "+
					"whether the field was renamed", line.Reason, line.Key, path, r.format.schema.name))
			}
		}
	}
}

// fieldsNamedBy returns the fields of an event that a key masks or reads.
func (t *Table) fieldsNamedBy(key string) []transform.Path {
	switch key {
	case keyHash:
		return slices.DeleteFunc(slices.Clone(t.Transforms.Hash), t.addsColumn)
	case keyDrop:
		return slices.DeleteFunc(slices.Clone(t.Transforms.Drop), t.addsColumn)
	case keyFilter:
		return fieldsReadBy(t.Transforms.Filter)
	case keyDeleteFilter:
		return fieldsReadBy(t.Transforms.DeleteFilter)
	case keyRouteBy:
		return fieldsReadBy(t.Transforms.RouteBy)
	}
	for prefix, all := range map[string][]transform.Named{keyRequire: t.Transforms.Require, keySet: t.Transforms.Set} {
		for _, each := range all {
			if key == prefix+each.Name {
				return fieldsReadBy(each.Expression)
			}
		}
	}
	return nil
}

// addsColumn reports whether a path names a column that lakemill adds to the event's fields, or a part of one.
func (t *Table) addsColumn(path transform.Path) bool {
	added := []string{"_nats", "_key"}
	for _, column := range t.Transforms.Set {
		added = append(added, column.Name)
	}
	for _, route := range t.Routes {
		added = append(added, route.ColumnNames()...)
	}
	return slices.ContainsFunc(added, func(name string) bool { return path.Holds(name) || transform.Path(name).Holds(string(path)) })
}

// fieldsReadBy takes nil for no expression.
func fieldsReadBy(e *expression.Expression) (paths []transform.Path) {
	if e == nil {
		return nil
	}
	for _, chain := range e.Reads() {
		if chain[0] == "event" && len(chain) > 1 {
			paths = append(paths, transform.Path(strings.Join(chain[1:], ".")))
		}
	}
	return paths
}
