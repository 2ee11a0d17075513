package scan

import (
	"fmt"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/partition"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/fault"
	"github.com/lakemill/lakemill/services/internal/table/commit"
)

// An engine can add a data file that was not written for Iceberg, as PyIceberg's add_files does. Its fields may have no
// ids, and it may lack the columns that partition it. This file has the specification's "Column Projection" for those.

// mayBeImported is false for lakemill's own files, and for delete files.
func mayBeImported(file catalog.File) bool {
	return file.IsData() && commit.WriteOf(file.FilePath()) == ""
}

// mappingFor returns the table's name mapping for reading a file as rows of root, or nil if none applies. It also has
// the columns that the stored one has not caught up with, whose values the next rewrite would otherwise erase.
func mappingFor(table *catalog.Table, file catalog.File, root *schema.Field) (schema.Mapping, error) {
	stored, exists := table.Properties[schema.MappingProperty]
	if !exists || !mayBeImported(file) {
		return nil, nil
	}
	mapping, err := schema.ParseMapping(stored)
	if err != nil {
		return nil, nil //nolint:nilerr // a file with ids needs no mapping, and for any other unmappedError says what is wrong
	}
	former, err := commit.FormerIDs(table.Metadata)
	if err != nil {
		return nil, err
	}

	for _, f := range former {
		mapping = mapping.Renumbered(f.ID, f.Column.Last().ID)
	}
	mapping = mapping.With(table.Columns())
	// An earlier snapshot is read with the ids that it had.
	for _, f := range former {
		if root.FindID(f.ID) != nil {
			mapping = mapping.Renumbered(f.Column.Last().ID, f.ID)
		}
	}
	return mapping.With(root), nil
}

// unmappedError explains a datafile.ErrUnmapped.
func unmappedError(table *catalog.Table, file catalog.File, err error) error {
	if !mayBeImported(file) {
		return catalog.Damaged(file.FilePath(), err)
	}
	stored, exists := table.Properties[schema.MappingProperty]
	if !exists {
		err = fmt.Errorf("%w, and %s has no name mapping", err, table.Name)
	} else if _, wrong := schema.ParseMapping(stored); wrong != nil {
		err = fmt.Errorf("%w, and the name mapping of %s is not valid: %w", err, table.Name, wrong)
	}
	hint := "have an engine set the table property " + schema.MappingProperty + ", or remove the file"
	return fault.Permanentf(hint, "%s cannot be read: %w", file.FilePath(), err)
}

// withPartitionValues returns a function that calls each with a file's row, once that has the value of each column of
// root that the file is partitioned by as it is.
func withPartitionValues(table *catalog.Table, file catalog.File, root *schema.Field, each func([]byte) error) func([]byte) error {
	if !mayBeImported(file) {
		return each
	}
	for _, field := range table.Spec(int(file.SpecID())).Fields {
		value := file.Partition()[field.ID]
		path := root.FindID(field.SourceID)
		if field.Transform == "identity" && value != nil && path != nil {
			each = withDefault(root, path, partition.AppendValue(nil, value), each)
		}
	}
	return each
}

// withDefault gives a value to the rows that have none at a path, before it calls each.
func withDefault(root *schema.Field, path schema.Path, value []byte, each func([]byte) error) func([]byte) error {
	var filled []byte
	return func(r []byte) error {
		if row.Seek(root, r, path) >= 0 {
			return each(r)
		}
		filled, _ = row.Replace(filled[:0], root, r, 0, path, value)
		return each(filled)
	}
}
