package commit

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/apache/iceberg-go"
	"golang.org/x/sync/errgroup"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
)

// This file has the checks that keep a commit from making committed values read as null.

// checkCarriedColumns refuses a change that writes old rows again without one of their columns. The
// files that it removes were live when its write began, so they have no column that came later.
func checkCarriedColumns(_ *catalog.Table, _ State, c *Change) error {
	if len(c.Remove) == 0 || c.DropsColumns {
		return nil
	}
	if lost := firstLacking(c.Write.columns, c.Columns, c.Write.lastColumnID); lost != nil {
		return stale("its rows were rewritten without the column %s", lost.Name)
	}
	return nil
}

// firstLacking returns a field of the table that the written schema neither has nor replaces with a new id, or nil.
func firstLacking(table, written *schema.Field, lastID int) *schema.Field {
	byID := map[int]*schema.Field{}
	newNames := map[string]bool{}
	for _, field := range written.Children {
		byID[field.ID] = field
		if field.ID > lastID {
			newNames[field.Name] = true
		}
	}
	for _, field := range table.Children {
		kept := byID[field.ID]
		if kept == nil && !newNames[field.Name] {
			return field
		}
		if kept == nil {
			continue
		}
		if lost := firstLacking(field, kept, lastID); lost != nil {
			return lost
		}
	}
	return nil
}

// CanReplace says why a field, with all that is below it, cannot give up its id, or returns nil. The
// commit that does so rewrites main's files, and can mend nothing else that names the id. The error's
// text is worded to follow the column's name.
func CanReplace(m *catalog.Metadata, field *schema.Field) error {
	isPart := func(id int) bool { return id == field.ID || field.FindID(id) != nil }
	for _, spec := range m.Specs {
		for _, f := range spec.Fields {
			if isPart(f.SourceID) {
				return errors.New("partitions the table, or once did")
			}
		}
	}
	for _, order := range m.SortOrders {
		if slices.ContainsFunc(order.Fields, func(f catalog.SortField) bool { return isPart(f.SourceID) }) {
			return errors.New("is in a sort order of the table, or once was")
		}
	}
	if current := m.SchemaByID(m.CurrentSchemaID); current != nil && slices.ContainsFunc(current.IdentifierIDs, isPart) {
		return errors.New("is one of the table's identifier fields")
	}
	for _, name := range slices.Sorted(maps.Keys(m.Refs)) {
		if name != catalog.MainBranch && isBranch(m.Refs[name]) && snapshotHas(m, m.Snapshot(m.Refs[name].SnapshotID), field.ID) {
			return fmt.Errorf("is also in the branch %q (remove the branch, or make it a tag)", name)
		}
	}
	return nil
}

// isBranch reports whether engines read a ref with the table's current schema. They read a tag with its snapshot's own.
func isBranch(ref catalog.Ref) bool { return ref.Type == catalog.Branch }

// snapshotHas reports whether a snapshot was written with a schema that has a field id.
func snapshotHas(m *catalog.Metadata, snapshot *catalog.Snapshot, id int) bool {
	if snapshot == nil {
		return false
	}
	written := m.SchemaByID(snapshot.SchemaID)
	return written != nil && written.Root.FindID(id) != nil
}

// checkFormerIDs is passed by every version before it commits, whoever made it. It lets no branch, file,
// sort order or current schema come to use a field id that a column has given up, or be left using one.
// A refusal has ErrInvalid in its chain.
func checkFormerIDs(ctx context.Context, head *catalog.Table, next *catalog.Metadata) error {
	if !head.Exists() {
		return nil
	}
	if err := checkNewSortOrders(head, next); err != nil {
		return err
	}
	sameSchema := next.CurrentSchemaID == head.CurrentSchemaID
	branches := movedBranches(head, next)
	// checkColumns has compared the files of lakemill's own new snapshot with the current schema.
	unchecked := slices.DeleteFunc(catalog.Missing(next.Snapshots, head.Metadata), func(s *catalog.Snapshot) bool {
		return sameSchema && s.Summary()[SummaryOutside] == ""
	})
	for _, snapshot := range branches {
		if head.Snapshot(snapshot.ID) != nil {
			unchecked = append(unchecked, snapshot)
		}
	}
	if sameSchema && len(unchecked) == 0 {
		return nil
	}

	former, err := FormerIDs(next)
	if err != nil {
		return err
	}
	replaces, err := checkNextSchema(head, next, former)
	if err != nil {
		return err
	}
	for name, snapshot := range branches {
		if err := checkBranchHead(ctx, head, next, name, snapshot, former); err != nil {
			return err
		}
	}
	if len(former) == 0 {
		return nil
	}
	// The files that branches have already were checked when they came, unless this very commit gives up an id.
	var trusted []iceberg.ManifestFile
	if !replaces {
		trusted, err = branchManifests(ctx, head)
		if err != nil {
			return err
		}
	}
	for _, snapshot := range unchecked {
		if err := checkFiles(ctx, head.With(next), snapshot, trusted, former); err != nil {
			return err
		}
	}
	return nil
}

// checkBranchHead refuses to set a branch to a snapshot whose schema has a former id. former are those of next.
func checkBranchHead(
	ctx context.Context, head *catalog.Table, next *catalog.Metadata, branch string, snapshot *catalog.Snapshot, former []FormerID,
) error {
	if head.Snapshot(snapshot.ID) != nil {
		var err error
		former, err = formerIDsSince(ctx, head.With(next), snapshot)
		if err != nil {
			return err
		}
	}
	for _, f := range former {
		if snapshotHas(next, snapshot, f.ID) {
			return Invalid("the branch %s of %s cannot be set to the snapshot %d: %s has changed its type since, and would read as null; "+
				"read that snapshot by its id or through a tag, and write its rows again", branch, head.Name, snapshot.ID, f.Column.Name())
		}
	}
	return nil
}

func checkNewSortOrders(head *catalog.Table, next *catalog.Metadata) error {
	for _, order := range next.SortOrders {
		if slices.ContainsFunc(head.SortOrders, func(known catalog.SortOrder) bool { return known.ID == order.ID }) {
			continue
		}
		for _, field := range order.Fields {
			if next.Columns().FindID(field.SourceID) == nil {
				return Invalid("%s has no column with the id %d to sort by; load the table again", head.Name, field.SourceID)
			}
		}
	}
	return nil
}

// movedBranches returns, by name, the heads of the branches that are new or have moved.
func movedBranches(head *catalog.Table, next *catalog.Metadata) map[string]*catalog.Snapshot {
	moved := map[string]*catalog.Snapshot{}
	for name, ref := range next.Refs {
		before := head.Refs[name]
		if !isBranch(ref) || isBranch(before) && before.SnapshotID == ref.SnapshotID {
			continue
		}
		if snapshot := next.Snapshot(ref.SnapshotID); snapshot != nil {
			moved[name] = snapshot
		}
	}
	return moved
}

// checkNextSchema looks at a change of the current schema, and reports whether it gives up an id. former are those of next.
func checkNextSchema(head *catalog.Table, next *catalog.Metadata, former []FormerID) (replaces bool, err error) {
	earlier, err := FormerIDs(head.Metadata)
	if err != nil {
		return false, err
	}
	// A rewind brings back a column's former id together with the files that have it.
	rewinds := next.LastSequence > head.LastSequence && IsRewind(next.Newest())
	for _, f := range earlier {
		if next.Columns().FindID(f.ID) != nil && !rewinds {
			return false, Invalid("%s of %s has changed its type, and would read as null under its former field id %d; "+
				"load the table again, or use `lakemill retype`", f.Column.Name(), head.Name, f.ID)
		}
	}
	for _, f := range former {
		old := head.Columns().FindID(f.ID)
		if old == nil {
			continue
		}
		replaces = true
		if err := CanReplace(next, old.Last()); err != nil {
			return false, Invalid("%s of %s %v, so its type cannot change", old.Name(), head.Name, err)
		}
	}
	return replaces, nil
}

func branchManifests(ctx context.Context, head *catalog.Table) ([]iceberg.ManifestFile, error) {
	var all []iceberg.ManifestFile
	for _, ref := range head.Refs {
		if !isBranch(ref) {
			continue
		}
		manifests, err := head.Manifests(ctx, head.Snapshot(ref.SnapshotID))
		if err != nil {
			return nil, err
		}
		all = append(all, manifests...)
	}
	return all, nil
}

// checkFiles refuses a snapshot with a file that has a former id, and that the trusted manifests do not list.
func checkFiles(
	ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, trusted []iceberg.ManifestFile, former []FormerID,
) error {
	manifests, err := table.Manifests(ctx, snapshot)
	if err != nil {
		return err
	}
	files, err := liveOnlyIn(ctx, table, manifests, trusted)
	if err != nil {
		return err
	}
	// A manifest that was merged or rewritten lists trusted files again.
	relisted, err := liveOnlyIn(ctx, table, trusted, manifests)
	if err != nil {
		return err
	}
	checks, ctx := errgroup.WithContext(ctx)
	checks.SetLimit(16)
	for path, file := range files {
		if _, ok := relisted[path]; ok {
			continue
		}
		checks.Go(func() error {
			held, err := writtenWith(ctx, table, file, former)
			if err != nil || len(held) == 0 {
				return err
			}
			return Invalid("%s was written before %s of %s changed its type, and its values would read as null; "+
				"load the table again, and write the rows again", path, held[0].Column.Name(), table.Name)
		})
	}
	return checks.Wait()
}

// liveOnlyIn returns, by path, the live files of those manifests that are not among the others.
func liveOnlyIn(ctx context.Context, table *catalog.Table, manifests, others []iceberg.ManifestFile) (map[string]catalog.File, error) {
	shared := map[string]bool{}
	for _, manifest := range others {
		shared[manifest.FilePath()] = true
	}
	files := map[string]catalog.File{}
	for _, manifest := range manifests {
		if shared[manifest.FilePath()] {
			continue
		}
		err := table.EachLiveFile(ctx, manifest, func(file catalog.File) error {
			files[file.FilePath()] = file
			return nil
		})
		if err != nil {
			return nil, err
		}
	}
	return files, nil
}
