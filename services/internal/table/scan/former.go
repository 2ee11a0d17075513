package scan

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/advice"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// A REST catalog lets an engine roll a table back behind a change of type, or add a file from before
// one. Such a file has the column under its former field id. Reading the column as null would make the
// next rewrite erase its values for good, so here they are read, or the file is refused.

// withFormerIDs returns root with the ids under which a file has the longs of a column that is now a double.
func withFormerIDs(ctx context.Context, table *catalog.Table, file catalog.File, root *schema.Field) (*schema.Field, error) {
	former, err := commit.FormerIDs(table.Metadata)
	if err != nil {
		return nil, err
	}
	wanted := slices.DeleteFunc(former, func(f commit.FormerID) bool { return !reads(root, f.Column.Last().ID) })
	held, err := commit.HeldBy(ctx, table, file, wanted)
	if err != nil {
		return nil, asDamage(file, err)
	}
	if len(held) == 0 {
		return root, nil
	}
	root = root.Clone()
	for _, f := range held {
		column := root.FindID(f.Column.Last().ID)
		if column == nil || !f.Widened {
			return nil, formerIDError(table.Name, file, f)
		}
		column.Last().Was = f.ID
	}
	return root, nil
}

// reads reports whether rows of root take values from the field with an id.
func reads(root *schema.Field, id int) bool {
	for path := range root.All() {
		if path.Last().ID == id || path.Last().Was == id {
			return true
		}
	}
	return false
}

func formerIDError(table events.Table, file catalog.File, f commit.FormerID) error {
	hint := "set the table to a snapshot from after that change, or have an engine remove the file"
	if f.Widened {
		hint = "write its values again: " + advice.Command("optimize --full", table)
	}
	cause := fault.Permanentf(hint, "%s is from before %s changed its type, so engines read that column of it as null",
		file.FilePath(), f.Column.Name())
	return &DamageError{file.FilePath(), cause}
}

// checkNoFormerID fails for a file that has any column under a former id.
func checkNoFormerID(ctx context.Context, table *catalog.Table, file catalog.File) error {
	former, err := commit.FormerIDs(table.Metadata)
	if err != nil {
		return err
	}
	held, err := commit.HeldBy(ctx, table, file, former)
	if err != nil {
		return asDamage(file, err)
	}
	if len(held) > 0 {
		return formerIDError(table.Name, file, held[0])
	}
	return nil
}
