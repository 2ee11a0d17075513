package format

import (
	"encoding/json"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Types are the types that a message declares for new columns. Unlike a pin in the settings, a declared type leaves
// a column that exists alone.
type Types struct {
	// Pins are by dotted name. A list's element adds nothing to the name.
	Pins map[string]schema.Pin
	// Header is the same as a value of the header Lakemill-Types.
	Header string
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
	return &Types{Pins: pins, Header: header}, nil
}
