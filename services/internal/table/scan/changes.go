package scan

import (
	"context"
	"slices"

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
	if _, deletes := tombstones.Of(snapshot); !deletes && !IsRemoval(snapshot) && snapshot.Summary()[commit.SummaryTruncated] == "" {
		return written
	}
	root := written.Clone()
	root.Children = append(root.Children, &schema.Field{ID: -1, Name: schema.DeletedColumn, Type: schema.Type{Kind: schema.Boolean}})
	return root
}

// Changes calls each with what a commit did: first the keys that it deleted, with DeletedColumn set, and then the rows
// that it took in. After a truncate, every row that the table had counts as deleted. A removal gives the whole rows
// that it took out.
func Changes(ctx context.Context, table *catalog.Table, snapshot *catalog.Snapshot, written *schema.Field, each func([]byte) error) error {
	var marked []byte
	eachDeleted := func(r []byte) error {
		// DeletedColumn is the last column, so its value goes just before the row's end.
		marked = append(marked[:0], r[:len(r)-1]...)
		marked = row.AppendTag(marked, len(written.Children))
		marked = row.AppendWord(marked, 1)
		marked = append(marked, row.End)
		return each(marked)
	}

	if IsRemoval(snapshot) {
		removal, err := RemovalOf(ctx, table, snapshot)
		if err != nil {
			return err
		}
		return removal.Rows(ctx, written, eachDeleted)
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
