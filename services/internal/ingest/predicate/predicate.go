// Package predicate picks a table's rows by a condition in CEL, as --where gives it.
//
// A comparison with a null is unknown, as it is in SQL, and a row matches only if the whole condition is true. So
// neither row.a == 1 nor row.a != 1 matches a row with no a.
//
// The comparisons of a column with a constant are made in the column's own type, on rows (match.go) and on the
// statistics of files (skip.go). Package expression evaluates all other parts, for which no file is skipped.
package predicate

import (
	"fmt"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// Predicate is a condition on the columns of one schema. Many goroutines may use it.
type Predicate struct {
	root    *node
	columns []schema.Path
}

// node is a part of a condition.
type node struct {
	shape expression.Shape
	parts []*node
	// column is that of a Has, a Compare or an In. values are their constants as values of a row, in order.
	column schema.Path
	values [][]byte
	// holds is a Compare's outcome for a value that is less than, equal to and greater than its constant.
	holds [3]bool
	// other evaluates a part with the shape Other.
	other *expression.Expression
	// reads are the columns that a part with no parts reads.
	reads []schema.Path
}

// Parse refuses a text that is no condition, that names a column which root lacks, or that compares a column with a
// constant of another type. If the text is SQL, the error has its spelling in CEL.
func Parse(text string, root *schema.Field) (*Predicate, error) {
	condition, err := expression.CompileCondition(text)
	if err == nil {
		return newPredicate(condition, root)
	}
	if spelled, ok := fromSQL(text, root); ok && isSound(spelled, root) {
		return nil, fmt.Errorf("a condition is written in CEL; this one would be: %s", spelled)
	}
	return nil, err
}

func isSound(text string, root *schema.Field) bool {
	condition, err := expression.CompileCondition(text)
	if err == nil {
		_, err = newPredicate(condition, root)
	}
	return err == nil
}

func newPredicate(condition *expression.Condition, root *schema.Field) (*Predicate, error) {
	p := new(Predicate)
	bound, err := p.bind(condition, root)
	if err != nil {
		return nil, err
	}
	p.root = bound
	return p, nil
}

// Columns are those that the condition reads, each with all that lies below it.
func (p *Predicate) Columns() []schema.Path { return p.columns }

// bind checks a part of the condition, and notes the columns that it reads.
func (p *Predicate) bind(c *expression.Condition, root *schema.Field) (*node, error) {
	n := &node{shape: c.Shape}
	if len(c.Parts) == 0 {
		n = leafOf(c, root)
	}
	for _, part := range c.Parts {
		bound, err := p.bind(part, root)
		if err != nil {
			return nil, err
		}
		n.parts = append(n.parts, bound)
	}
	for _, use := range c.Uses {
		if err := checkUse(use, root, n.shape == expression.Other); err != nil {
			return nil, err
		}
		n.reads = append(n.reads, columnsOf(use, root)...)
	}
	p.columns = append(p.columns, n.reads...)
	return n, nil
}

// leafOf takes a condition with no parts. It leaves to package expression what cannot be compared in a column's own type.
func leafOf(c *expression.Condition, root *schema.Field) *node {
	other := &node{shape: expression.Other, other: c.Expression}
	column, rest := throughStructs(root, c.Field)
	if c.Shape == expression.Other || len(column) == 0 || len(rest) > 0 {
		return other
	}

	n := &node{shape: c.Shape, holds: c.Holds, column: column}
	columnType := column.Last().Type
	isFloating := columnType.Kind == schema.Float || columnType.Kind == schema.Double
	for _, constant := range c.Constants {
		value, exact := encode(constant, columnType)
		switch {
		case exact:
			n.values = append(n.values, value)
		case c.Shape == expression.In && !isFloating:
			// No value of the column equals this constant. A floating column may, since an infinity is not encoded.
		default:
			return other
		}
	}
	slices.SortFunc(n.values, func(a, b []byte) int { return compare(columnType.Kind, a, b) })
	return n
}
