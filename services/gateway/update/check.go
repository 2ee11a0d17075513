package update

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// maxFieldID is the highest field id that a table may use. Iceberg reserves those above it.
const maxFieldID = math.MaxInt32 - 200

// checkColumns refuses a schema that no file could be written for.
func checkColumns(s schema.Stored) error {
	if s.Root.Kind != schema.Struct || len(s.Root.Children) == 0 {
		return errors.New("a table needs a column")
	}

	ids := map[int]bool{}
	names := map[string]bool{}
	for path := range s.Root.All() {
		f := path.Last()
		name := ""
		for _, each := range path {
			name += "." + strings.ToLower(each.Name)
		}
		switch {
		case f.ID <= 0 || f.ID > maxFieldID || ids[f.ID]:
			return fmt.Errorf("%s needs an id of its own, from 1", path.Name())
		case f.Name == "" || names[name]:
			return fmt.Errorf("%q needs a name of its own, in any letter case", path.Name())
		case f.Kind == schema.Struct && len(f.Children) == 0:
			return fmt.Errorf("%s is a struct with no field", path.Name())
		case name == "."+schema.RescuedColumn && (f.Kind != schema.String || f.Required || f.Name != schema.RescuedColumn):
			return fmt.Errorf("%s is lakemill's own column, an optional string", schema.RescuedColumn)
		}
		ids[f.ID] = true
		names[name] = true
	}

	for _, id := range s.IdentifierIDs {
		if path := s.Root.FindID(id); path == nil || !path.Sortable() || !path.Last().Required {
			return fmt.Errorf("the identifier field %d must be a required single value", id)
		}
	}
	return nil
}

// checkShape looks at the schema, specs and order that a commit ends with.
func (e *editor) checkShape() error {
	orderAt := slices.IndexFunc(e.SortOrders, func(o catalog.SortOrder) bool { return o.ID == e.DefaultSortOrderID })
	if e.SchemaByID(e.CurrentSchemaID) == nil || orderAt < 0 || !e.HasSpec(e.DefaultSpecID) {
		return errors.New("the current schema, the default partition spec and the default sort order must exist")
	}

	root := e.Columns()
	// Old specs count too: their manifests are merged, which takes the types of their columns.
	for _, spec := range e.Specs {
		if err := spec.Check(root); err != nil {
			return err
		}
	}
	for _, f := range e.SortOrders[orderAt].Fields {
		if root.FindID(f.SourceID) == nil {
			return fmt.Errorf("the sort order needs the column with id %d", f.SourceID)
		}
	}

	if root == e.head.Columns() || !e.keepsOldRows() {
		return nil
	}
	return checkEvolution(e.head.Columns(), root)
}

// keepsOldRows reports whether rows from before the commit may still be in the table after it.
func (e *editor) keepsOldRows() bool {
	current := e.Current()
	if current == nil || !e.head.MayHaveRows() {
		return false
	}
	// A new snapshot with no parent replaces every row.
	return current.ParentID != nil || e.head.Snapshot(current.ID) != nil
}

// checkEvolution refuses a schema under which the files of the old one would not read right.
func checkEvolution(old, now *schema.Field) error {
	for _, f := range now.Children {
		at := slices.IndexFunc(old.Children, func(o *schema.Field) bool { return o.ID == f.ID })
		if f.Required && (at < 0 || !old.Children[at].Required) {
			return fmt.Errorf("%s cannot be required, since the table has rows that may lack it", f.Name)
		}
		if at < 0 {
			continue
		}
		was := old.Children[at]
		if was.Type != f.Type && !isPromotion(was.Type, f.Type) {
			return fmt.Errorf("%s cannot go from %s to %s without a rewrite, which `lakemill retype` does",
				f.Name, was.TypeName(), f.TypeName())
		}
		if err := checkEvolution(was, f); err != nil {
			return err
		}
	}
	return nil
}

// isPromotion reports whether Iceberg lets a column go from one type to another with no file rewritten.
func isPromotion(from, to schema.Type) bool {
	switch from.Kind {
	case schema.Int:
		return to.Kind == schema.Long
	case schema.Float:
		return to.Kind == schema.Double
	case schema.Decimal:
		return to.Kind == schema.Decimal && to.Scale == from.Scale && to.Precision > from.Precision
	}
	return false
}
