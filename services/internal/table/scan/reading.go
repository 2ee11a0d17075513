package scan

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// A change of schema can change rows with no file being touched, as when a column is renamed. This file tells when.

// OlderRowsReadAlike reports whether the rows that a version has from earlier commits have the same JSON with the
// version's schema as with the one before.
func OlderRowsReadAlike(ctx context.Context, table *catalog.Table, columnsBefore *schema.Field, version Version) (bool, error) {
	if columnsBefore.Equal(version.Columns) {
		return true, nil
	}
	if !onlyAddsColumns(columnsBefore, version.Columns) {
		return false, nil
	}
	files, err := table.LiveFiles(ctx, version.Snapshot)
	if err != nil {
		return false, err
	}
	readsDifferently := readingChange(table, columnsBefore, version.Columns)
	changes := func(file catalog.File) bool {
		return file.IsData() && file.Sequence < version.Snapshot.Sequence && readsDifferently(file)
	}
	return !slices.ContainsFunc(files, changes), nil
}

// readingChange returns a function that reports whether a data file's rows may have other JSON with one schema than
// with another.
func readingChange(table *catalog.Table, before, after *schema.Field) func(catalog.File) bool {
	if before.Equal(after) {
		return func(catalog.File) bool { return false }
	}
	if !onlyAddsColumns(before, after) {
		return func(catalog.File) bool { return true }
	}
	var newIDs []int
	for path := range after.All() {
		if before.FindID(path.Last().ID) == nil {
			newIDs = append(newIDs, path.Last().ID)
		}
	}
	// A new column has values in an old file if an engine has brought a dropped one back, or if it is found by its name.
	_, mapsNames := table.Properties[schema.MappingProperty]
	return func(file catalog.File) bool {
		return slices.ContainsFunc(newIDs, func(id int) bool {
			hasValues := file.ValueCounts()[id] > file.NullValueCounts()[id]
			return hasValues || mapsNames && mayBeImported(file)
		})
	}
}

// onlyAddsColumns reports whether the fields of one schema all keep their id, name, type and order in another.
func onlyAddsColumns(before, after *schema.Field) bool {
	if before.Name != after.Name || before.Type != after.Type {
		return false
	}
	rest := after.Children
	for _, child := range before.Children {
		at := slices.IndexFunc(rest, func(f *schema.Field) bool { return f.ID == child.ID })
		if at < 0 || !onlyAddsColumns(child, rest[at]) {
			return false
		}
		rest = rest[at+1:]
	}
	return true
}
