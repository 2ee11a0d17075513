package predicate

import (
	"errors"
	"fmt"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// This file refuses the slips that would make a condition match nothing, and say nothing.

// throughStructs follows names for as long as each is that of a struct's field, and returns the names that are left.
func throughStructs(root *schema.Field, names []string) (path schema.Path, rest []string) {
	for parent := root; len(names) > 0 && parent.Kind == schema.Struct; names = names[1:] {
		at := slices.IndexFunc(parent.Children, func(f *schema.Field) bool { return f.Name == names[0] })
		if at < 0 {
			break
		}
		parent = parent.Children[at]
		path = append(path, parent)
	}
	return path, names
}

// checkUse is told whether package expression evaluates the use, which knows no column's type.
func checkUse(use expression.Use, root *schema.Field, byExpression bool) error {
	field, err := follow(root, use.Field)
	if err != nil {
		return err
	}
	for _, constant := range use.ComparedWith {
		if err := checkConstant(constant, field, spell(use.Field)); err != nil {
			return err
		}
		if text, isText := constant.(string); isText && byExpression && field != nil {
			if err := checkUnconverted(text, field, spell(use.Field)); err != nil {
				return err
			}
		}
	}
	for _, constant := range use.Sought {
		if err := checkSought(constant, field, use.Field, root); err != nil {
			return err
		}
	}
	return nil
}

// checkUnconverted refuses a text that would equal the field's value only after a conversion to its type.
func checkUnconverted(text string, field *schema.Field, name string) error {
	if field.Kind == schema.Decimal {
		return fmt.Errorf("%s is read as a double in this part of a condition, so compare it with a number", name)
	}
	if id, err := uuid.Parse(text); err == nil && field.Kind == schema.UUID && id.String() != text {
		return fmt.Errorf("%s is read as text in this part of a condition, so write %q", name, id)
	}
	return nil
}

// checkSought checks a constant that "in" looks for in a field. names lead to the field, which is nil if it is unknown.
func checkSought(constant expression.Constant, field *schema.Field, names []string, root *schema.Field) error {
	key, isText := constant.(string)
	switch {
	case field == nil:
		return nil
	case field.Kind == schema.List:
		element := append(slices.Clone(names), expression.Inside)
		return checkUse(expression.Use{Field: element, ComparedWith: []expression.Constant{constant}}, root, true)
	case field.Kind.IsPrimitive():
		return fmt.Errorf("%s is of type %s, and in needs a list or a map", spell(names), field.TypeName())
	case !isText:
		return fmt.Errorf("a key of %s is text in quotes", spell(names))
	}
	_, err := follow(root, append(slices.Clone(names), key))
	return err
}

// columnsOf returns the columns that a use reads.
func columnsOf(use expression.Use, root *schema.Field) (columns []schema.Path) {
	if path, _ := throughStructs(root, use.Field); len(path) > 0 {
		return []schema.Path{path}
	}
	for _, column := range root.Children {
		columns = append(columns, schema.Path{column})
	}
	return columns
}

// follow returns the field that some names lead to, or nil if it could be any of several.
func follow(root *schema.Field, names []string) (*schema.Field, error) {
	field := root
	for i, name := range names {
		child, _ := throughStructs(field, []string{name})
		switch {
		case len(child) > 0:
			field = child.Last()
		case name == expression.Inside && field.Kind == schema.List:
			field = field.Children[0]
		case name == expression.Inside && !field.Kind.IsPrimitive():
			return nil, nil //nolint:nilnil // it is a key or a value
		case field.Kind == schema.Map:
			field = field.Children[1]
		case field.Kind == schema.List:
			return nil, fmt.Errorf("%s is a list; write %[1]s.exists(each, each.%s …)", spell(names[:i]), name)
		default:
			return nil, noColumn(root, names)
		}
	}
	return field, nil
}

// noColumn has the right spelling, if the names differ from a column's only in their case or their dots.
func noColumn(root *schema.Field, names []string) error {
	meant := root.Find(strings.Join(names, "."))
	if meant == nil || meant.Repeated() {
		return fmt.Errorf("there is no column %s; `lakemill describe` lists them", spell(names))
	}
	return fmt.Errorf("there is no column %s; did you mean %s?", spell(names), spellPath(meant))
}

// checkConstant takes a nil field as one of any type.
func checkConstant(constant expression.Constant, field *schema.Field, name string) error {
	if constant == nil {
		return errors.New(expression.NullComparison)
	}
	if field == nil {
		return nil
	}
	if wanted, ok := takes(field.Type, constant); !ok {
		return fmt.Errorf("%s is of type %s, so compare it with %s", name, field.TypeName(), wanted)
	}
	number, isDouble := constant.(float64)
	switch {
	case !isDouble || !hasLostDigits(number):
	case field.Kind == schema.Decimal:
		return errors.New("a number with so many digits is rounded; put it in quotes to compare it with " + name)
	case field.Kind == schema.Long && math.Abs(number) >= 1<<53:
		return errors.New("a number with so many digits is rounded; write it as a whole number to compare it with " + name)
	}
	return nil
}

// takes reports whether a type can be compared with a constant, and says with what it can.
func takes(t schema.Type, constant expression.Constant) (wanted string, ok bool) {
	switch t.Kind {
	case schema.Boolean:
		return "true or false", is[bool](constant)
	case schema.Int, schema.Long, schema.Float, schema.Double:
		return "a number", isNumber(constant)
	case schema.Decimal:
		_, exact := encode(constant, t)
		return "a number", isNumber(constant) || exact
	case schema.Date, schema.Timestamp, schema.TimestampTz:
		return `a time such as timestamp("2026-01-01T00:00:00Z")`, is[time.Time](constant)
	case schema.Time:
		return `the time since midnight, such as duration("13h30m")`, is[time.Duration](constant)
	case schema.String:
		return "text in quotes", is[string](constant)
	case schema.UUID:
		_, exact := encode(constant, t)
		return "a UUID in quotes", exact
	case schema.Binary, schema.Fixed:
		return `bytes such as b"\x01" or base64.decode("AQ==")`, is[[]byte](constant)
	}
	return "nothing but another of its kind; compare what is in it", false
}

func is[T any](constant expression.Constant) bool {
	_, ok := constant.(T)
	return ok
}

func isNumber(c expression.Constant) bool { return is[int64](c) || is[uint64](c) || is[float64](c) }

// hasLostDigits reports whether a double may have been written with more digits than it holds for sure.
func hasLostDigits(number float64) bool {
	const sureDigits = 15
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(number, 'g', sureDigits, 64), 64)
	return rounded != number
}

var identifier = regexp.MustCompile(`^[A-Za-z_]\w*$`)

// spell writes a field as an expression would, as in row.a["b c"].
func spell(names []string) string {
	text := "row"
	for _, name := range names {
		switch {
		case name == expression.Inside:
			text += name
		case identifier.MatchString(name):
			text += "." + name
		default:
			text += "[" + strconv.Quote(name) + "]"
		}
	}
	return text
}

func spellPath(path schema.Path) string {
	var names []string
	for _, field := range path {
		names = append(names, field.Name)
	}
	return spell(names)
}
