package predicate

import (
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// MayMatch is false only if a data file's partition or statistics show that none of its rows matches.
func (p *Predicate) MayMatch(table *catalog.Metadata, file catalog.File) bool {
	return possible(p.root, storedFile{file, table.Spec(int(file.SpecID()))}).isTrue
}

type storedFile struct {
	catalog.File
	spec partition.Spec
}

// outcomes says which outcomes some row of a file may have. Any row may also have the unknown one.
type outcomes struct{ isTrue, isFalse bool }

func possible(n *node, file storedFile) outcomes {
	switch n.shape {
	case expression.And:
		left := possible(n.parts[0], file)
		right := possible(n.parts[1], file)
		return outcomes{left.isTrue && right.isTrue, left.isFalse || right.isFalse}
	case expression.Or:
		left := possible(n.parts[0], file)
		right := possible(n.parts[1], file)
		return outcomes{left.isTrue || right.isTrue, left.isFalse && right.isFalse}
	case expression.Not:
		inner := possible(n.parts[0], file)
		return outcomes{inner.isFalse, inner.isTrue}
	case expression.Other:
		return outcomes{true, true}
	}

	known := file.valuesOf(n.column)
	if n.shape == expression.Has {
		return outcomes{!known.onlyNulls, !known.noNulls}
	}
	if known.onlyNulls {
		return outcomes{}
	}
	if n.shape == expression.In {
		return possibleIn(n.values, known)
	}
	var result outcomes
	for order, may := range known.orders(n.values[0]) {
		result.isTrue = result.isTrue || may && n.holds[order]
		result.isFalse = result.isFalse || may && !n.holds[order]
	}
	return result
}

func possibleIn(constants [][]byte, known columnValues) outcomes {
	result := outcomes{isFalse: true}
	for _, constant := range constants {
		may := known.orders(constant)
		result.isTrue = result.isTrue || may[equal]
		result.isFalse = result.isFalse && (may[less] || may[greater])
	}
	return result
}

// The indexes of node.holds, and of what orders returns.
const (
	less = iota
	equal
	greater
)

// columnValues is what the metadata says of one column's values in one file.
type columnValues struct {
	of                 schema.Type
	onlyNulls, noNulls bool
	// lower and upper bound the values that are no NaN. Each is a value of a row, or nil if it is unknown.
	lower, upper []byte
	// transformed are the file's partition values that come from the column.
	transformed []transformedValue
}

type transformedValue struct {
	field partition.Field
	value []byte
}

func (f storedFile) valuesOf(path schema.Path) columnValues {
	column := path.Last()
	v := columnValues{of: column.Type}
	if !column.Kind.IsPrimitive() {
		return v
	}
	for _, field := range f.spec.Fields {
		value, has := f.Partition()[field.ID]
		if field.SourceID != column.ID || !has || value == nil {
			continue
		}
		encoded := partition.AppendValue(nil, value)
		if field.Transform == "identity" {
			// The rows of an imported file get this value, whatever the statistics say.
			only := unlessNaN(column.Kind, encoded)
			return columnValues{of: column.Type, noNulls: true, lower: only, upper: only}
		}
		v.transformed = append(v.transformed, transformedValue{field, encoded})
	}

	nulls, counted := f.NullValueCounts()[column.ID]
	v.onlyNulls = counted && nulls == f.Count()
	// The specification does not say whether a field of a null struct counts as a null.
	v.noNulls = counted && nulls == 0 && len(path) == 1
	// Engines do not agree on the order of UUIDs.
	if column.Kind != schema.UUID {
		v.lower = boundOf(column.Kind, f.LowerBoundValues()[column.ID])
		v.upper = boundOf(column.Kind, f.UpperBoundValues()[column.ID])
	}
	return v
}

func boundOf(kind schema.Kind, stored []byte) []byte {
	if stored == nil {
		return nil
	}
	return unlessNaN(kind, datafile.BoundValue(kind, stored))
}

func unlessNaN(kind schema.Kind, value []byte) []byte {
	if isNaN(kind, value) {
		return nil
	}
	return value
}

// orders reports whether a value may be less than, equal to and greater than a constant.
func (v columnValues) orders(constant []byte) [3]bool {
	may := [3]bool{true, true, true}
	if v.lower != nil {
		order := compare(v.of.Kind, v.lower, constant)
		may[less] = order < 0
		may[equal] = order <= 0
	}
	if v.upper != nil {
		order := compare(v.of.Kind, v.upper, constant)
		may[greater] = order > 0
		may[equal] = may[equal] && order >= 0
	}

	for _, t := range v.transformed {
		result, ok := t.field.Apply(v.of, constant)
		if !ok {
			continue
		}
		order := compare(t.field.ResultType(v.of).Kind, t.value, result)
		may[equal] = may[equal] && order == 0
		// A bucket has no order, and a truncated number loses it where it wraps around.
		keepsOrder := !strings.HasPrefix(t.field.Transform, "bucket") && v.of.Kind != schema.Int && v.of.Kind != schema.Long
		if keepsOrder {
			may[less] = may[less] && order <= 0
			may[greater] = may[greater] && order >= 0
		}
	}
	return may
}
