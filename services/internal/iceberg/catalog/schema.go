package catalog

import (
	"encoding/json"
	"slices"
	"sync"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Schema is a stored schema with its other forms, each made once.
type Schema struct {
	schema.Stored
	json    func() ([]byte, error)
	iceberg func() (*iceberg.Schema, error)
}

// NewSchema wraps a stored schema.
func NewSchema(stored schema.Stored) *Schema {
	s := &Schema{Stored: stored}
	s.prepare(sync.OnceValues(stored.MarshalJSON))
	return s
}

func (s *Schema) prepare(encode func() ([]byte, error)) {
	s.json = encode
	s.iceberg = sync.OnceValues(func() (*iceberg.Schema, error) {
		data, err := encode()
		if err != nil {
			return nil, err
		}
		converted := new(iceberg.Schema)
		return converted, json.Unmarshal(data, converted)
	})
}

// Iceberg gives the schema in iceberg-go's form.
func (s *Schema) Iceberg() (*iceberg.Schema, error) { return s.iceberg() }

// MarshalJSON gives back what was read, with any attributes that lakemill does not know.
func (s *Schema) MarshalJSON() ([]byte, error) { return s.json() }

// UnmarshalJSON reads Iceberg's form.
func (s *Schema) UnmarshalJSON(data []byte) error {
	kept := slices.Clone(data)
	s.prepare(func() ([]byte, error) { return kept, nil })
	return s.Stored.UnmarshalJSON(data)
}
