package datafile

import (
	"fmt"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// avroType is the field's Avro schema, by appendix A of the Iceberg specification.
func avroType(f *schema.Field) any {
	fixed := func(extra map[string]any) any {
		extra["type"] = "fixed"
		extra["name"] = fmt.Sprintf("f%d", f.ID)
		extra["size"] = f.Width()
		return extra
	}
	switch f.Kind {
	case schema.Struct:
		return avroRecord(fmt.Sprintf("r%d", f.ID), f.Children)
	case schema.List:
		return map[string]any{"type": "array", "items": avroOptional(f.Children[0]), "element-id": f.Children[0].ID}
	case schema.Map:
		key := f.Children[0]
		value := f.Children[1]
		if key.Kind == schema.String {
			return map[string]any{"type": "map", "values": avroOptional(value), "key-id": key.ID, "value-id": value.ID}
		}
		entry := avroRecord(fmt.Sprintf("k%d_v%d", key.ID, value.ID), f.Children)
		return map[string]any{"type": "array", "logicalType": "map", "items": entry}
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
			field["name"] = safe
			field["iceberg-field-name"] = child.Name
		}
		fields[i] = field
	}
	return map[string]any{"type": "record", "name": name, "fields": fields}
}

// AvroName writes a name with only what Avro allows, the way Iceberg's own writers do.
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
