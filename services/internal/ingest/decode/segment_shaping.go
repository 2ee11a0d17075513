package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/transform"
	"github.com/lakemill/lakemill/services/internal/table/pgmirror"
)

// Shaping is what a mirror's transforms do to the columns of one shape.
//
// A mask covers a column under each name that it has had, so that no rename in PostgreSQL takes the mask off. A mask for a
// part of a column covers all of it, since neither JSON nor a rescued value has parts that a mask could find.
type Shaping struct {
	// Transforms have such masks.
	Transforms transform.Options
	// FieldNames has the names by which the masks know the columns. It is for the table's state.
	FieldNames map[string][]string
}

// NewShaping takes the table's transforms, the names in its state, and the shape that it had before.
func NewShaping(transforms transform.Options, fieldNames map[string][]string, before, shape pgmirror.Shape) Shaping {
	s := Shaping{Transforms: transforms, FieldNames: map[string][]string{}}
	for _, column := range shape.Columns {
		id := fieldNamesID(shape, column)
		names := append(slices.Clone(fieldNames[id]), column.Name)
		if was, existed := before.Earlier(shape, column); existed {
			names = append(names, was.Name)
			names = append(names, fieldNames[fieldNamesID(before, was)]...)
		}
		for _, name := range slices.Compact(slices.Sorted(slices.Values(names))) {
			isHashed := reaches(transforms.Hash, name)
			isDropped := reaches(transforms.Drop, name)
			if isHashed {
				s.Transforms.Hash = append(slices.Clip(s.Transforms.Hash), transform.Path(column.Name))
			}
			if isDropped {
				s.Transforms.Drop = append(slices.Clip(s.Transforms.Drop), transform.Path(column.Name))
			}
			if isHashed || isDropped {
				s.FieldNames[id] = append(s.FieldNames[id], name)
			}
		}
	}
	return s
}

func fieldNamesID(shape pgmirror.Shape, column pgmirror.Column) string {
	return fmt.Sprintf("postgres/%d/%d", shape.Relation, column.Number)
}

// reaches reports whether one of the paths names a column, or a part of it.
func reaches(paths []transform.Path, column string) bool {
	return slices.ContainsFunc(paths, func(path transform.Path) bool { return transform.Path(column).Holds(string(path)) })
}

// IsComputed reports whether lakemill itself fills the column with a name.
func (s Shaping) IsComputed(name string) bool {
	isSet := slices.ContainsFunc(s.Transforms.Set, func(set transform.Named) bool { return transform.Path(name).Holds(set.Name) })
	tellsOfMessage := s.Transforms.SourceColumns || len(s.Transforms.Headers) > 0
	return isSet || name == schema.RescuedColumn || tellsOfMessage && strings.EqualFold(name, transform.NATSColumn)
}

// Wanted returns the field, with no ids, for what the transforms leave of a column. It is nil if they drop or compute it.
func (s Shaping) Wanted(column pgmirror.Column) *schema.Field {
	switch {
	case reaches(s.Transforms.Drop, column.Name), s.IsComputed(column.Name):
		return nil
	case !reaches(s.Transforms.Hash, column.Name):
		return column.Field()
	case column.Form == pgmirror.Range:
		column.Form = pgmirror.Single
	}
	column.Type = schema.Type{Kind: schema.String}.String()
	return column.Field()
}

// OnlyMasks returns the shaping without the transforms that need a whole row.
func (s Shaping) OnlyMasks() Shaping {
	masks := transform.Settings{Hash: s.Transforms.Hash, Drop: s.Transforms.Drop}
	s.Transforms = transform.Options{Settings: masks, HashKey: s.Transforms.HashKey}
	return s
}

// HashedKey returns the numbers of those columns of a shape's key that are hashed.
func (s Shaping) HashedKey(shape pgmirror.Shape) (numbers []int) {
	for _, number := range shape.Key {
		if column, _ := shape.Column(number); reaches(s.Transforms.Hash, column.Name) {
			numbers = append(numbers, number)
		}
	}
	return numbers
}
