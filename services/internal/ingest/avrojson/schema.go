package avrojson

import (
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/ingest/jsonfmt"
)

// node is one type of a schema. Named types are shared, so nodes may form cycles.
type node struct {
	// kind is Avro's name for the encoding.
	kind string
	// column is the type of a primitive's column.
	column string
	// children are a record's fields, a union's branches, or the one type in an array or a map.
	children []*node
	// names are a record's field names or an enum's symbols, and keys the fields' names as JSON.
	names []string
	keys  [][]byte

	size, scale int
	decimal     bool
	perSecond   int64
}

var primitiveColumns = map[string]string{
	"null": "", "boolean": "boolean", "int": "int", "long": "long", "float": "float", "double": "double",
	"bytes": "binary", "string": "string",
}

// clocks are the logical types that count time, by encoding and name.
var clocks = map[string]struct {
	column    string
	perSecond int64
}{
	"int date": {"date", 0}, "int time-millis": {"time", 1e3}, "long time-micros": {"time", 1e6},
	"long timestamp-millis": {"timestamptz", 1e3}, "long local-timestamp-millis": {"timestamp", 1e3},
	"long timestamp-micros": {"timestamptz", 1e6}, "long local-timestamp-micros": {"timestamp", 1e6},
	"long timestamp-nanos": {"timestamptz", 1e9}, "long local-timestamp-nanos": {"timestamp", 1e9},
}

// namedTypes holds the types defined so far, by full name.
type namedTypes map[string]*node

func parseSchema(text []byte) (*node, error) {
	var spec any
	if err := json.Unmarshal(text, &spec); err != nil {
		return nil, err
	}
	return namedTypes{}.parse(spec, "")
}

func (named namedTypes) parse(spec any, space string) (*node, error) {
	switch spec := spec.(type) {
	case string:
		if column, ok := primitiveColumns[spec]; ok {
			return &node{kind: spec, column: column}, nil
		}
		for _, name := range []string{space + "." + spec, spec} {
			if n := named[name]; n != nil {
				return n, nil
			}
		}
		return nil, fmt.Errorf("the type %.80q is not defined", spec)
	case []any:
		return named.withChildren(&node{kind: "union"}, space, spec...)
	case map[string]any:
		return named.parseObject(spec, space)
	}
	return nil, errors.New("a type is missing")
}

func (named namedTypes) withChildren(n *node, space string, specs ...any) (*node, error) {
	for _, spec := range specs {
		child, err := named.parse(spec, space)
		if err != nil {
			return nil, err
		}
		if n.kind == "union" && child.kind == "union" {
			return nil, errors.New("a union holds a union")
		}
		n.children = append(n.children, child)
	}
	return n, nil
}

func (named namedTypes) parseObject(spec map[string]any, space string) (*node, error) {
	kind, _ := spec["type"].(string)
	n := &node{kind: kind}
	switch kind {
	case "array":
		return named.withChildren(n, space, spec["items"])
	case "map":
		return named.withChildren(n, space, spec["values"])
	case "record", "error", "enum", "fixed":
		space, err := named.define(n, spec, space)
		if err != nil {
			return nil, err
		}
		return named.parseNamed(n, spec, space)
	}
	column, ok := primitiveColumns[kind]
	if !ok {
		return named.parse(spec["type"], space)
	}
	n.column = column
	n.annotate(spec)
	return n, nil
}

// define records a type's name, and returns the namespace of what lies within it.
func (named namedTypes) define(n *node, spec map[string]any, space string) (string, error) {
	const longestName = 1024
	name, _ := spec["name"].(string)
	if dot := strings.LastIndexByte(name, '.'); dot >= 0 {
		space, name = name[:dot], name[dot+1:]
	} else if own, ok := spec["namespace"].(string); ok {
		space = own
	}
	if len(space)+len(name) > longestName {
		return "", fmt.Errorf("a type's name is longer than %d bytes", longestName)
	}
	named[strings.TrimPrefix(space+"."+name, ".")] = n
	return space, nil
}

func (named namedTypes) parseNamed(n *node, spec map[string]any, space string) (*node, error) {
	switch n.kind {
	case "fixed":
		size, ok := spec["size"].(float64)
		if !ok || size < 0 || size > MaxRecord {
			return nil, errors.New("a fixed type has no usable size")
		}
		if n.size, n.column = int(size), "binary"; n.size > 0 {
			n.column = fmt.Sprintf("fixed[%d]", n.size)
		}
		n.annotate(spec)
		return n, nil
	case "enum":
		symbols, _ := spec["symbols"].([]any)
		for _, symbol := range symbols {
			name, ok := symbol.(string)
			if !ok {
				return nil, errors.New("an enum's symbol is not a string")
			}
			n.names = append(n.names, name)
		}
		n.column = "string"
		return n, nil
	}
	fields, ok := spec["fields"].([]any)
	if !ok {
		return nil, errors.New("a record has no list of fields")
	}
	n.kind = "record"
	types, seen := make([]any, len(fields)), map[string]bool{}
	for i, field := range fields {
		field, _ := field.(map[string]any)
		name, _ := field["name"].(string)
		if name == "" || seen[name] {
			return nil, fmt.Errorf("the field name %.80q is empty or used twice", name)
		}
		seen[name], types[i] = true, field["type"]
		n.names, n.keys = append(n.names, name), append(n.keys, jsonfmt.Key(name))
	}
	return named.withChildren(n, space, types...)
}

// annotate applies a logical type. Avro has readers ignore one that is unknown or invalid.
func (n *node) annotate(spec map[string]any) {
	logical, _ := spec["logicalType"].(string)
	precision, _ := spec["precision"].(float64)
	scale, _ := spec["scale"].(float64)
	if clock, ok := clocks[n.kind+" "+logical]; ok {
		n.column, n.perSecond = clock.column, clock.perSecond
	}
	switch {
	case n.column == "timestamptz" && spec["adjust-to-utc"] == false: // Iceberg's way to say local
		n.column = "timestamp"
	case logical == "uuid" && (n.kind == "string" || n.size == 16):
		n.column = "uuid"
	case logical == "decimal" && (n.kind == "bytes" || n.kind == "fixed") && jsonfmt.IsDecimal(int(precision), int(scale)):
		n.decimal, n.scale, n.column = true, int(scale), jsonfmt.DecimalType(int(precision), int(scale))
	}
}
