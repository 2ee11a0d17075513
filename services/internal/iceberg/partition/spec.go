// Package partition turns what a user asks for into Iceberg partition specs, and finds each row's
// partition. Partition values live in manifests only, and never in a path.
package partition

import (
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// Spec is a partition spec as table metadata holds it.
type Spec struct {
	ID     int     `json:"spec-id"`
	Fields []Field `json:"fields"`
}

// Field is one field of a Spec.
type Field struct {
	SourceID  int    `json:"source-id"`
	ID        int    `json:"field-id"`
	Name      string `json:"name"`
	Transform string `json:"transform"`
}

// FirstFieldID is where Iceberg starts the ids of partition fields.
const FirstFieldID = 1000

// Terms formats the spec's fields as a user would write them.
func (s Spec) Terms(root *schema.Field) []string {
	terms := []string{}
	for _, field := range s.Fields {
		if path := root.FindID(field.SourceID); path != nil {
			terms = append(terms, Term{field.Transform, path.Name()}.String())
		}
	}
	return terms
}

// Iceberg gives the spec in iceberg-go's form, which puts the names into Avro as they are.
func (s Spec) Iceberg() (iceberg.PartitionSpec, error) {
	fields := make([]iceberg.PartitionField, len(s.Fields))
	for i, field := range s.Fields {
		transform, err := iceberg.ParseTransform(field.Transform)
		if err != nil {
			return iceberg.PartitionSpec{}, err
		}
		fields[i] = iceberg.PartitionField{
			SourceIDs: []int{field.SourceID},
			FieldID:   field.ID,
			Name:      datafile.AvroName(field.Name),
			Transform: transform,
		}
	}
	return iceberg.NewPartitionSpecID(s.ID, fields...), nil
}

// Key is equal for equal partitions of the spec, whichever Go types hold their values.
func (s Spec) Key(values Values) string {
	return s.KeyOf(func(field Field) []byte {
		if value := values[field.ID]; value != nil {
			return AppendValue(nil, value)
		}
		return nil
	})
}

// KeyOf is Key for values in the row encoding. value returns nil for a null.
func (s Spec) KeyOf(value func(Field) []byte) string {
	key := append([]byte(strconv.Itoa(s.ID)), '/')
	for _, field := range s.Fields {
		key = row.AppendBytes(key, value(field))
	}
	return string(key)
}

// ResultType is the type of the field's values.
func (f Field) ResultType(source schema.Type) schema.Type {
	switch {
	case f.Transform == "day":
		return schema.Type{Kind: schema.Date}
	case isTime(f.Transform), strings.HasPrefix(f.Transform, "bucket"):
		return schema.Type{Kind: schema.Int}
	}
	return source
}

// Text formats a partition's values for people, by field name. Times go by Iceberg's custom, as in
// 2026-03 for a month.
func (s Spec) Text(values Values, root *schema.Field) map[string]*string {
	texts := map[string]*string{}
	for _, field := range s.Fields {
		value := values[field.ID]
		source := root.FindID(field.SourceID)
		if value == nil || source == nil {
			texts[field.Name] = nil
			continue
		}
		encoded := AppendValue(nil, value)
		text, _ := row.AppendText(nil, field.ResultType(source.Last().Type), encoded, 0)
		if transform, err := iceberg.ParseTransform(field.Transform); err == nil && isTime(field.Transform) {
			n, _ := row.Word(encoded, 0)
			text = []byte(transform.ToHumanStrType(iceberg.PrimitiveTypes.Int32, int32(n)))
		}
		texts[field.Name] = new(string(text))
	}
	return texts
}
