package commit

import (
	"context"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/platform/store"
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
	// Undone is set if a rewind has taken the change back.
	Undone bool `json:"undone,omitempty"`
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

// GivenUpBy reports whether a snapshot is that of the commit which gave the id up.
func (f FormerID) GivenUpBy(snapshot *catalog.Snapshot) bool { return f.sequence == snapshot.Sequence }

// FormerIDs returns the ids that the table's current columns have given up.
func FormerIDs(m *catalog.Metadata) ([]FormerID, error) {
	all, err := replacements(m)
	if err != nil {
		return nil, err
	}
	return formerIDs(m, all), nil
}

// formerIDs follows each replacement, oldest first, to the current column. It leaves out those whose column is gone.
func formerIDs(m *catalog.Metadata, all []replacement) []FormerID {
	all = slices.DeleteFunc(slices.Clone(all), func(r replacement) bool { return r.Undone })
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
	return former
}

// formerIDsSince is FormerIDs for a table that goes back to a snapshot. A tag can keep a snapshot long after a
// change of type has left the metadata. If an earlier release made that change, only the archive tells of it.
func formerIDsSince(ctx context.Context, table *catalog.Table, target *catalog.Snapshot) ([]FormerID, error) {
	all, err := replacements(table.Metadata)
	if err != nil {
		return nil, err
	}
	before := table.SchemaByID(target.SchemaID)
	if before == nil || hasEveryID(table.Columns(), before.Root) {
		return formerIDs(table.Metadata, all), nil
	}
	err = table.History(ctx, target.Sequence, func(snapshot *catalog.Snapshot, written *catalog.Schema) (bool, error) {
		if written == nil {
			return true, nil
		}
		if table.Snapshot(snapshot.ID) == nil && keptNoFile(snapshot) {
			all = append(all, unlisted(table.Metadata, all, before, written, snapshot)...)
		}
		before = written
		return true, nil
	})
	sortByAge(all)
	return formerIDs(table.Metadata, all), err
}

// hasEveryID reports whether root has each field id that other has.
func hasEveryID(root, other *schema.Field) bool {
	for path := range other.All() {
		if root.FindID(path.Last().ID) == nil {
			return false
		}
	}
	return true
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
		if rewrite := rewriteInto(m, m.Schemas[i].ID); rewrite != nil {
			all = append(all, unlisted(m, all, m.Schemas[i-1], m.Schemas[i], rewrite)...)
		}
	}
	sortByAge(all)
	return all, nil
}

// sortByAge relies on field ids being given out in rising order.
func sortByAge(all []replacement) {
	slices.SortStableFunc(all, func(a, b replacement) int { return a.New - b.New })
}

// unlisted returns the changes of type that lakemill made with a rewrite from one schema to another, and that the list lacks.
func unlisted(m *catalog.Metadata, list []replacement, before, after *catalog.Schema, rewrite *catalog.Snapshot) []replacement {
	var missing []replacement
	for _, found := range replacedBetween(before.Root, after.Root) {
		listed := slices.ContainsFunc(list, func(r replacement) bool { return r.Old == found.Old })
		if !listed && !Declared(m)(found.New) {
			found.Sequence = rewrite.Sequence
			missing = append(missing, found)
		}
	}
	return missing
}

// rewriteInto returns the first snapshot of a schema if that snapshot kept no file of its parent's, and else nil.
func rewriteInto(m *catalog.Metadata, schemaID int) *catalog.Snapshot {
	at := slices.IndexFunc(m.Snapshots, func(s *catalog.Snapshot) bool { return s.SchemaID == schemaID })
	if at < 0 || !keptNoFile(m.Snapshots[at]) {
		return nil
	}
	return m.Snapshots[at]
}

func keptNoFile(snapshot *catalog.Snapshot) bool {
	summary := snapshot.Summary()
	return summary["operation"] != Append && summary.Int("added-data-files") == summary.Int("total-data-files")
}

// replacedBetween finds the fields that keep their place and name from one schema to the next, but not their id.
func replacedBetween(before, after *schema.Field) (found []replacement) {
	for i := range min(len(before.Children), len(after.Children)) {
		was := before.Children[i]
		is := after.Children[i]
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
// none unless a commit has got past the check, as an engine's does in a REST catalog.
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
		keyIDs := file.EqualityFieldIDs()
		return slices.DeleteFunc(slices.Clone(former), func(f FormerID) bool { return !slices.Contains(keyIDs, f.ID) }), nil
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
