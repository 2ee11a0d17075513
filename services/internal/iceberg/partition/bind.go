package partition

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
)

// Bind returns the spec for the terms: one of the known specs, or the next one. A term whose column
// has not appeared yet is left out, since it is null in every row.
func Bind(terms []Term, root *schema.Field, known []Spec) (Spec, error) {
	spec := Spec{Fields: []Field{}}
	var used []Field
	for _, each := range known {
		spec.ID = max(spec.ID, each.ID+1)
		used = append(used, each.Fields...)
	}

	var decimalColumn string
	for i, term := range terms {
		path := root.Find(term.Column)
		if path == nil {
			continue
		}
		if err := check(term, path, terms); err != nil {
			return Spec{}, err
		}
		source := path.Last()

		// iceberg-go cannot encode a manifest with a second decimal, since it gives each the Avro name "fixed".
		if (Field{Transform: term.Transform}).ResultType(source.Type).Kind == schema.Decimal {
			if decimalColumn != "" {
				both := fmt.Errorf("cannot partition by both %s and %s, since only one partition value can be a decimal", decimalColumn, term.Column)
				inBuckets := slices.Clone(terms)
				inBuckets[i].Transform = "bucket[16]"
				return Spec{}, advice.Setting(both, "put the second in buckets", Assignment(inBuckets))
			}
			decimalColumn = term.Column
		}

		// A field that an earlier spec had keeps its id and its name.
		at := slices.IndexFunc(used, func(f Field) bool { return f.SourceID == source.ID && f.Transform == term.Transform })
		if at < 0 {
			field := Field{SourceID: source.ID, ID: nextFieldID(used), Name: fieldName(term, path, root, used), Transform: term.Transform}
			at = len(used)
			used = append(used, field)
		}
		spec.Fields = append(spec.Fields, used[at])
	}

	if at := slices.IndexFunc(known, func(s Spec) bool { return slices.Equal(s.Fields, spec.Fields) }); at >= 0 {
		return known[at], nil
	}
	return spec, nil
}

func nextFieldID(used []Field) int {
	next := FirstFieldID
	for _, field := range used {
		next = max(next, field.ID+1)
	}
	return next
}

// check refuses one of the terms if its transform cannot take the column at a path.
func check(term Term, path schema.Path, terms []Term) error {
	source := path.Last()
	var refusal error
	switch {
	case path.Repeated():
		refusal = fmt.Errorf("cannot partition by %s: the column is inside a list or a map", term)
	case !takes(term.Transform, source.Kind):
		refusal = fmt.Errorf("cannot partition by %s: the column is %s", term, source.TypeName())
	default:
		return nil
	}
	if !path.Repeated() && isTime(term.Transform) && (source.Kind == schema.Long || source.Kind == schema.Double) {
		const lead = "change lakemill.partition-by; or, before the column's first commit, say what its numbers count. " +
			"Only you know whether that is epoch-s, epoch-ms, epoch-us or epoch-ns; for milliseconds, pin it"
		return advice.Setting(refusal, lead, "lakemill.column."+term.Column+"=epoch-ms")
	}
	others := slices.DeleteFunc(slices.Clone(terms), func(other Term) bool { return other == term })
	assignments := []string{Assignment(others)}
	if len(others) == 0 {
		// With no terms of lakemill's own, Hudi's would hold.
		assignments = append(assignments, "hoodie.datasource.write.partitionpath.field=")
	}
	return advice.Setting(refusal, "choose another column or transform, or leave this one out", assignments...)
}

// Assignment is the setting that partitions a table by the terms, as KEY=VALUE.
func Assignment(terms []Term) string {
	texts := make([]string, len(terms))
	for i, term := range terms {
		texts[i] = term.String()
	}
	return "lakemill.partition-by=" + strings.Join(texts, ", ")
}

// takes reports whether Iceberg defines a transform for a kind of column.
func takes(transform string, kind schema.Kind) bool {
	name, _, _ := strings.Cut(transform, "[")
	switch {
	case !kind.IsPrimitive():
		return false
	case isTime(name):
		return kind == schema.Timestamp || kind == schema.TimestampTz || (kind == schema.Date && name != "hour")
	case name == "bucket":
		return !slices.Contains([]schema.Kind{schema.Boolean, schema.Float, schema.Double}, kind)
	case name == "truncate":
		return slices.Contains([]schema.Kind{schema.Int, schema.Long, schema.Decimal, schema.String, schema.Binary}, kind)
	}
	return true
}

// fieldName names a new partition field by Iceberg's custom. The name must suit Avro, for the manifests, and may be a
// column's name only if the field is that column itself.
func fieldName(term Term, path schema.Path, root *schema.Field, used []Field) string {
	name := datafile.AvroName(strings.ReplaceAll(path.Name(), ".", "_"))
	if term.Transform != "identity" {
		name += "_" + strings.NewReplacer("truncate", "trunc", "void", "null", "[", "_", "]", "").Replace(term.Transform)
	}
	for {
		column := root.Find(name)
		takenByColumn := column != nil && (column.Last() != path.Last() || term.Transform != "identity")
		takenByField := slices.ContainsFunc(used, func(f Field) bool { return f.Name == name })
		if !takenByColumn && !takenByField {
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
