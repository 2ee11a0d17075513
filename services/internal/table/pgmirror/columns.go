package pgmirror

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// RangeFields name those of a range's struct, in their order.
var RangeFields = [...]string{"lower", "upper", "lower_inc", "upper_inc", "empty"}

// Field returns the field that holds a column's values as they are. It has no ids. The column's shape must pass Check.
func (c Column) Field() *schema.Field {
	t, _ := schema.ParsePrimitive(c.Type)
	field := &schema.Field{Name: c.Name, Type: t}
	switch c.Form {
	case Array:
		field.Type = schema.Type{Kind: schema.List}
		field.Children = []*schema.Field{{Name: "element", Type: t}}
	case Range:
		field.Type = schema.Type{Kind: schema.Struct}
		flag := schema.Type{Kind: schema.Boolean}
		for i, part := range []schema.Type{t, t, flag, flag, flag} {
			field.Children = append(field.Children, &schema.Field{Name: RangeFields[i], Type: part})
		}
	}
	return field
}

// SameType reports whether two fields hold the same values in the same way, whatever their own names and their ids.
func SameType(a, b *schema.Field) bool {
	return fits(a, b, func(a, b schema.Type) bool { return a == b })
}

// Promotes reports whether Iceberg lets a field keep its id as it gets the type of another, which may be the same.
func Promotes(from, to *schema.Field) bool {
	return fits(from, to, func(from, to schema.Type) bool {
		widerDecimal := from.Kind == schema.Decimal && to.Kind == schema.Decimal && from.Scale == to.Scale && from.Precision <= to.Precision
		return from == to || widerDecimal ||
			from.Kind == schema.Int && to.Kind == schema.Long || from.Kind == schema.Float && to.Kind == schema.Double
	})
}

func fits(from, to *schema.Field, allowed func(from, to schema.Type) bool) bool {
	sameChild := func(from, to *schema.Field) bool { return from.Name == to.Name && fits(from, to, allowed) }
	return allowed(from.Type, to.Type) && slices.EqualFunc(from.Children, to.Children, sameChild)
}

// Columns works out a mirror's schema for a shape. A shape's column has the field of its name.
type Columns struct {
	// Root is the schema so far, LastID the highest field id that has been used, and Shape the one that Root is for.
	Root   *schema.Field
	LastID int
	Shape  Shape
	// Wanted returns the field, with no ids, that a column needs under the table's transforms. It is nil for a column that
	// they drop or compute.
	Wanted func(Column) *schema.Field
	// IsComputed reports whether lakemill itself fills the field with a name.
	IsComputed func(name string) bool
	// MustStay reports whether the table cannot do without a field's id, as when it has been partitioned by that field.
	MustStay func(*schema.Field) bool
}

// Extended returns the schema with the fields that it lacks for a shape, and the highest id in use with that.
func (c Columns) Extended(shape Shape) (*schema.Field, int) {
	root := c.Root.Clone()
	for _, column := range shape.Columns {
		if wanted := c.Wanted(column); wanted != nil && Child(root, column.Name) == nil {
			root.Children = append(root.Children, wanted)
		}
	}
	return c.numbered(root)
}

// Altered returns the schema after an ALTER TABLE that leaves the rows in their files, and the highest id in use with it.
func (c Columns) Altered(shape Shape) (*schema.Field, int) {
	var fields []*schema.Field
	for _, column := range shape.Columns {
		var old *schema.Field
		if was, existed := c.Shape.Column(column.Number); existed {
			old = Child(c.Root, was.Name)
		}
		wanted := c.Wanted(column)
		switch {
		case old != nil && wanted != nil && Promotes(old, wanted):
			fields = append(fields, withIDsOf(old, wanted))
		case old != nil:
			fields = append(fields, renamed(old, column.Name))
		case wanted != nil:
			fields = append(fields, wanted)
		}
	}
	return c.withOthers(fields, func(other *schema.Field) bool {
		wasColumn := slices.ContainsFunc(c.Shape.Columns, func(was Column) bool { return Child(c.Root, was.Name) == other })
		return !wasColumn || c.IsComputed(other.Name)
	})
}

// Reloaded returns the schema for a new copy of all rows, and the highest id in use with it. A column keeps the id of the
// field with its name, or else of the column that had its number, if its type allows.
func (c Columns) Reloaded(shape Shape) (*schema.Field, int) {
	var fields []*schema.Field
	for _, column := range shape.Columns {
		old := Child(c.Root, column.Name)
		was, existed := c.Shape.Earlier(shape, column)
		if old == nil && existed && !shape.HasName(was.Name) && !c.IsComputed(was.Name) {
			old = Child(c.Root, was.Name)
		}
		switch wanted := c.Wanted(column); {
		case wanted == nil:
		case old != nil && Promotes(old, wanted):
			fields = append(fields, withIDsOf(old, wanted))
		default:
			fields = append(fields, wanted)
		}
	}
	return c.withOthers(fields, func(other *schema.Field) bool { return c.IsComputed(other.Name) })
}

// withOthers makes a schema of the fields of a shape, and of those others of Root that it is to keep or that must stay.
func (c Columns) withOthers(fields []*schema.Field, keeps func(other *schema.Field) bool) (*schema.Field, int) {
	root := schema.Empty()
	root.Children = fields
	for _, other := range c.Root.Children {
		if root.FindID(other.ID) != nil {
			continue
		}
		formerName := other.Name
		if suffix := fmt.Sprintf("_former_%d", other.ID); !strings.HasSuffix(formerName, suffix) {
			formerName += suffix
		}
		switch {
		case keeps(other) && Child(root, other.Name) == nil:
			root.Children = append(root.Children, renamed(other, other.Name))
		case c.MustStay(other):
			root.Children = append(root.Children, renamed(other, formerName))
		}
	}
	return c.numbered(root)
}

// numbered gives the new fields their ids, in the order in which a REST catalog gives them to a new table.
func (c Columns) numbered(root *schema.Field) (*schema.Field, int) {
	lastID := c.LastID
	var number func(parent *schema.Field)
	number = func(parent *schema.Field) {
		for _, field := range parent.Children {
			if field.ID == 0 {
				lastID++
				field.ID = lastID
			}
		}
		for _, field := range parent.Children {
			number(field)
		}
	}
	number(root)
	return root, lastID
}

// Child returns the field of a struct that has a name in any letter case, or nil.
func Child(parent *schema.Field, name string) *schema.Field {
	at := slices.IndexFunc(parent.Children, func(f *schema.Field) bool { return strings.EqualFold(f.Name, name) })
	if at < 0 {
		return nil
	}
	return parent.Children[at]
}

// withIDsOf gives a wanted field the ids and the docs of an old one that promotes to it.
func withIDsOf(old, wanted *schema.Field) *schema.Field {
	wanted.ID = old.ID
	wanted.Doc = old.Doc
	for i, child := range wanted.Children {
		withIDsOf(old.Children[i], child)
	}
	return wanted
}

func renamed(old *schema.Field, name string) *schema.Field {
	field := old.Clone()
	field.Name = name
	field.Required = false
	return field
}
