package read

import (
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// layout spreads rows over the columns of a grid or of CSV.
type layout struct {
	root *schema.Field
	// columns are in the order in which they are printed.
	columns []schema.Path
	// isNested is set if one of them lies inside a struct.
	isNested bool
}

// newLayout gives a column to each of the names of --columns, and then to each top-level column of root that none of them
// leads into. A name inside a list or a map stands for that list or map, since it has many values in a row.
func newLayout(root *schema.Field, names []string) layout {
	l := layout{root: root}
	for _, name := range names {
		path := root.Find(strings.TrimSpace(name))
		if end := slices.IndexFunc(path, func(f *schema.Field) bool { return f.Kind != schema.Struct }); end >= 0 {
			path = path[:end+1]
		}
		isThere := func(other schema.Path) bool { return other.Last() == path.Last() }
		if path != nil && !slices.ContainsFunc(l.columns, isThere) {
			l.columns = append(l.columns, path)
			l.isNested = l.isNested || len(path) > 1
		}
	}
	if !l.isNested {
		l.columns = nil // root has the columns in their order
	}
	for _, column := range root.Children {
		if !slices.ContainsFunc(l.columns, func(p schema.Path) bool { return p[0] == column }) {
			l.columns = append(l.columns, schema.Path{column})
		}
	}
	return l
}

func (l layout) headings() []string {
	headings := make([]string, len(l.columns))
	for i, path := range l.columns {
		headings[i] = path.Name()
	}
	return headings
}

// cells gives a row's values as text, with nested values as JSON and nulls as "".
func (l layout) cells(r []byte) []string {
	if !l.isNested {
		return row.Cells(l.root, r)
	}
	cells := make([]string, len(l.columns))
	for i, path := range l.columns {
		at := row.Seek(l.root, r, path)
		if at < 0 {
			continue
		}
		var text []byte
		if column := path.Last(); column.Kind.IsPrimitive() {
			text, _ = row.AppendText(nil, column.Type, r, at)
		} else {
			text, _ = row.AppendJSON(nil, column, r, at)
		}
		cells[i] = string(text)
	}
	return cells
}
