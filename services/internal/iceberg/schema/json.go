package schema

import (
	"encoding/json"
	"fmt"
)

// Stored is a schema as a table's metadata holds it.
type Stored struct {
	ID            int
	Root          *Field
	IdentifierIDs []int
}

type jsonField struct {
	ID       int    `json:"id"`
	Name     string `json:"name"`
	Required bool   `json:"required"`
	Type     any    `json:"type"`
	Doc      string `json:"doc,omitempty"`
}

// MarshalJSON writes Iceberg's form.
func (s Stored) MarshalJSON() ([]byte, error) {
	stored := typeJSON(s.Root).(map[string]any)
	stored["schema-id"] = s.ID
	if len(s.IdentifierIDs) > 0 {
		stored["identifier-field-ids"] = s.IdentifierIDs
	}
	return json.Marshal(stored)
}

func typeJSON(f *Field) any {
	switch f.Kind {
	case Struct:
		fields := make([]jsonField, len(f.Children))
		for i, child := range f.Children {
			fields[i] = jsonField{child.ID, child.Name, child.Required, typeJSON(child), child.Doc}
		}
		return map[string]any{"type": "struct", "fields": fields}
	case List:
		element := f.Children[0]
		return map[string]any{"type": "list", "element-id": element.ID, "element": typeJSON(element), "element-required": element.Required}
	case Map:
		key, value := f.Children[0], f.Children[1]
		return map[string]any{
			"type": "map", "key-id": key.ID, "key": typeJSON(key),
			"value-id": value.ID, "value": typeJSON(value), "value-required": value.Required,
		}
	case Decimal:
		return fmt.Sprintf("decimal(%d, %d)", f.Precision, f.Scale)
	}
	return f.String()
}

// UnmarshalJSON reads Iceberg's form.
func (s *Stored) UnmarshalJSON(data []byte) error {
	var stored map[string]any
	if err := json.Unmarshal(data, &stored); err != nil {
		return err
	}
	s.ID, s.Root, s.IdentifierIDs = number(stored["schema-id"]), &Field{}, nil
	identifiers, _ := stored["identifier-field-ids"].([]any)
	for _, id := range identifiers {
		s.IdentifierIDs = append(s.IdentifierIDs, number(id))
	}
	return s.Root.readType(stored)
}

func number(value any) int {
	n, _ := value.(float64)
	return int(n)
}

func (f *Field) readType(stored any) (err error) {
	if name, ok := stored.(string); ok {
		f.Type, err = ParsePrimitive(name)
		return err
	}
	add := func(id any, name any, required any, typ any) *Field {
		child := &Field{ID: number(id), Required: required == true}
		child.Name, _ = name.(string)
		if err == nil {
			err = child.readType(typ)
		}
		f.Children = append(f.Children, child)
		return child
	}
	switch t, _ := stored.(map[string]any); t["type"] {
	case "struct":
		f.Kind = Struct
		fields, _ := t["fields"].([]any)
		for _, each := range fields {
			field, _ := each.(map[string]any)
			add(field["id"], field["name"], field["required"], field["type"]).Doc, _ = field["doc"].(string)
		}
	case "list":
		f.Kind = List
		add(t["element-id"], "element", t["element-required"], t["element"])
	case "map":
		f.Kind = Map
		add(t["key-id"], "key", true, t["key"])
		add(t["value-id"], "value", t["value-required"], t["value"])
	default:
		return fmt.Errorf("%v is not a type", stored)
	}
	return err
}
