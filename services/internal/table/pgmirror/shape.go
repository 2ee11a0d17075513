package pgmirror

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Shape is the columns and the key of a PostgreSQL table, as its mirror has them. It never changes.
type Shape struct {
	// Relation is the table's OID. The numbers of two shapes mean the same columns only if they have the same one.
	Relation uint32 `json:"relation,omitempty"`
	// Columns are in the order of their numbers, which is that of a row's values.
	Columns []Column `json:"columns"`
	// Key has the numbers of the key's columns. It is empty for a table whose inserts alone are mirrored.
	Key []int `json:"key,omitempty"`
}

// Column is one column of a Shape.
type Column struct {
	// Number is PostgreSQL's attnum. It stays when the column is renamed, and no other column ever gets it.
	Number int `json:"number"`
	// Name is the mirror's name for the column. It has no dot or comma, differs from the others in more than its letter
	// case, and is none of lakemill's own.
	Name string `json:"name"`
	// Type is an Iceberg primitive type, such as long or decimal(10,2): that of the value, an array's elements or a range's
	// bounds. A string takes PostgreSQL's text as it is.
	Type string `json:"type"`
	Form Form   `json:"form,omitempty"`
}

// Form says how a column's text is put together from values of its Type.
type Form string

// The forms. A key's columns are all Single, and none is a float or a double.
const (
	Single Form = ""
	// Array becomes a list. Its elements are parted by commas.
	Array Form = "array"
	// Range becomes a struct of lower, upper, lower_inc, upper_inc and empty.
	Range Form = "range"
)

// Equal reports whether two shapes have the same columns and key.
func (s Shape) Equal(other Shape) bool {
	return slices.Equal(s.Columns, other.Columns) && slices.Equal(s.Key, other.Key)
}

// Column returns the column with a number.
func (s Shape) Column(number int) (Column, bool) {
	at := slices.IndexFunc(s.Columns, func(c Column) bool { return c.Number == number })
	if at < 0 {
		return Column{}, false
	}
	return s.Columns[at], true
}

// Earlier returns what a column of a later shape was in this one. A table that was made again has other numbers, so then
// that goes by its name.
func (s Shape) Earlier(later Shape, column Column) (Column, bool) {
	if s.Relation == later.Relation {
		return s.Column(column.Number)
	}
	at := slices.IndexFunc(s.Columns, func(c Column) bool { return strings.EqualFold(c.Name, column.Name) })
	if at < 0 {
		return Column{}, false
	}
	return s.Columns[at], true
}

// KeyNames returns the names of the key's columns.
func (s Shape) KeyNames() []string {
	var names []string
	for _, number := range s.Key {
		column, _ := s.Column(number)
		names = append(names, column.Name)
	}
	return names
}

// HasName reports whether a column has a name, in any letter case.
func (s Shape) HasName(name string) bool {
	return slices.ContainsFunc(s.Columns, func(c Column) bool { return strings.EqualFold(c.Name, name) })
}

// Check returns an error if the shape breaks a rule that the comments in this file give.
func (s Shape) Check() error {
	names := map[string]bool{"": true, schema.RescuedColumn: true}
	for i, column := range s.Columns {
		t, err := schema.ParsePrimitive(column.Type)
		folded := strings.ToLower(column.Name)
		switch {
		case i > 0 && column.Number <= s.Columns[i-1].Number:
			return errors.New("the columns are not in the order of their numbers")
		case names[folded] || strings.ContainsAny(folded, ".,"):
			return fmt.Errorf("the column %d cannot have its name", column.Number)
		case err != nil || t.Kind == schema.Fixed || !slices.Contains([]Form{Single, Array, Range}, column.Form):
			return fmt.Errorf("the column %d has no type that a mirror knows", column.Number)
		}
		names[folded] = true
	}
	for i, number := range s.Key {
		column, exists := s.Column(number)
		isFloat := column.Field().Kind == schema.Float || column.Field().Kind == schema.Double
		if !exists || column.Form != Single || isFloat || slices.Contains(s.Key[:i], number) {
			return fmt.Errorf("the column %d cannot be a part of the key", number)
		}
	}
	return nil
}

// CheckAlter returns an error unless a mirror can get from the shape to another and keep its files.
func (s Shape) CheckAlter(next Shape) error {
	if !slices.Equal(s.Key, next.Key) {
		return errors.New("only a copy can change the key")
	}
	for _, column := range next.Columns {
		if was, existed := s.Column(column.Number); existed && !Promotes(was.Field(), column.Field()) {
			return fmt.Errorf("only a copy can give the column %d that type", column.Number)
		}
	}
	return nil
}
