package predicate

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/expression"
)

// AtMost is the condition that a column is no greater than a constant, which is a value of a row.
func AtMost(column schema.Path, constant []byte) *Predicate {
	comparison := &node{shape: expression.Compare, column: column, values: [][]byte{constant}, holds: [3]bool{less: true, equal: true}}
	return &Predicate{root: comparison, columns: []schema.Path{column}}
}

// MayBeFalse is false only if a data file's partition or statistics show that the condition is true or unknown for each row.
func (p *Predicate) MayBeFalse(table *catalog.Metadata, file catalog.File) bool {
	return possible(p.root, storedFile{file, table.Spec(int(file.SpecID()))}).isFalse
}

// MustMatch is true only if a data file's partition or statistics show that each of its rows matches.
func (p *Predicate) MustMatch(table *catalog.Metadata, file catalog.File) bool {
	return certain(p.root, storedFile{file, table.Spec(int(file.SpecID()))}) == isTrue
}

// certain returns the outcome that every row of a file is sure to have, or else unknown.
func certain(n *node, file storedFile) truth {
	switch n.shape {
	case expression.And:
		return certainOfParts(n.parts, file, isFalse)
	case expression.Or:
		return certainOfParts(n.parts, file, isTrue)
	case expression.Not:
		return opposite[certain(n.parts[0], file)]
	case expression.Other:
		return unknown
	}

	may := possible(n, file)
	if may.isTrue == may.isFalse || n.shape != expression.Has && mayBeUnknown(n.column, file) {
		return unknown
	}
	return truthOf(may.isTrue)
}

func certainOfParts(parts []*node, file storedFile, deciding truth) truth {
	result := opposite[deciding]
	for _, part := range parts {
		switch certain(part, file) {
		case deciding:
			return deciding
		case unknown:
			result = unknown
		}
	}
	return result
}

// mayBeUnknown reports whether a column may have a null or a NaN, with which no comparison holds.
func mayBeUnknown(path schema.Path, file storedFile) bool {
	column := path.Last()
	if column.Kind == schema.Float || column.Kind == schema.Double {
		if nans, counted := file.NaNValueCounts()[column.ID]; !counted || nans > 0 {
			return true
		}
	}
	// Each transform gives a null for a null, so a partition value rules those out.
	known := file.valuesOf(path)
	return !known.noNulls && len(known.transformed) == 0
}
