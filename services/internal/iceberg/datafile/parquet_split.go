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
	// columns are all the leaves at or below the field, and leaf is its own if it is one.
	columns []*parquetColumn
	leaf    *parquetColumn
	// presence is set for a struct that is in no list or map.
	presence *presence
}

// presence has the definition level that each row of the page reaches on the way to a struct. A column
// copies its levels from there for the rows that lack it, so a sparse row costs only what it holds.
type presence struct {
	outer  *presence
	levels []byte
}

// upTo gives the levels of the page's first rows.
func (p *presence) upTo(rows int) []byte {
	known := len(p.levels)
	switch {
	case known >= rows:
	case p.outer == nil:
		p.levels = append(p.levels, make([]byte, rows-known)...)
	default:
		p.levels = append(p.levels, p.outer.upTo(rows)[known:]...)
	}
	return p.levels[:rows]
}

// plan makes the columns for the field at path, whose value has these levels and is in the struct outer.
func (w *parquetWriter) plan(f *schema.Field, path []string, defined, repeat byte, outer *presence) parquetField {
	field := parquetField{kind: f.Kind, defined: defined}
	first := len(w.columns)
	switch f.Kind {
	case schema.Struct:
		if repeat == 0 {
			outer = &presence{outer: outer}
			field.presence = outer
			w.structs = append(w.structs, outer)
		}
	case schema.List, schema.Map:
		path = append(path, entriesName(f))
		defined++
		repeat++
		field.repeat = repeat
	default:
		field.leaf = newParquetColumn(f, slices.Clone(path), defined, repeat, outer)
		w.columns = append(w.columns, field.leaf)
	}
	for _, child := range f.Children {
		level := defined + 1
		if child.Required {
			level = defined
		}
		field.children = append(field.children, w.plan(child, append(path, child.Name), level, repeat, outer))
	}
	field.columns = slices.Clone(w.columns[first:])
	return field
}

// addStruct is add for a struct with a presence, in the page's row with this number.
func (f *parquetField) addStruct(r []byte, at, number int) int {
	if p := f.presence; p.outer != nil {
		p.levels = append(p.upTo(number), f.defined)
	}
	for {
		var index int
		index, at = row.Tag(r, at)
		if index < 0 {
			return at
		}
		switch child := &f.children[index]; {
		case child.leaf != nil:
			child.leaf.startRow(number)
			at = child.leaf.add(r, at, 0)
		case child.presence != nil:
			at = child.addStruct(r, at, number)
		default:
			for _, column := range child.columns {
				column.startRow(number)
			}
			at = child.add(r, at, 0)
		}
	}
}

// add splits the value at r[at] into its columns, and returns the offset after it.
func (f *parquetField) add(r []byte, at int, repeat byte) int {
	switch f.kind {
	case schema.Struct:
		index, at := row.Tag(r, at)
		for i := range f.children {
			if child := &f.children[i]; i != index {
				child.addNull(f.defined, repeat)
			} else if child.leaf != nil {
				index, at = row.Tag(r, child.leaf.add(r, at, repeat))
			} else {
				index, at = row.Tag(r, child.add(r, at, repeat))
			}
		}
		return at
	case schema.List, schema.Map:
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
	return f.leaf.add(r, at, repeat)
}

func (f *parquetField) addNull(defined, repeat byte) {
	for _, column := range f.columns {
		column.addLevels(defined, repeat)
	}
}
