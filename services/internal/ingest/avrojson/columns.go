package avrojson

import "fmt"

// maxPathBytes bounds the walk: types that use each other twice double the columns at every level.
const maxPathBytes = 16 << 20

// columns gathers the column types that a schema declares.
type columns struct {
	types map[string]string
	// open holds the records on the way down, to which a recursive type leads back.
	open  map[*node]bool
	spent int
}

func declaredTypes(root *node) (map[string]string, error) {
	c := columns{types: map[string]string{}, open: map[*node]bool{}}
	if root = root.withoutNull(); root.kind != "record" {
		return c.types, nil
	}
	return c.types, c.add(root, "", 0)
}

// withoutNull is the one type that a union holds besides null, or else the node itself.
func (n *node) withoutNull() *node {
	switch {
	case n.kind != "union" || len(n.children) == 0 || len(n.children) > 2:
		return n
	case len(n.children) == 1 || n.children[1].kind == "null":
		return n.children[0]
	case n.children[0].kind == "null":
		return n.children[1]
	}
	return n
}

func (c *columns) add(n *node, path string, depth int) error {
	const costOfEntry = 64
	if c.spent += len(path) + costOfEntry; c.spent > maxPathBytes {
		return fmt.Errorf("%w: the names of its columns take more than %d MiB", ErrTooLarge, maxPathBytes>>20)
	}
	switch n = n.withoutNull(); {
	case n.column != "":
		c.types[path] = n.column
	case n.kind == "union" || c.open[n]:
		c.types[path] = "json"
	case n.kind == "null":
	case depth >= MaxDepth:
		return errTooDeep
	case n.kind == "array":
		return c.add(n.children[0], path, depth+1)
	case n.kind == "map":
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
	if path != "" {
		path += "."
	}
	for i, field := range record.children {
		if err := c.add(field, path+record.names[i], depth+1); err != nil {
			return err
		}
	}
	return nil
}
