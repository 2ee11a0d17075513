package schema

import (
	"encoding/json"
	"reflect"
	"slices"
)

// MappingProperty is the table property that holds a Mapping, as JSON.
const MappingProperty = "schema.name-mapping.default"

// Mapping is Iceberg's name mapping for the fields of one struct, list or map. It gives ids to the fields of a file
// that was written with none. Its methods return a changed copy.
type Mapping []MappedField

// MappedField is the names that one field may have in such a file.
type MappedField struct {
	// ID is nil for a field that is no column of the table.
	ID     *int     `json:"field-id,omitempty"`
	Names  []string `json:"names"`
	Fields Mapping  `json:"fields,omitempty"`
}

// ParseMapping reads the value of MappingProperty.
func ParseMapping(text string) (Mapping, error) {
	var m Mapping
	err := json.Unmarshal([]byte(text), &m)
	return m, err
}

// UpdateMapping makes the name mapping in a table's properties follow a change of its columns, as engines do after theirs.
// A column that keeps its name and gets a new id has changed its type. A mapping that is missing or not valid stays so.
func UpdateMapping(properties map[string]string, before, after *Field) {
	stored, exists := properties[MappingProperty]
	if !exists {
		return
	}
	mapping, err := ParseMapping(stored)
	if err != nil {
		return
	}
	updated := mapping.renumberedBetween(before, after).With(after)
	if reflect.DeepEqual(updated, mapping) {
		return
	}
	text, _ := json.Marshal(updated) // names and numbers can always be encoded
	properties[MappingProperty] = string(text)
}

// renumberedBetween moves the names of each field that has another id in one version of a struct than in the next.
func (m Mapping) renumberedBetween(before, after *Field) Mapping {
	for i := range min(len(before.Children), len(after.Children)) {
		was := before.Children[i]
		is := after.Children[i]
		if was.ID == is.ID {
			m = m.renumberedBetween(was, is)
		} else if was.Name == is.Name {
			m = m.Renumbered(was.ID, is.ID)
		}
	}
	return m
}

// With adds the fields of parent that the mapping lacks, and the names that fields have got since. It gives no name
// to a second field, since the values that files hold under that name would move from one column to another.
func (m Mapping) With(parent *Field) Mapping {
	extended := slices.Clone(m)
	taken := map[string]bool{}
	places := map[int]int{}
	for place, mapped := range m {
		for _, name := range mapped.Names {
			taken[name] = true
		}
		if mapped.ID != nil {
			places[*mapped.ID] = place
		}
	}

	for _, field := range parent.Children {
		place, known := places[field.ID]
		if !known && taken[field.Name] {
			continue
		}
		if !known {
			place = len(extended)
			extended = append(extended, MappedField{ID: new(field.ID)})
		}
		mapped := &extended[place]
		if !taken[field.Name] {
			mapped.Names = append(slices.Clip(mapped.Names), field.Name)
		}
		mapped.Fields = mapped.Fields.With(field)
	}
	return extended
}

// Renumbered gives the names of one id to another, for a column whose type has changed. It forgets the fields inside
// that column, which have new ids too: With adds them again.
func (m Mapping) Renumbered(from, to int) Mapping {
	renumbered := slices.Clone(m)
	for i, mapped := range m {
		if mapped.ID != nil && *mapped.ID == from {
			renumbered[i] = MappedField{ID: &to, Names: mapped.Names}
		} else {
			renumbered[i].Fields = mapped.Fields.Renumbered(from, to)
		}
	}
	return renumbered
}

// Inside returns the mapping of the fields inside the one with this name. A list has "element", and a map "key" and "value".
func (m Mapping) Inside(name string) Mapping {
	for _, mapped := range m {
		if slices.Contains(mapped.Names, name) {
			return mapped.Fields
		}
	}
	return nil
}
