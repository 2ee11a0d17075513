package format

import (
	"cmp"
	"encoding/json"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/alias"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
)

// Types are the types that a message declares for new columns. Unlike a pin in the settings, a declared type leaves
// a column that exists alone, except that an int column becomes a long for a value that needs it.
type Types struct {
	// Pins are by dotted name. A list's element adds nothing to the name.
	Pins map[string]schema.Pin
	// Header is the same as a value of the header Lakemill-Types.
	Header string
	// Aliases is nil unless the schema knows some field under another name.
	Aliases *alias.Record

	byName map[string]string
}

// NewTypes takes the types by dotted name, as schema.ParsePin reads them.
func NewTypes(byName map[string]string) (*Types, error) {
	header, err := json.Marshal(byName)
	if err != nil {
		return nil, err
	}
	return parsePins(byName, string(header))
}

// ParseTypes reads a value of the header Lakemill-Types.
func ParseTypes(header string) (*Types, error) {
	if header == "" {
		return &Types{}, nil
	}
	var byName map[string]string
	if err := json.Unmarshal([]byte(header), &byName); err != nil {
		return nil, err
	}
	return parsePins(byName, header)
}

func parsePins(byName map[string]string, header string) (*Types, error) {
	pins := make(map[string]schema.Pin, len(byName))
	for name, text := range byName {
		pin, err := schema.ParsePin(text)
		if err != nil {
			return nil, err
		}
		pins[name] = pin
	}
	return &Types{Pins: pins, Header: header, byName: byName}, nil
}

// Declarer is a Reader all of whose bodies have one schema.
type Declarer interface {
	// Declared returns the types that the schema gives its fields, under their own names.
	Declared() *Types
}

// MayHave reports whether an event of these types can have a field at a dotted path, under any letter case or alias.
func (t *Types) MayHave(path string) bool {
	for _, spelling := range t.Aliases.Paths(path) {
		for name, pin := range t.Pins {
			holdsAnyKey := pin.JSON || pin.Map
			if rowbuild.LeadsTo(spelling, name) || holdsAnyKey && rowbuild.LeadsTo(name, spelling) {
				return true
			}
		}
	}
	// An event that is a map, or one of several records, declares nothing.
	return len(t.Pins) == 0
}

// Below returns the types of the object at a dotted path, or of the elements of the list there.
func (t *Types) Below(path string) *Types {
	prefix := path + "."
	byName := map[string]string{}
	for name, column := range t.byName {
		if len(name) > len(prefix) && strings.EqualFold(name[:len(prefix)], prefix) {
			byName[name[len(prefix):]] = column
		}
	}
	return t.derive(byName, t.Aliases.Below(path))
}

// OfChangedRow takes the types of Debezium's change event, and returns those of its row, with those of its source for a
// table that is ordered by one. Numbers get the widest type, so that the database can widen a column.
func (t *Types) OfChangedRow() *Types {
	widest := map[string]string{
		"int": "long", "float": "double",
		"map<string,int>": "map<string,long>", "map<string,float>": "map<string,double>",
	}
	byName := map[string]string{}
	if t.isFlattened() {
		for name, column := range t.byName {
			byName[name] = cmp.Or(widest[column], column)
		}
		return t.derive(byName, t.Aliases)
	}
	// Where they disagree, the later one holds.
	for _, part := range []struct{ prefix, becomes string }{{"source.", "source."}, {"before.", ""}, {"after.", ""}} {
		for name, column := range t.byName {
			if inner, ok := strings.CutPrefix(name, part.prefix); ok {
				byName[part.becomes+inner] = cmp.Or(widest[column], column)
			}
		}
	}
	return t.derive(byName, t.Aliases.Below("after"))
}

// isFlattened reports whether the types are those of a row that Debezium has taken out of its change event.
func (t *Types) isFlattened() bool { return t.byName["__op"] != "" || t.byName["__deleted"] != "" }

// derive makes the types of a part of the event.
func (t *Types) derive(byName map[string]string, aliases *alias.Record) *Types {
	if column, ok := t.byName[rowbuild.UnknownKey]; ok {
		byName[rowbuild.UnknownKey] = column
	}
	derived, _ := NewTypes(byName) // each type has been parsed before
	derived.Aliases = aliases
	return derived
}
