package datafile

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// ErrUnmapped means that a file has fields with no ids, and that the name mapping does not tell which columns they are.
// The file itself may be sound.
var ErrUnmapped = errors.New("its fields have no ids")

// storedField is a field of a struct in a file. Its id is 0 if it has none.
type storedField struct {
	name string
	id   int
}

// source is the field of a struct in a file that holds a column.
type source struct {
	// place is the field's position in that struct.
	place int
	names naming
}

// naming is what a name mapping says of one field in a file, and of those inside it.
type naming struct {
	// given is set if there is a mapping at all.
	given  bool
	inside schema.Mapping
	// byName is set if the field, or one around it, was found by its name. No id then vouches for its type.
	byName bool
	isRoot bool
}

func rootNaming(mapping schema.Mapping) naming {
	return naming{given: mapping != nil, inside: mapping, isRoot: true}
}

// entry returns the naming of a list's element, or of a map's key or value.
func (n naming) entry(f *schema.Field) naming {
	return naming{given: n.given, inside: n.inside.Inside(f.Name), byName: n.byName}
}

// identify finds the fields of a struct in a file by the ids of their columns. A field with no id of its own gets that
// of its name in the mapping, or else that of its name in another letter case, as it does in Trino.
func (n naming) identify(fields []storedField) (map[int]source, error) {
	byID := make(map[int]source, len(fields))
	var unknown []int
	for place, field := range fields {
		if field.id == 0 {
			unknown = append(unknown, place)
			continue
		}
		byID[field.id] = source{place, naming{given: n.given, inside: n.inside.Inside(field.name), byName: n.byName}}
	}
	if len(unknown) == 0 {
		return byID, nil
	}
	if !n.given {
		return nil, ErrUnmapped
	}

	var unnamed []int
	for _, place := range unknown {
		mapped := n.find(func(name string) bool { return name == fields[place].name })
		if mapped == nil {
			unnamed = append(unnamed, place)
			continue
		}
		if mapped.ID == nil {
			continue
		}
		if other, taken := byID[*mapped.ID]; taken {
			return nil, fmt.Errorf("%w, and the name mapping makes one column of %q and %q",
				ErrUnmapped, fields[other.place].name, fields[place].name)
		}
		byID[*mapped.ID] = mappedSource(place, mapped)
	}
	for _, place := range unnamed {
		mapped := n.find(func(name string) bool { return strings.EqualFold(name, fields[place].name) })
		if mapped == nil || mapped.ID == nil {
			continue
		}
		if _, taken := byID[*mapped.ID]; !taken {
			byID[*mapped.ID] = mappedSource(place, mapped)
		}
	}
	if n.isRoot && len(byID) == 0 {
		return nil, fmt.Errorf("%w, and the name mapping has none of their names, such as %q", ErrUnmapped, fields[0].name)
	}
	return byID, nil
}

// find returns the first mapped field with a name that matches, or nil.
func (n naming) find(matches func(name string) bool) *schema.MappedField {
	for i := range n.inside {
		if slices.ContainsFunc(n.inside[i].Names, matches) {
			return &n.inside[i]
		}
	}
	return nil
}

func mappedSource(place int, mapped *schema.MappedField) source {
	return source{place, naming{given: true, inside: mapped.Fields, byName: true}}
}
