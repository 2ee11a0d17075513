package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/catalog"
	"github.com/lakemill/lakemill/services/internal/datafile"
	"github.com/lakemill/lakemill/services/internal/schema"
	"github.com/lakemill/lakemill/services/internal/store"
)

// Iceberg allows few changes of type. For any other, lakemill gives the column a new field id and rewrites
// every file in the same commit. Readers match columns by id, so a file that has the old id would read as
// null from then on. The table therefore remembers which ids it has given up.

// replacedProperty is the table property that lists those ids. The schemas cannot serve for that: archiving
// drops old ones, and in them a change of type looks like a column that was dropped on purpose.
const replacedProperty = "lakemill.replaced-fields"

// replacement is one change of type, as it is stored.
type replacement struct {
	Old int `json:"old"`
	New int `json:"new"`
	// Widened is set if a long became a double.
	Widened bool `json:"widened,omitempty"`
	// Sequence is the sequence number of the commit that made the change.
	Sequence int64 `json:"sequence"`
}

// FormerID is a field id that a column of the current schema has given up.
type FormerID struct {
	ID int
	// Column is the column as it is now.
	Column schema.Path
	// Widened is set if the values under the id are longs and the column is a double, so that they can still be read.
	Widened bool
	// sequence is the sequence number of the commit that gave the id up.
	sequence int64
}

// FormerIDs returns the ids that the table's current columns have given up.
func FormerIDs(m *catalog.Metadata) ([]FormerID, error) {
	all, err := replacements(m)
	if err != nil {
		return nil, err
	}
	var former []FormerID
	for i, first := range all {
		// The column may have changed its type again.
		currentID := first.New
		for _, later := range all[i+1:] {
			if later.Old == currentID {
				currentID = later.New
			}
		}
		column := m.Columns().FindID(currentID)
		if column == nil || m.Columns().FindID(first.Old) != nil {
			continue
		}
		widened := first.Widened && currentID == first.New
		former = append(former, FormerID{ID: first.Old, Column: column, Widened: widened, sequence: first.Sequence})
	}
	return former, nil
}

// replacements returns the table's changes of type, oldest first.
func replacements(m *catalog.Metadata) ([]replacement, error) {
	var all []replacement
	if stored, ok := m.Properties[replacedProperty]; ok {
		if err := store.DecodeRecord([]byte(stored), "the property "+replacedProperty, &all); err != nil {
			return nil, err
		}
	}
	// Earlier releases kept no list. Their changes show for as long as the metadata has both schemas and the rewrite.
	for i := 1; i < len(m.Schemas); i++ {
		for _, found := range replacedBetween(m.Schemas[i-1].Root, m.Schemas[i].Root) {
			listed := slices.ContainsFunc(all, func(r replacement) bool { return r.Old == found.Old })
			if listed || Declared(m)(found.New) {
				continue
			}
			if rewrite := rewriteInto(m, m.Schemas[i].ID); rewrite != nil {
				found.Sequence = rewrite.Sequence
				all = append(all, found)
			}
		}
	}
	slices.SortStableFunc(all, func(a, b replacement) int { return a.New - b.New })
	return all, nil
}

// rewriteInto returns the first snapshot of a schema if that snapshot kept no file of its parent's, and else nil.
func rewriteInto(m *catalog.Metadata, schemaID int) *catalog.Snapshot {
	at := slices.IndexFunc(m.Snapshots, func(s *catalog.Snapshot) bool { return s.SchemaID == schemaID })
	if at < 0 {
		return nil
	}
	summary := m.Snapshots[at].Summary()
	if summary["operation"] == Append || summary.Int("added-data-files") != summary.Int("total-data-files") {
		return nil
	}
	return m.Snapshots[at]
}

// replacedBetween finds the fields that keep their place and name from one schema to the next, but not their id.
func replacedBetween(before, after *schema.Field) (found []replacement) {
	for i := range min(len(before.Children), len(after.Children)) {
		was, is := before.Children[i], after.Children[i]
		if was.ID == is.ID {
			found = append(found, replacedBetween(was, is)...)
		} else if was.Name == is.Name {
			found = append(found, replacement{Old: was.ID, New: is.ID, Widened: isWidening(was, is)})
		}
	}
	return found
}

func isWidening(was, is *schema.Field) bool {
	if was.Kind == schema.List && is.Kind == schema.List {
		return isWidening(was.Children[0], is.Children[0])
	}
	return was.Kind == schema.Long && is.Kind == schema.Double
}

// recordReplacements lists in next the ids that its current schema has given up since head.
func recordReplacements(head, next *catalog.Metadata) error {
	if next.CurrentSchemaID == head.CurrentSchemaID {
		return nil
	}
	all, err := replacements(head)
	if err != nil {
		return err
	}
	for _, found := range replacedBetween(head.Columns(), next.Columns()) {
		found.Sequence = head.LastSequence + 1
		all = append(all, found)
	}
	if len(all) == 0 {
		return nil
	}
	data, err := store.EncodeRecord(all)
	if err != nil {
		return err
	}
	next.Properties[replacedProperty] = string(data)
	return nil
}

// HeldBy returns those of the former ids that a live file of the table was written with. There are
// none unless a commit has got past the check, as an engine's does in an outside catalog.
func HeldBy(ctx context.Context, table *catalog.Table, file catalog.File, former []FormerID) ([]FormerID, error) {
	ours := WriteOf(file.FilePath()) != ""
	suspects := slices.DeleteFunc(slices.Clone(former), func(f FormerID) bool { return ours && file.Sequence >= f.sequence })
	return writtenWith(ctx, table, file, suspects)
}

// writtenWith returns those of the former ids that a file holds values under, or deletes rows by. It
// opens a data file, since column statistics are optional and say nothing of lists.
func writtenWith(ctx context.Context, table *catalog.Table, file catalog.File, former []FormerID) ([]FormerID, error) {
	if len(former) == 0 {
		return nil, nil
	}
	if !file.IsData() {
		return slices.DeleteFunc(slices.Clone(former), func(f FormerID) bool { return !slices.Contains(file.EqualityFieldIDs(), f.ID) }), nil
	}
	key, err := table.Key(file.FilePath())
	if err != nil {
		return nil, err
	}
	ids, err := datafile.FieldIDs(file.Format(), store.ReaderAt(ctx, table.Files(), key, file.FileSizeBytes()))
	if _, fromStore := errors.AsType[*store.ReadError](err); fromStore {
		return nil, err
	}
	if err != nil {
		return nil, catalog.Damaged(file.FilePath(), err)
	}
	return slices.DeleteFunc(slices.Clone(former), func(f FormerID) bool { return !ids[f.ID] }), nil
}
