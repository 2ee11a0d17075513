package datafile

import (
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// avroType is the field's Avro schema, by appendix A of the Iceberg specification.
func avroType(f *schema.Field) any {
	fixed := func(extra map[string]any) any {
		extra["type"], extra["name"], extra["size"] = "fixed", fmt.Sprintf("f%d", f.ID), f.Width()
		return extra
	}
	switch f.Kind {
	case schema.Struct:
		return avroRecord(fmt.Sprintf("r%d", f.ID), f.Children)
	case schema.List:
		return map[string]any{"type": "array", "items": avroOptional(f.Children[0]), "element-id": f.Children[0].ID}
	case schema.Map:
		key, value := f.Children[0], f.Children[1]
		if key.Kind == schema.String {
			return map[string]any{"type": "map", "values": avroOptional(value), "key-id": key.ID, "value-id": value.ID}
		}
		return map[string]any{"type": "array", "logicalType": "map", "items": avroRecord(fmt.Sprintf("k%d_v%d", key.ID, value.ID), f.Children)}
	case schema.Date:
		return map[string]any{"type": "int", "logicalType": "date"}
	case schema.Time:
		return map[string]any{"type": "long", "logicalType": "time-micros"}
	case schema.Timestamp, schema.TimestampTz:
		return map[string]any{"type": "long", "logicalType": "timestamp-micros", "adjust-to-utc": f.Kind == schema.TimestampTz}
	case schema.Binary:
		return "bytes"
	case schema.Fixed:
		return fixed(map[string]any{})
	case schema.UUID:
		return fixed(map[string]any{"logicalType": "uuid"})
	case schema.Decimal:
		return fixed(map[string]any{"logicalType": "decimal", "precision": f.Precision, "scale": f.Scale})
	}
	return f.String()
}

func avroOptional(f *schema.Field) any {
	if f.Required {
		return avroType(f)
	}
	return []any{"null", avroType(f)}
}

func avroRecord(name string, children []*schema.Field) any {
	taken := make(map[string]bool, len(children))
	for _, child := range children {
		taken[child.Name] = true
	}
	fields := make([]any, len(children))
	for i, child := range children {
		field := map[string]any{"name": child.Name, "type": avroOptional(child), "field-id": child.ID}
		if !child.Required {
			field["default"] = nil
		}
		if safe := AvroName(child.Name); safe != child.Name {
			for taken[safe] {
				safe += "_"
			}
			taken[safe] = true
			field["name"], field["iceberg-field-name"] = safe, child.Name
		}
		fields[i] = field
	}
	return map[string]any{"type": "record", "name": name, "fields": fields}
}

// AvroName spells a name with only what Avro allows, the way Iceberg's own writers do.
func AvroName(name string) string {
	var safe strings.Builder
	for i, r := range name {
		switch digit := r >= '0' && r <= '9'; {
		case r >= 'a' && r <= 'z', r >= 'A' && r <= 'Z', r == '_', digit && i > 0:
			safe.WriteRune(r)
		case digit:
			fmt.Fprintf(&safe, "_%c", r)
		default:
			fmt.Fprintf(&safe, "_x%X", r)
		}
	}
	return safe.String()
}

// avroNode is a type in the schema that a file was written with.
type avroNode struct {
	kind    string
	logical string
	id      int
	size    int
	// children are a record's fields, an array's items, a map's key and value, or a union's branches.
	children []*avroNode
}

// parseAvro reads a schema that encoding/json has decoded. named collects the types that later
// ones may refer to; a type is entered once it is complete, so none can hold itself.
func parseAvro(stored any, named map[string]*avroNode) (*avroNode, error) {
	var err error
	node := &avroNode{}
	add := func(typ, id any) {
		child, childErr := parseAvro(typ, named)
		if childErr != nil {
			err = childErr
			return
		}
		number, _ := id.(float64)
		withID := *child
		withID.id = int(number)
		node.children = append(node.children, &withID)
	}
	switch t := stored.(type) {
	case string:
		if known := named[t[strings.LastIndexByte(t, '.')+1:]]; known != nil {
			return known, nil
		}
		if !strings.Contains(" null boolean int long float double bytes string ", " "+t+" ") {
			return nil, fmt.Errorf("the Avro type %q is not defined", t)
		}
		node.kind = t
	case []any:
		node.kind = "union"
		for _, branch := range t {
			add(branch, nil)
		}
	case map[string]any:
		node.kind, _ = t["type"].(string)
		node.logical, _ = t["logicalType"].(string)
		size, _ := t["size"].(float64)
		node.size = int(size)
		switch node.kind {
		case "record":
			fields, _ := t["fields"].([]any)
			for _, each := range fields {
				field, _ := each.(map[string]any)
				add(field["type"], field["field-id"])
			}
		case "array":
			add(t["items"], t["element-id"])
		case "map":
			add("string", t["key-id"])
			add(t["values"], t["value-id"])
		}
		if name, ok := t["name"].(string); ok {
			named[name[strings.LastIndexByte(name, '.')+1:]] = node
		}
	default:
		return nil, fmt.Errorf("%v is not an Avro type", stored)
	}
	return node, err
}
