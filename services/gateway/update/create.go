package update

import (
	"cmp"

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
	columns, fresh, last := schema.Stored{Root: request.Schema.Root.Clone()}, map[int]int{}, 0
	var renumber func(parent *schema.Field)
	renumber = func(parent *schema.Field) {
		for _, f := range parent.Children {
			last++
			fresh[f.ID], f.ID = last, last
		}
		for _, f := range parent.Children {
			renumber(f)
		}
	}
	renumber(columns.Root)
	for _, id := range request.Schema.IdentifierIDs {
		columns.IdentifierIDs = append(columns.IdentifierIDs, fresh[id])
	}
	var spec partition.Spec
	for _, f := range cmp.Or(request.Spec, &partition.Spec{}).Fields {
		f.SourceID, f.ID = fresh[f.SourceID], 0
		spec.Fields = append(spec.Fields, f)
	}
	var order catalog.SortOrder
	for _, f := range cmp.Or(request.SortOrder, &catalog.SortOrder{}).Fields {
		f.SourceID = fresh[f.SourceID]
		order.Fields = append(order.Fields, f)
	}
	added := new(rest.LastAdded)
	return []rest.Update{
		{Action: rest.AddSchema, Schema: catalog.NewSchema(columns)}, {Action: rest.SetCurrentSchema, SchemaID: added},
		{Action: rest.AddSpec, Spec: &spec}, {Action: rest.SetDefaultSpec, SpecID: added},
		{Action: "add-sort-order", SortOrder: &order}, {Action: "set-default-sort-order", SortOrderID: added},
		{Action: rest.SetProperties, Updates: request.Properties},
	}, nil
}
