package partition

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Bind returns the spec for the terms: one of the known specs, or the next one. A term whose column
// has not appeared yet is left out, since it is null in every row.
func Bind(terms []Term, root *schema.Field, known []Spec) (Spec, error) {
	spec, nextField := Spec{Fields: []Field{}}, FirstFieldID
	var used []Field
	var decimal schema.Type
	for _, each := range known {
		spec.ID, used = max(spec.ID, each.ID+1), append(used, each.Fields...)
	}
	for _, field := range used {
		nextField = max(nextField, field.ID+1)
	}
	for _, term := range terms {
		path := root.Find(term.Column)
		if path == nil {
			continue
		}
		if err := check(term, path); err != nil {
			return Spec{}, err
		}
		// iceberg-go gives every decimal in a manifest the same Avro name.
		if t := (Field{Transform: term.Transform}).ResultType(path.Last().Type); t.Kind == schema.Decimal {
			if decimal = cmp.Or(decimal, t); decimal != t {
				return Spec{}, fault.Permanentf("change lakemill.partition-by", "cannot partition by both %s and %s values", decimal, t)
			}
		}
		at := slices.IndexFunc(used, func(f Field) bool { return f.SourceID == path.Last().ID && f.Transform == term.Transform })
		if at < 0 {
			at, used = len(used), append(used, Field{path.Last().ID, nextField, fieldName(term, path, root, used), term.Transform})
			nextField++
		}
		spec.Fields = append(spec.Fields, used[at])
	}
	if at := slices.IndexFunc(known, func(s Spec) bool { return slices.Equal(s.Fields, spec.Fields) }); at >= 0 {
		return known[at], nil
	}
	return spec, nil
}

func check(term Term, path schema.Path) error {
	source, hint := path.Last(), "change lakemill.partition-by"
	fits := source.Kind.IsPrimitive() && !path.Repeated()
	switch name, _, _ := strings.Cut(term.Transform, "["); {
	case isTime(name):
		fits = fits && (source.Kind == schema.Timestamp || source.Kind == schema.TimestampTz || source.Kind == schema.Date && name != "hour")
		if source.Kind == schema.Long || source.Kind == schema.Double {
			hint += ", or, before the column's first commit, say what its numbers mean, as in lakemill.column." + term.Column + "=epoch-ms"
		}
	case name == "bucket":
		fits = fits && !slices.Contains([]schema.Kind{schema.Boolean, schema.Float, schema.Double}, source.Kind)
	case name == "truncate":
		fits = fits && slices.Contains([]schema.Kind{schema.Int, schema.Long, schema.Decimal, schema.String, schema.Binary}, source.Kind)
	}
	if path.Repeated() {
		return fault.Permanentf(hint, "cannot partition by %s: the column is inside a list or a map", term)
	}
	if !fits {
		return fault.Permanentf(hint, "cannot partition by %s: the column is %s", term, source.TypeName())
	}
	return nil
}

// fieldName follows Iceberg's custom. The name must suit Avro, for the manifests, and may be a
// column's name only if the field is that column itself.
func fieldName(term Term, path schema.Path, root *schema.Field, used []Field) string {
	name := datafile.AvroName(strings.ReplaceAll(path.Name(), ".", "_"))
	if term.Transform != "identity" {
		name += "_" + strings.NewReplacer("truncate", "trunc", "void", "null", "[", "_", "]", "").Replace(term.Transform)
	}
	for {
		column := root.Find(name)
		if (column == nil || column.Last() == path.Last() && term.Transform == "identity") &&
			!slices.ContainsFunc(used, func(f Field) bool { return f.Name == name }) {
			return name
		}
		name += "_"
	}
}

// Check refuses a spec from elsewhere that rows of root cannot be split by.
func (s Spec) Check(root *schema.Field) error {
	var terms []Term
	for _, field := range s.Fields {
		path := root.FindID(field.SourceID)
		if path == nil {
			return fmt.Errorf("the partition field %s needs its column, also once the table is no longer partitioned by it", field.Name)
		}
		if !knownTransform.MatchString(field.Transform) {
			return fmt.Errorf("%q is not a transform", field.Transform)
		}
		terms = append(terms, Term{field.Transform, path.Name()})
	}
	_, err := Bind(terms, root, nil)
	return err
}

var knownTransform = regexp.MustCompile(`^(identity|void|year|month|day|hour|(bucket|truncate)\[[1-9]\d{0,8}\])$`)
