package update

import (
	"cmp"
	"errors"
	"slices"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// reshape carries out the updates of schemas, partition specs and sort orders.
func (e *editor) reshape(u rest.Update) (err error) {
	switch {
	case u.Action == rest.AddSchema && u.Schema != nil:
		e.addSchema(u.Schema.Stored)
		e.LastColumnID = max(e.LastColumnID, u.LastColumnID)
		return checkColumns(u.Schema.Stored)
	case u.Action == rest.AddSpec && u.Spec != nil:
		return e.addSpec(*u.Spec)
	case u.Action == "add-sort-order" && u.SortOrder != nil:
		return e.addOrder(*u.SortOrder)
	case u.Action == rest.SetCurrentSchema:
		e.CurrentSchemaID, err = choose(u.SchemaID, e.lastSchema)
	case u.Action == rest.SetDefaultSpec:
		e.DefaultSpecID, err = choose(u.SpecID, e.lastSpec)
	case u.Action == "set-default-sort-order":
		e.DefaultSortOrderID, err = choose(u.SortOrderID, e.lastOrder)
	case u.Action == "remove-schemas", u.Action == "remove-partition-specs":
		// They only tidy. Archiving drops the schemas that nothing needs, and archived snapshots need their specs.
	default:
		err = errors.New("lakemill does not know this action, or a field that it needs is missing")
	}
	return err
}

func choose(id, lastAdded *int) (int, error) {
	if id != nil && *id == rest.LastAdded {
		id = lastAdded
	}
	if id == nil {
		return 0, errLacking
	}
	return *id, nil
}

// addSchema, like addSpec and addOrder, reuses an equal one, and else takes the next id.
func (e *editor) addSchema(added schema.Stored) {
	added.ID = 0
	for _, known := range e.Schemas {
		if known.Root.Equal(added.Root) && slices.Equal(known.IdentifierIDs, added.IdentifierIDs) {
			e.lastSchema = &known.ID
			return
		}
		added.ID = max(added.ID, known.ID+1)
	}
	e.Schemas, e.lastSchema, e.LastColumnID = append(e.Schemas, catalog.NewSchema(added)), &added.ID, max(e.LastColumnID, added.Root.MaxID())
}

func (e *editor) addSpec(added partition.Spec) error {
	added.ID, added.Fields = 0, append([]partition.Field{}, added.Fields...)
	names := map[string]bool{"": true}
	for i := range added.Fields {
		field := &added.Fields[i]
		field.ID = cmp.Or(field.ID, e.LastPartitionID+1)
		if names[field.Name] || field.ID < partition.FirstFieldID || slices.ContainsFunc(added.Fields[:i], func(f partition.Field) bool { return f.ID == field.ID }) {
			return errors.New("each partition field needs a name, and an id from 1000, of its own")
		}
		names[field.Name], e.LastPartitionID = true, max(e.LastPartitionID, field.ID)
	}
	for _, known := range e.Specs {
		if slices.Equal(known.Fields, added.Fields) {
			e.lastSpec = &known.ID
			return nil
		}
		added.ID = max(added.ID, known.ID+1)
	}
	e.Specs, e.lastSpec = append(e.Specs, added), &added.ID
	return nil
}

func (e *editor) addOrder(added catalog.SortOrder) error {
	for _, f := range added.Fields {
		if _, err := iceberg.ParseTransform(f.Transform); err != nil || f.Direction != "asc" && f.Direction != "desc" || f.NullOrder != "nulls-first" && f.NullOrder != "nulls-last" {
			return errors.New("each sort field needs a transform, a direction and a null order")
		}
	}
	for _, known := range e.SortOrders {
		if slices.Equal(known.Fields, added.Fields) {
			e.lastOrder = &known.ID
			return nil
		}
	}
	added.ID = slices.MaxFunc(e.SortOrders, func(a, b catalog.SortOrder) int { return a.ID - b.ID }).ID + 1
	e.SortOrders, e.lastOrder = append(e.SortOrders, added), &added.ID
	return nil
}
