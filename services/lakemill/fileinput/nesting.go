package fileinput

import (
	"errors"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// field is a node of a Parquet schema.
type field struct {
	*parquet.Column
	leaf
	key      []byte
	children []*field
	// The field's values lie in the leaf columns from first up to end.
	first, end int
	// wrapper is a group that adds nothing to its only child, as lists and maps have them.
	wrapper bool
	// pairs is a map's repeated group of a key and a value.
	pairs bool
}

// assembler turns a row's values back into a nested object, by their definition and repetition levels.
type assembler struct {
	root  *field
	types map[string]string
	// values holds what is left of the row, by leaf column.
	values [][]parquet.Value
	out    []byte
	done   int
}

func (a *assembler) plan(file *parquet.File) error {
	elements := []format.SchemaElement(file.Metadata().Schema)
	if a.root = a.planField(file.Root(), &elements); a.root.Leaf() || len(a.values) == 0 {
		return errors.New("it has no columns")
	}
	a.root.wrapper = false
	for _, child := range a.root.children {
		a.declare(child, child.Name())
	}
	return nil
}

// planField follows the footer's own list of elements, which has the annotations of old writers too.
func (a *assembler) planField(column *parquet.Column, elements *[]format.SchemaElement) *field {
	element := (*elements)[0]
	*elements = (*elements)[1:]
	f := &field{Column: column, key: jsonfmt.Key(column.Name()), first: len(a.values)}
	if column.Leaf() {
		f.leaf, a.values = leafOf(column.Type(), element), append(a.values, nil)
	}
	for _, child := range column.Columns() {
		f.children = append(f.children, a.planField(child, elements))
	}
	if f.end = len(a.values); len(f.children) != 1 || !f.children[0].Repeated() {
		return f
	}
	_, isList := element.LogicalType.Value.(*format.ListType)
	_, isMap := element.LogicalType.Value.(*format.MapType)
	converted, inner := element.ConvertedType, f.children[0]
	switch {
	case isList || converted.Valid && converted.V == deprecated.List:
		// Under these two names, old writers made the repeated group itself the element.
		f.wrapper = true
		inner.wrapper = inner.wrapper || len(inner.children) == 1 && inner.Name() != "array" && inner.Name() != f.Name()+"_tuple"
	case isMap || converted.Valid && (converted.V == deprecated.Map || converted.V == deprecated.MapKeyValue):
		f.wrapper, inner.pairs = true, len(inner.children) == 2 && inner.children[0].Leaf()
	}
	return f
}

func (a *assembler) declare(f *field, path string) {
	switch {
	case f.Leaf():
		if f.column != "" {
			a.types[path] = f.column
		}
	case f.wrapper:
		a.declare(f.children[0], path)
	case f.pairs:
		a.types[path] = "map<string,json>"
		if value := f.children[1]; value.column != "" && !value.Repeated() {
			a.types[path] = "map<string," + value.column + ">"
		}
	default:
		for _, child := range f.children {
			a.declare(child, path+"."+child.Name())
		}
	}
}

func (a *assembler) assemble(values parquet.Row) {
	clear(a.values)
	values.Range(func(column int, values []parquet.Value) bool {
		a.values[column] = values
		return true
	})
	a.out = a.out[:0]
	a.appendOne(a.root)
}

func (a *assembler) appendField(f *field) {
	brackets := "[]"
	if f.pairs {
		brackets = "{}"
	}
	switch {
	case f.first == f.end || a.values[f.first][0].DefinitionLevel() < f.MaxDefinitionLevel():
		for i := f.first; i < f.end; i++ {
			a.values[i] = a.values[i][1:]
		}
		if !f.Repeated() {
			brackets = "null"
		}
		a.out = append(a.out, brackets...)
	case f.Repeated():
		a.out = append(a.out, brackets[0])
		for a.appendOne(f); a.repeats(f) && len(a.out) <= maxEvent; a.appendOne(f) {
			a.out = append(a.out, ',')
		}
		a.out = append(a.out, brackets[1])
	default:
		a.appendOne(f)
	}
}

func (a *assembler) repeats(f *field) bool {
	left := a.values[f.first]
	return len(left) > 0 && left[0].RepetitionLevel() == f.MaxRepetitionLevel()
}

// appendOne appends one value of a field that is known to have one.
func (a *assembler) appendOne(f *field) {
	switch {
	case f.Leaf():
		a.out, a.values[f.first] = f.write(a.out, a.values[f.first][0]), a.values[f.first][1:]
	case f.wrapper:
		a.appendField(f.children[0])
	case f.pairs:
		start := len(a.out)
		if a.appendField(f.children[0]); a.out[start] != '"' {
			a.out = jsonfmt.String(a.out[:start], string(a.out[start:]))
		}
		a.out = append(a.out, ':')
		a.appendField(f.children[1])
	default:
		a.out = append(a.out, '{')
		for i, child := range f.children {
			if i > 0 {
				a.out = append(a.out, ',')
			}
			if a.out = append(a.out, child.key...); len(a.out) <= maxEvent {
				a.appendField(child)
			}
		}
		a.out = append(a.out, '}')
	}
}
