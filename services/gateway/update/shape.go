package update

import (
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file has the updates of schemas, partition specs and sort orders. Each that adds one reuses an equal one that
// the table has, and else takes the next id, whatever id the request gave.

// setID sets a current or default id to the requested one, which may be rest.LastAdded.
func setID(target, requested, lastAdded *int) error {
	if requested != nil && *requested == rest.LastAdded {
		requested = lastAdded
	}
	if requested == nil {
		return errLacking
	}
	*target = *requested
	return nil
}

func (e *editor) addSchema(requested *catalog.Schema, lastColumnID int) error {
	if requested == nil {
		return errUnknown
	}
	if err := checkColumns(requested.Stored); err != nil {
		return err
	}
	e.LastColumnID = max(e.LastColumnID, lastColumnID)

	added := schema.Stored{Root: requested.Root, IdentifierIDs: requested.IdentifierIDs}
	for _, known := range e.Schemas {
		if known.Root.Equal(added.Root) && slices.Equal(known.IdentifierIDs, added.IdentifierIDs) {
			e.lastSchema = &known.ID
			return nil
		}
		added.ID = max(added.ID, known.ID+1)
	}
	e.Schemas = append(e.Schemas, catalog.NewSchema(added))
	e.LastColumnID = max(e.LastColumnID, added.Root.MaxID())
	e.lastSchema = &added.ID
	return nil
}

func (e *editor) addSpec(requested *partition.Spec) error {
	if requested == nil {
		return errUnknown
	}
	added := partition.Spec{Fields: []partition.Field{}}
	for _, field := range requested.Fields {
		if field.ID == 0 {
			field.ID = e.LastPartitionID + 1
		}
		taken := slices.ContainsFunc(added.Fields, func(f partition.Field) bool { return f.ID == field.ID || f.Name == field.Name })
		if taken || field.Name == "" || field.ID < partition.FirstFieldID {
			return errors.New("each partition field needs a name, and an id from 1000, of its own")
		}
		added.Fields = append(added.Fields, field)
		e.LastPartitionID = max(e.LastPartitionID, field.ID)
	}

	for _, known := range e.Specs {
		if slices.Equal(known.Fields, added.Fields) {
			e.lastSpec = &known.ID
			return nil
		}
		added.ID = max(added.ID, known.ID+1)
	}
	e.Specs = append(e.Specs, added)
	e.lastSpec = &added.ID
	return nil
}

func (e *editor) addOrder(requested *catalog.SortOrder) error {
	if requested == nil {
		return errUnknown
	}
	for _, field := range requested.Fields {
		if !validSortField(field) {
			return errors.New("each sort field needs a transform, a direction and a null order")
		}
	}

	added := catalog.SortOrder{Fields: requested.Fields}
	for _, known := range e.SortOrders {
		if slices.Equal(known.Fields, added.Fields) {
			e.lastOrder = &known.ID
			return nil
		}
		added.ID = max(added.ID, known.ID+1)
	}
	e.SortOrders = append(e.SortOrders, added)
	e.lastOrder = &added.ID
	return nil
}

func validSortField(f catalog.SortField) bool {
	_, err := iceberg.ParseTransform(f.Transform)
	hasDirection := f.Direction == "asc" || f.Direction == "desc"
	hasNullOrder := f.NullOrder == "nulls-first" || f.NullOrder == "nulls-last"
	return err == nil && hasDirection && hasNullOrder
}
