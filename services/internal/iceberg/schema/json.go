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

// typeJSON gives a field's type in Iceberg's form: a string for a primitive, and otherwise an object.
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
		key := f.Children[0]
		value := f.Children[1]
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
	*s = Stored{ID: number(stored["schema-id"]), Root: &Field{}}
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

// readType undoes typeJSON. A member that is missing, or of another JSON type, reads as its zero value.
func (f *Field) readType(stored any) (err error) {
	if name, ok := stored.(string); ok {
		f.Type, err = ParsePrimitive(name)
		return err
	}

	members, _ := stored.(map[string]any)
	switch members["type"] {
	case "struct":
		f.Kind = Struct
		fields, _ := members["fields"].([]any)
		return f.readFields(fields)
	case "list":
		f.Kind = List
		element := &Field{ID: number(members["element-id"]), Name: "element", Required: members["element-required"] == true}
		f.Children = []*Field{element}
		return element.readType(members["element"])
	case "map":
		f.Kind = Map
		key := &Field{ID: number(members["key-id"]), Name: "key", Required: true}
		value := &Field{ID: number(members["value-id"]), Name: "value", Required: members["value-required"] == true}
		f.Children = []*Field{key, value}
		if err := key.readType(members["key"]); err != nil {
			return err
		}
		return value.readType(members["value"])
	}
	return fmt.Errorf("%v is not a type", stored)
}

func (f *Field) readFields(fields []any) error {
	for _, field := range fields {
		members, _ := field.(map[string]any)
		child := &Field{ID: number(members["id"]), Required: members["required"] == true}
		child.Name, _ = members["name"].(string)
		child.Doc, _ = members["doc"].(string)
		if err := child.readType(members["type"]); err != nil {
			return err
		}
		f.Children = append(f.Children, child)
	}
	return nil
}
