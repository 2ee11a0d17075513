package pgmirror

import "slices"

// Shape is the columns and the key of a PostgreSQL table, as its mirror has them. It never changes.
type Shape struct {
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

// Equal reports whether two shapes are the same in all.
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

// KeyNames returns the names of the key's columns.
func (s Shape) KeyNames() []string {
	var names []string
	for _, number := range s.Key {
		column, _ := s.Column(number)
		names = append(names, column.Name)
	}
	return names
}
