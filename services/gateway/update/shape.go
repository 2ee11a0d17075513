package update

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"slices"
	"strings"

	"github.com/apache/iceberg-go"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog/rest"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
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

// checkColumns refuses a schema that no file could be written for.
func checkColumns(s schema.Stored) error {
	if s.Root.Kind != schema.Struct || len(s.Root.Children) == 0 {
		return errors.New("a table needs a column")
	}
	ids, names := map[int]bool{}, map[string]bool{}
	for path := range s.Root.All() {
		f, name := path.Last(), ""
		for _, each := range path {
			name += "." + strings.ToLower(each.Name)
		}
		switch {
		case f.ID <= 0 || f.ID > math.MaxInt32-200 || ids[f.ID]:
			return fmt.Errorf("%s needs an id of its own, from 1", path.Name())
		case f.Name == "" || names[name]:
			return fmt.Errorf("%q needs a name of its own, in any letter case", path.Name())
		case f.Kind == schema.Struct && len(f.Children) == 0:
			return fmt.Errorf("%s is a struct with no field", path.Name())
		case name == "."+schema.RescuedColumn && (f.Kind != schema.String || f.Required || f.Name != schema.RescuedColumn):
			return fmt.Errorf("%s is lakemill's own column, an optional string", schema.RescuedColumn)
		}
		ids[f.ID], names[name] = true, true
	}
	for _, id := range s.IdentifierIDs {
		if path := s.Root.FindID(id); path == nil || !path.Sortable() || !path.Last().Required {
			return fmt.Errorf("the identifier field %d must be a required single value", id)
		}
	}
	return nil
}

// checkShape looks at the schema, specs and order that a commit ends with.
func (e *editor) checkShape() error {
	orderAt := slices.IndexFunc(e.SortOrders, func(o catalog.SortOrder) bool { return o.ID == e.DefaultSortOrderID })
	if e.SchemaByID(e.CurrentSchemaID) == nil || orderAt < 0 || !slices.ContainsFunc(e.Specs, func(s partition.Spec) bool { return s.ID == e.DefaultSpecID }) {
		return errors.New("the current schema, the default partition spec and the default sort order must exist")
	}
	root := e.Columns()
	// Old specs count too: their manifests are merged, which takes the types of their columns.
	for _, spec := range e.Specs {
		if err := spec.Check(root); err != nil {
			return err
		}
	}
	for _, f := range e.SortOrders[orderAt].Fields {
		if root.FindID(f.SourceID) == nil {
			return fmt.Errorf("the sort order needs the column with id %d", f.SourceID)
		}
	}
	// A snapshot with no parent replaces every row.
	current := e.Current()
	if root == e.head.Columns() || current == nil || !e.head.MayHaveRows() || current.ParentID == nil && e.head.Snapshot(current.ID) == nil {
		return nil
	}
	return checkEvolution(e.head.Columns(), root)
}

// checkEvolution refuses a schema under which the files of the old one would not read right.
func checkEvolution(old, now *schema.Field) error {
	for _, f := range now.Children {
		at := slices.IndexFunc(old.Children, func(o *schema.Field) bool { return o.ID == f.ID })
		if f.Required && (at < 0 || !old.Children[at].Required) {
			return fmt.Errorf("%s cannot be required, since the table has rows that may lack it", f.Name)
		}
		if at < 0 {
			continue
		}
		was := old.Children[at]
		widens := was.Kind == schema.Int && f.Kind == schema.Long || was.Kind == schema.Float && f.Kind == schema.Double ||
			was.Kind == schema.Decimal && f.Kind == schema.Decimal && was.Scale == f.Scale && was.Precision < f.Precision
		if was.Type != f.Type && !widens {
			return fmt.Errorf("%s cannot go from %s to %s without a rewrite, which `lakemill retype` does", f.Name, was.TypeName(), f.TypeName())
		}
		if err := checkEvolution(was, f); err != nil {
			return err
		}
	}
	return nil
}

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
