package datafile

import (
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// parquetField is a field with its levels: defined is the definition level of a value that is not
// null, and repeat the repetition level of a list's or map's later entries.
type parquetField struct {
	kind            schema.Kind
	defined, repeat byte
	children        []parquetField
	// leaf is the field's column, if it has single values.
	leaf *parquetColumn
	// nearest are the levels that a null of the field goes into. A leaf and a struct have their own. A list and a
	// map have those of their children.
	nearest []*levels
}

// plan makes the columns for the field at path, whose value has these levels.
func (w *parquetWriter) plan(f *schema.Field, path []string, defined, repeat byte) parquetField {
	field := parquetField{kind: f.Kind, defined: defined}
	switch f.Kind {
	case schema.Struct:
		field.nearest = []*levels{{repeated: repeat > 0}}
	case schema.List, schema.Map:
		path = append(path, entriesName(f))
		defined++
		repeat++
		field.repeat = repeat
	default:
		field.leaf = newParquetColumn(f, slices.Clone(path), defined, repeat)
		field.nearest = []*levels{&field.leaf.page}
		w.columns = append(w.columns, field.leaf)
	}
	for _, child := range f.Children {
		level := defined + 1
		if child.Required {
			level = defined
		}
		planned := w.plan(child, append(path, child.Name), level, repeat)
		field.children = append(field.children, planned)
		if f.Kind != schema.Struct {
			field.nearest = append(field.nearest, planned.nearest...)
		}
	}
	return field
}

// add splits the value at r[at] into its columns, and returns the offset after it.
func (f *parquetField) add(r []byte, at int, repeat byte) int {
	switch f.kind {
	case schema.Struct:
		return f.addStruct(r, at, repeat)
	case schema.List, schema.Map:
		return f.addEntries(r, at, repeat)
	}
	return f.leaf.add(r, at, repeat)
}

func (f *parquetField) addStruct(r []byte, at int, repeat byte) int {
	own := f.nearest[0]
	number := own.places
	own.add(f.defined, repeat)
	for {
		var index int
		index, at = row.Tag(r, at)
		if index < 0 {
			return at
		}
		child := &f.children[index]
		if child.leaf != nil {
			child.leaf.page.enter(number)
			at = child.leaf.add(r, at, repeat)
			continue
		}
		for _, inner := range child.nearest {
			inner.enter(number)
		}
		at = child.add(r, at, repeat)
	}
}

func (f *parquetField) addEntries(r []byte, at int, repeat byte) int {
	if r[at] == row.End {
		f.addNull(f.defined, repeat)
	}
	value := &f.children[len(f.children)-1]
	for ; r[at] != row.End; repeat = f.repeat {
		marker := r[at]
		at++
		if f.kind == schema.Map {
			at = f.children[0].add(r, at, repeat)
		}
		if marker == row.Null {
			value.addNull(f.defined+1, repeat)
		} else {
			at = value.add(r, at, repeat)
		}
	}
	return at + 1
}

func (f *parquetField) addNull(defined, repeat byte) {
	for _, inner := range f.nearest {
		inner.add(defined, repeat)
	}
}

// endPages ends the page of each column at or below the field. outer has the levels of the struct around the field,
// and depth counts the structs around it. Only one column at a time has its gaps filled.
func (f *parquetField) endPages(e *pageEncoder, outer pageLevels, depth int) error {
	switch {
	case f.leaf != nil:
		return f.leaf.endPage(e, f.leaf.page.take(outer, e.levelsAt(depth)))
	case f.kind == schema.Struct:
		outer = f.nearest[0].take(outer, e.levelsAt(depth))
		depth++
	}
	for i := range f.children {
		if err := f.children[i].endPages(e, outer, depth); err != nil {
			return err
		}
	}
	return nil
}
