// Package partition turns what a user asks for into Iceberg partition specs, and finds each row's
// partition. Partition values live in manifests only, and never in a path.
package partition

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
)

// Term is one part of a partitioning, such as day(ts).
type Term struct {
	// Transform is spelled as in table metadata: "identity", "day", "bucket[16]".
	Transform string
	Column    string
}

// String spells the term as Parse reads it.
func (t Term) String() string {
	if name, width, ok := strings.Cut(strings.TrimSuffix(t.Transform, "]"), "["); ok {
		return fmt.Sprintf("%s(%s, %s)", name, width, t.Column)
	}
	if t.Transform == "identity" {
		return t.Column
	}
	return t.Transform + "(" + t.Column + ")"
}

var termPattern = regexp.MustCompile(`^\s*(?:(\w+)\s*\(([^()]*)\)|([^(),]*[^(),\s]))\s*(?:,|$)`)

// Parse reads a list such as "day(ts), bucket(16, user_id), country".
func Parse(text string) ([]Term, error) {
	var terms []Term
	for text = strings.TrimSpace(text); text != ""; {
		match := termPattern.FindStringSubmatch(text)
		if match == nil {
			return nil, fmt.Errorf("cannot read %q", text)
		}
		term, ok := Term{"identity", match[3]}, true
		if match[1] != "" {
			term, ok = parseCall(strings.ToLower(match[1]), strings.Split(match[2], ","))
		}
		if !ok {
			return nil, fmt.Errorf("%q is not a transform", strings.Trim(match[0], " ,"))
		}
		for _, earlier := range terms {
			if strings.EqualFold(earlier.Column, term.Column) && (earlier.Transform == term.Transform || isTime(earlier.Transform) && isTime(term.Transform)) {
				return nil, fmt.Errorf("%s repeats %s", term, earlier)
			}
		}
		terms, text = append(terms, term), text[len(match[0]):]
	}
	return terms, nil
}

func isTime(transform string) bool {
	return slices.Contains([]string{"year", "month", "day", "hour"}, transform)
}

// parseCall also takes Spark's plurals, and the width on either side, since engines differ on that.
func parseCall(name string, args []string) (Term, bool) {
	for i := range args {
		args[i] = strings.TrimSpace(args[i])
	}
	if name = strings.TrimSuffix(name, "s"); isTime(name) || name == "identity" || name == "void" {
		return Term{name, args[0]}, len(args) == 1 && args[0] != ""
	}
	if name != "bucket" && name != "truncate" || len(args) != 2 {
		return Term{}, false
	}
	if _, err := strconv.Atoi(args[0]); err != nil {
		slices.Reverse(args)
	}
	width, err := strconv.ParseInt(args[0], 10, 32)
	return Term{fmt.Sprintf("%s[%d]", name, width), args[1]}, err == nil && width > 0 && args[1] != ""
}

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

// Terms spells the spec as a user would.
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
		fields[i] = iceberg.PartitionField{SourceIDs: []int{field.SourceID}, FieldID: field.ID, Name: datafile.AvroName(field.Name), Transform: transform}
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

// KeyOf is Key for values that are given as those of a row, or nil.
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

// Text spells a partition's values for people, by field name. Times go by Iceberg's custom, as in
// 2026-03 for a month.
func (s Spec) Text(values Values, root *schema.Field) map[string]*string {
	texts := map[string]*string{}
	for _, field := range s.Fields {
		value, source := values[field.ID], root.FindID(field.SourceID)
		if texts[field.Name] = nil; value == nil || source == nil {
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
