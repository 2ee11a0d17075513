package scan

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/events"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/row"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/tombstones"
)

// NewFiles returns the files with the rows that a commit took in. Files that it only rewrote keep an
// older sequence number.
func NewFiles(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot) ([]catalog.File, error) {
	if snapshot.Summary()["operation"] == commit.Replace {
		return nil, nil
	}
	files, err := table.AddedFiles(ctx, snapshot)
	return slices.DeleteFunc(files, func(f catalog.File) bool { return f.Sequence != snapshot.Sequence || !f.IsData() }), err
}

// ChangeSchema is the schema of the rows that Changes gives. written is the schema that the snapshot was written with.
func ChangeSchema(snapshot *catalog.Snapshot, written *schema.Field) *schema.Field {
	_, deletesKeys := tombstones.Of(snapshot)
	if !deletesKeys && !listsNoRows(snapshot) && snapshot.Summary()[commit.SummaryTruncated] == "" {
		return written
	}
	root := written.Clone()
	root.Children = append(root.Children, &schema.Field{ID: -1, Name: schema.DeletedColumn, Type: schema.Type{Kind: schema.Boolean}})
	return root
}

// IsByLakemill reports whether a snapshot's summary is that of a writer or of maintenance, and not an engine's.
func IsByLakemill(summary catalog.Summary) bool {
	origin := events.Origin(summary[commit.SummaryOrigin])
	return origin == events.OriginWriter || origin == events.OriginUpkeep
}

// listsNoRows is true for a commit whose added files may have rows that it only carried over, and that stores no list
// of the rows that it took out: a removal, and an engine's delete or overwrite.
func listsNoRows(snapshot *catalog.Snapshot) bool {
	summary := snapshot.Summary()
	edits := summary["operation"] == commit.Overwrite || summary["operation"] == commit.Delete
	return IsRemoval(snapshot) || edits && !IsByLakemill(summary) && summary[commit.SummaryCause] == ""
}

// compareWithParent finds what a commit did to the rows, by the files that it says it has removed and added.
func compareWithParent(ctx context.Context, table *catalog.Table, version Version) (*Difference, error) {
	removed, added, err := committedFiles(ctx, table, version.Snapshot)
	if err != nil {
		return nil, err
	}
	files, err := deltaOf(ctx, table, removed, added, version.Columns, version)
	if err != nil {
		return nil, err
	}
	return compareFiles(ctx, table, files, version, version, "")
}

// Changes calls each with what the commit of a version did: first the keys that it deleted, with DeletedColumn set, and
// then the rows that it took in. After a truncate, every row that the table had counts as deleted. A removal and an
// engine give the whole rows that they took out. written is a selection of the version's columns.
func Changes(ctx context.Context, table *catalog.Table, version Version, written *schema.Field, each func([]byte) error) error {
	snapshot := version.Snapshot
	var marked []byte
	eachDeleted := func(r []byte) error {
		// DeletedColumn is the last column, so its value goes just before the row's end.
		marked = append(marked[:0], r[:len(r)-1]...)
		marked = row.AppendTag(marked, len(written.Children))
		marked = row.AppendWord(marked, 1)
		marked = append(marked, row.End)
		return each(marked)
	}

	if listsNoRows(snapshot) {
		difference, err := compareWithParent(ctx, table, version)
		if err != nil {
			return err
		}
		if err := difference.Left(ctx, written, eachDeleted); err != nil {
			return err
		}
		return difference.Arrived(ctx, written, each)
	}

	if snapshot.Summary()[commit.SummaryTruncated] != "" {
		removed, err := table.RemovedFiles(ctx, snapshot)
		if err != nil {
			return err
		}
		readable, err := withoutRetyped(table, snapshot, written)
		if err != nil {
			return err
		}
		if err := Files(ctx, table, removed, readable, eachDeleted); err != nil {
			return err
		}
	}

	if file, ok := tombstones.Of(snapshot); ok {
		err := tombstones.Read(ctx, table, file, written, func(key tombstones.Key) error {
			if !key.Existed {
				return nil
			}
			return eachDeleted(key.Row)
		})
		if err != nil {
			return err
		}
	}

	files, err := NewFiles(ctx, table, snapshot)
	if err != nil {
		return err
	}
	return Files(ctx, table, files, written, each)
}

// withoutRetyped returns a snapshot's schema for the rows that it has removed. A column to which that very commit gave
// another type, as the reload of a mirror can, is null in them.
func withoutRetyped(table *catalog.Table, snapshot *catalog.Snapshot, written *schema.Field) (*schema.Field, error) {
	former, err := commit.FormerIDs(table.Metadata)
	root := written.Clone()
	for _, f := range former {
		if column := root.FindID(f.Column.Last().ID); column != nil && f.GivenUpBy(snapshot) {
			column.Last().ID = -column.Last().ID // no file has that id
		}
	}
	return root, err
}
