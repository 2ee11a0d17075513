package fileinput

import (
	"errors"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/deprecated"
	"github.com/parquet-go/parquet-go/format"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// field is a node of a Parquet schema.
type field struct {
	*parquet.Column
	leaf
	// key is the name as JSON, with its colon.
	key      []byte
	children []*field
	// wrapper is a group that adds nothing to its only child, as lists and maps have them.
	wrapper bool
	// pairs is a map's repeated group of a key and a value.
	pairs bool
}

// parquetSchema is a Parquet file's schema, with its lists and maps made out.
type parquetSchema struct {
	root *field
	// types are the declared column types, by dotted path.
	types  map[string]string
	leaves int
}

func newParquetSchema(file *parquet.File) (*parquetSchema, error) {
	s := &parquetSchema{types: map[string]string{}}
	elements := []format.SchemaElement(file.Metadata().Schema)
	s.root = s.planField(file.Root(), &elements)
	if s.root.Leaf() || s.leaves == 0 {
		return nil, errors.New("it has no columns")
	}
	s.root.wrapper = false
	s.declareFields(s.root, "")
	s.types = fitHeader(s.types)
	return s, nil
}

// planField follows the footer's own list of elements, which has the annotations of old writers too.
func (s *parquetSchema) planField(column *parquet.Column, elements *[]format.SchemaElement) *field {
	element := (*elements)[0]
	*elements = (*elements)[1:]
	f := &field{Column: column, key: jsonfmt.Key(column.Name())}
	if column.Leaf() {
		f.leaf = leafOf(column.Type(), element)
		s.leaves++
	}
	for _, child := range column.Columns() {
		f.children = append(f.children, s.planField(child, elements))
	}
	if len(f.children) != 1 || !f.children[0].Repeated() {
		return f
	}

	_, isList := element.LogicalType.Value.(*format.ListType)
	_, isMap := element.LogicalType.Value.(*format.MapType)
	converted := element.ConvertedType
	inner := f.children[0]
	switch {
	case isList || converted.Valid && converted.V == deprecated.List:
		// Under these two names, old writers made the repeated group itself the element.
		f.wrapper = true
		inner.wrapper = inner.wrapper || len(inner.children) == 1 && inner.Name() != "array" && inner.Name() != f.Name()+"_tuple"
	case isMap || converted.Valid && (converted.V == deprecated.Map || converted.V == deprecated.MapKeyValue):
		f.wrapper = true
		inner.pairs = len(inner.children) == 2 && inner.children[0].Leaf()
	}
	return f
}

func (s *parquetSchema) declare(f *field, path string) {
	if f.Repeated() && !f.pairs {
		rowbuild.MarkList(s.types, path)
	}
	switch {
	case f.Leaf():
		if f.column != "" {
			s.types[path] = f.column
		}
	case f.wrapper:
		s.declare(f.children[0], path)
	case f.pairs:
		s.types[path] = "map<string,json>"
		if value := f.children[1]; value.column != "" && !value.Repeated() {
			s.types[path] = "map<string," + value.column + ">"
		}
	default:
		s.declareFields(f, path)
	}
}

// declareFields declares those of a struct, or with the path "" those of the file.
func (s *parquetSchema) declareFields(group *field, path string) {
	prefix := ""
	if group != s.root {
		prefix = path + "."
	}
	var names []string
	for _, child := range group.children {
		names = append(names, child.Name())
		s.declare(child, prefix+child.Name())
	}
	if len(names) > 0 && (group == s.root || path != "") {
		s.types[rowbuild.FieldsMark(path, names)] = rowbuild.MarkType
	}
}
