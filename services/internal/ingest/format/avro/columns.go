package avro

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/ingest/tape"
	"github.com/lakemill/lakemill/services/internal/platform/avrofile"
)

// maxPathBytes bounds the walk through a schema: types that use each other twice double the columns at every level.
const maxPathBytes = 16 << 20

// columns gathers the column types that a schema declares.
type columns struct {
	types map[string]string
	// open holds the records on the way down, to which a recursive type leads back.
	open map[*node]bool
	// spent counts towards maxPathBytes.
	spent int
	// outlines adds the marks by which a field gets its column before it has a value.
	outlines bool
}

// declaredTypes gives each column's type as schema.ParsePin reads it, by dotted path. A list's element adds nothing
// to the path. Change events get no outline, since their table follows the database's by its own rules.
func declaredTypes(root *node, changeEvents bool) (map[string]string, error) {
	c := columns{types: map[string]string{}, open: map[*node]bool{}, outlines: !changeEvents}
	root = root.withoutNull()
	if root.Kind != avrofile.Record {
		return c.types, nil
	}
	err := c.add(root, "", 0)
	return c.types, err
}

// withoutNull is the one type that a union holds besides null, or else the node itself.
func (n *node) withoutNull() *node {
	switch {
	case n.Kind != avrofile.Union || len(n.children) == 0 || len(n.children) > 2:
		return n
	case len(n.children) == 1 || n.children[1].Kind == avrofile.Null:
		return n.children[0]
	case n.children[0].Kind == avrofile.Null:
		return n.children[1]
	}
	return n
}

func (c *columns) add(n *node, path string, depth int) error {
	const costOfEntry = 64
	c.spent += len(path) + costOfEntry
	if c.spent > maxPathBytes {
		return fmt.Errorf("%w: the names of its columns take more than %d MiB", ErrTooLarge, maxPathBytes>>20)
	}

	n = n.withoutNull()
	switch {
	case n.column != "":
		c.types[path] = n.column
	case n.Kind == avrofile.Union || c.open[n]:
		c.types[path] = "json"
	case n.Kind == avrofile.Null:
	case depth >= tape.MaxDepth:
		return errTooDeep
	case n.Kind == avrofile.Array:
		if element := n.children[0].withoutNull(); n.marksList && element.column != "" {
			c.types[path+rowbuild.ListMark] = element.column
		}
		if c.outlines {
			rowbuild.MarkList(c.types, path)
		}
		return c.add(n.children[0], path, depth+1)
	case n.Kind == avrofile.Map:
		c.types[path] = "map<string,json>"
		if value := n.children[0].withoutNull(); value.column != "" {
			c.types[path] = "map<string," + value.column + ">"
		}
	default:
		return c.addFields(n, path, depth)
	}
	return nil
}

func (c *columns) addFields(record *node, path string, depth int) error {
	c.open[record] = true
	defer delete(c.open, record)
	if c.outlines && len(record.Names) > 0 {
		c.types[rowbuild.FieldsMark(path, record.Names)] = rowbuild.MarkType
	}
	if path != "" {
		path += "."
	}
	for i, field := range record.children {
		if err := c.add(field, path+record.Names[i], depth+1); err != nil {
			return err
		}
	}
	return nil
}
