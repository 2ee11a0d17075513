package update

import (
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// Creation gives the updates that make a requested table. As in other catalogs, its fields get fresh ids.
func Creation(request rest.CreateRequest) ([]rest.Update, error) {
	if request.Schema == nil {
		return nil, commit.Invalid("a table needs a schema")
	}
	columns := schema.Stored{Root: request.Schema.Root.Clone()}
	freshID := renumber(columns.Root)
	for _, id := range request.Schema.IdentifierIDs {
		columns.IdentifierIDs = append(columns.IdentifierIDs, freshID[id])
	}

	var spec partition.Spec
	if request.Spec != nil {
		for _, field := range request.Spec.Fields {
			field.SourceID = freshID[field.SourceID]
			field.ID = 0 // addSpec gives it the next one
			spec.Fields = append(spec.Fields, field)
		}
	}
	var order catalog.SortOrder
	if request.SortOrder != nil {
		for _, field := range request.SortOrder.Fields {
			field.SourceID = freshID[field.SourceID]
			order.Fields = append(order.Fields, field)
		}
	}

	lastAdded := new(rest.LastAdded)
	updates := []rest.Update{
		{Action: rest.AddSchema, Schema: catalog.NewSchema(columns)},
		{Action: rest.SetCurrentSchema, SchemaID: lastAdded},
		{Action: rest.AddSpec, Spec: &spec},
		{Action: rest.SetDefaultSpec, SpecID: lastAdded},
		{Action: rest.AddSortOrder, SortOrder: &order},
		{Action: rest.SetDefaultSortOrder, SortOrderID: lastAdded},
		{Action: rest.SetProperties, Updates: request.Properties},
	}
	if request.Location != "" {
		updates = append(updates, rest.Update{Action: rest.SetLocation, Location: request.Location})
	}
	return updates, nil
}

// renumber gives the fields below root ids from 1, a struct's own fields before those nested in them.
// It returns each field's new id by its old one.
func renumber(root *schema.Field) map[int]int {
	freshID := map[int]int{}
	last := 0
	var visit func(parent *schema.Field)
	visit = func(parent *schema.Field) {
		for _, field := range parent.Children {
			last++
			freshID[field.ID] = last
			field.ID = last
		}
		for _, field := range parent.Children {
			visit(field)
		}
	}
	visit(root)
	return freshID
}
