package transform

import (
	"maps"
	"reflect"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/alias"
)

// typeCache remembers the last result of without, since most events declare the same types as the one before.
type typeCache struct{ declared, left map[string]schema.Pin }

// without returns the declared types, but for those of fields that get another value: a hashed number is text.
func (c *typeCache) without(declared map[string]schema.Pin, s *Settings, aliases *alias.Record) map[string]schema.Pin {
	if len(declared) == 0 || !s.Masks() && len(s.Set) == 0 {
		return declared
	}
	if SameTypes(declared, c.declared) {
		return c.left
	}

	changed := s.under(aliases).masked()
	for _, column := range s.Set {
		changed = append(changed, Path(column.Name))
	}
	c.declared = declared
	c.left = maps.Clone(declared)
	maps.DeleteFunc(c.left, func(name string, _ schema.Pin) bool {
		return slices.ContainsFunc(changed, func(path Path) bool { return path.Holds(name) })
	})
	return c.left
}

// SameTypes reports whether two sets of declared types are the very same map. Nobody changes such a map once it is made.
func SameTypes(a, b map[string]schema.Pin) bool {
	return reflect.ValueOf(a).UnsafePointer() == reflect.ValueOf(b).UnsafePointer()
}
