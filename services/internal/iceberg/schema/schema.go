// Package schema is a table's columns as a tree that the row path can walk without interfaces. It
// reads and writes Iceberg's JSON form of a schema.
package schema

import (
	"iter"
	"slices"
	"strings"
)

// RescuedColumn holds, as a JSON object, the values of a row that fit no column.
const RescuedColumn = "_rescued"

// DeletedColumn marks a delete, in an event and in a table's changes.
const DeletedColumn = "_hoodie_is_deleted"

// MaxColumns is how many leaves a table grows to. Further keys are rescued.
const MaxColumns = 2000

// Field is a column, a part of one, or the root struct that holds them all. A tree that is shared
// is never changed: Clone it.
type Field struct {
	Type
	ID       int
	Name     string
	Doc      string
	Required bool
	// Children are a struct's fields, a list's element, or a map's key and value.
	Children []*Field
	// Was is the id under which older files hold this field's values, while a type change is under
	// way. It is not stored.
	Was int
}

// Empty returns a root with no columns.
func Empty() *Field { return &Field{Type: Type{Kind: Struct}} }

// Clone copies the whole tree.
func (f *Field) Clone() *Field {
	clone := *f
	clone.Children = make([]*Field, len(f.Children))
	for i, child := range f.Children {
		clone.Children[i] = child.Clone()
	}
	return &clone
}

// Equal reports whether two trees would be stored alike.
func (f *Field) Equal(other *Field) bool {
	return f == other || f.sameNode(other) && f.Doc == other.Doc && slices.EqualFunc(f.Children, other.Children, (*Field).Equal)
}

// Covers reports whether every field of other is in f, with the same id, name and type, and f
// requires no more. Files written for other then read right under f.
func (f *Field) Covers(other *Field) bool {
	if f == other {
		return true
	}
	if !f.sameNode(other) {
		return false
	}
	byID := make(map[int]*Field, len(f.Children))
	for _, child := range f.Children {
		byID[child.ID] = child
	}
	for _, child := range other.Children {
		if mine := byID[child.ID]; mine == nil || !mine.Covers(child) {
			return false
		}
		delete(byID, child.ID)
	}
	for _, lacking := range byID {
		if lacking.Required {
			return false
		}
	}
	return true
}

func (f *Field) sameNode(other *Field) bool {
	return f.ID == other.ID && f.Name == other.Name && f.Type == other.Type && f.Required == other.Required
}

// Path is the fields from below the root down to one field.
type Path []*Field

// Last is the field that the path leads to.
func (p Path) Last() *Field { return p[len(p)-1] }

// Name joins the names with dots, as users write it: a list's element adds nothing.
func (p Path) Name() string {
	var names []string
	for i, field := range p {
		if i == 0 || p[i-1].Kind != List {
			names = append(names, field.Name)
		}
	}
	return strings.Join(names, ".")
}

// Repeated reports whether a row can hold many values of the field.
func (p Path) Repeated() bool {
	return slices.ContainsFunc(p[:len(p)-1], func(f *Field) bool { return f.Kind != Struct })
}

// All yields the path of every field below f, parents first. A path is valid until the next.
func (f *Field) All() iter.Seq[Path] {
	return func(yield func(Path) bool) { f.walk(make(Path, 0, 8), yield) }
}

func (f *Field) walk(path Path, yield func(Path) bool) bool {
	for _, child := range f.Children {
		below := append(path, child)
		if !yield(below) || !child.walk(below, yield) {
			return false
		}
	}
	return true
}

// Find returns the path of the field with this dotted name, in any letter case, or nil.
func (f *Field) Find(name string) Path {
	return f.find(func(p Path) bool { return strings.EqualFold(p.Name(), name) })
}

// FindID returns the path of the field with this id, or nil.
func (f *Field) FindID(id int) Path {
	return f.find(func(p Path) bool { return p.Last().ID == id })
}

func (f *Field) find(match func(Path) bool) Path {
	for path := range f.All() {
		if match(path) {
			return slices.Clone(path)
		}
	}
	return nil
}

// Select returns a root with only the fields on the given paths, and all that is below them.
func (f *Field) Select(paths ...Path) *Field {
	selected := *f
	selected.Children = nil
	for _, child := range f.Children {
		var below []Path
		// A map needs both its key and its value.
		whole := f.Kind == Map
		for _, path := range paths {
			if path[0].ID == child.ID {
				whole = whole || len(path) == 1
				below = append(below, path[1:])
			}
		}
		if whole {
			selected.Children = append(selected.Children, child)
		} else if below != nil {
			selected.Children = append(selected.Children, child.Select(below...))
		}
	}
	return &selected
}

// MaxID is the highest id in the tree.
func (f *Field) MaxID() int {
	highest := f.ID
	for _, child := range f.Children {
		highest = max(highest, child.MaxID())
	}
	return highest
}

// TypeName formats the field's type for people, such as "list<long>".
func (f *Field) TypeName() string {
	switch f.Kind {
	case List:
		return "list<" + f.Children[0].TypeName() + ">"
	case Map:
		return "map<" + f.Children[0].TypeName() + "," + f.Children[1].TypeName() + ">"
	}
	return f.String()
}

// Sortable reports whether rows can be ordered by the field.
func (p Path) Sortable() bool { return p.Last().Kind.IsPrimitive() && !p.Repeated() }
