package changes

import (
	"context"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/scan"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// step is the changes from one version of a table to the next that a copy gets.
type step struct {
	table     *catalog.Table
	from, to  scan.Version
	lines     *lineWriter
	workspace scan.Workspace
}

func (s step) write(ctx context.Context) error {
	if idOf(s.from.Snapshot) == idOf(s.to.Snapshot) {
		return nil
	}
	isOneCommit, err := s.isOneCommit(ctx)
	if err != nil {
		return err
	}
	if !isOneCommit {
		return s.writeDifference(ctx)
	}
	summary := s.to.Snapshot.Summary()
	if commit.KeepsRows(summary) {
		return nil
	}
	if !scan.IsByLakemill(summary) || summary[commit.SummaryTruncated] != "" {
		return s.writeDifference(ctx)
	}
	if key := pathsOf(s.to.Columns, commit.MergedBy(summary)); key != nil {
		return s.writeMerge(ctx, key)
	}
	if summary["operation"] == commit.Append {
		return s.writeNewRows(ctx, s.lines.writer(opInsert, nil, s.to.Columns))
	}
	return s.writeDifference(ctx)
}

// isOneCommit reports whether the later version's own commit is all that lies between the two, and leaves the JSON of
// the rows that it does not touch as it is.
func (s step) isOneCommit(ctx context.Context) (bool, error) {
	from := s.from.Snapshot
	to := s.to.Snapshot
	switch {
	case to == nil:
		return false, nil
	case from == nil:
		return to.Parent() == catalog.NoSnapshot, nil
	case to.Parent() != from.ID && !standsFor(from, to.Parent()):
		return false, nil
	}
	return scan.OlderRowsReadAlike(ctx, s.table, s.from.Columns, s.to)
}

// writeMerge gives the changes of a keyed table's batch, which need no stored row to be read.
func (s step) writeMerge(ctx context.Context, key []schema.Path) error {
	if file, ok := tombstones.Of(s.to.Snapshot); ok {
		keyColumns := s.to.Columns.Select(key...)
		writeDelete := s.lines.writer(opDelete, namesOf(key), keyColumns)
		err := tombstones.Read(ctx, s.table, file, keyColumns, func(deleted tombstones.Key) error {
			if !deleted.Existed {
				return nil
			}
			return writeDelete(deleted.Row)
		})
		if err != nil {
			return err
		}
	}
	return s.writeNewRows(ctx, s.lines.writer(opUpsert, namesOf(key), s.to.Columns))
}

func (s step) writeNewRows(ctx context.Context, write func(row []byte) error) error {
	files, err := scan.NewFiles(ctx, s.table, s.to.Snapshot)
	if err != nil {
		return err
	}
	return scan.Files(ctx, s.table, files, s.to.Columns, write)
}

// writeDifference gives the deletes first, so that a copy which has one row for each key can apply the inserts.
func (s step) writeDifference(ctx context.Context) error {
	difference, err := scan.Compare(ctx, s.table, s.from, s.to, s.workspace)
	if err != nil {
		return err
	}
	if err := difference.Left(ctx, s.from.Columns, s.lines.writer(opDelete, nil, s.from.Columns)); err != nil {
		return err
	}
	return difference.Arrived(ctx, s.to.Columns, s.lines.writer(opInsert, nil, s.to.Columns))
}

// pathsOf returns the fields with some ids, or nil if the schema lacks any.
func pathsOf(columns *schema.Field, ids []int) (paths []schema.Path) {
	for _, id := range ids {
		path := columns.FindID(id)
		if path == nil {
			return nil
		}
		paths = append(paths, path)
	}
	return paths
}

func namesOf(paths []schema.Path) (names []string) {
	for _, path := range paths {
		names = append(names, path.Name())
	}
	return names
}
