package pipeline

import (
	"context"
	"slices"

	"github.com/lakemill/lakemill/services/internal/control/settings"
	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/platform/store"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
)

// rewriter replaces files of the table as a part of a batch's commit: for copy-on-write, and to widen a column.
type rewriter struct {
	store    store.Store
	settings *settings.Table
	scratch  string
}

// replacement says which files to rewrite, and which of their rows stay.
type replacement struct {
	// files are removed from the table.
	files []catalog.File
	// deletes are further delete files, which are applied and stay in the table.
	deletes []catalog.File
	// keep reports whether a row stays. If it is nil, each row does that no delete file takes.
	keep func(row []byte) bool
	// moves, if set, learns where the rows have gone.
	moves *rewrite.Moves
}

// rewriteAll makes the change replace every file of the table with ones in the change's schema. It fills in the files of old.
func (r *rewriter) rewriteAll(ctx context.Context, head *catalog.Table, change *commit.Change, old replacement) (err error) {
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	old.files, err = head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	change.Alone = true
	return r.replace(ctx, head, change, old)
}

// replace stores the rows that stay in new files, and makes the change add those and remove the old ones.
func (r *rewriter) replace(ctx context.Context, head *catalog.Table, change *commit.Change, old replacement) (err error) {
	change.Operation = commit.Overwrite
	for _, file := range old.files {
		change.Remove = append(change.Remove, file.FilePath())
	}
	job := rewrite.Job{
		Store:      r.store,
		Table:      head,
		Write:      change.Write,
		Columns:    change.Columns,
		Spec:       change.Spec,
		Keep:       old.keep,
		Moves:      old.moves,
		Format:     r.settings.LandingFormat,
		TargetSize: r.settings.Maintenance.TargetSize,
		Scratch:    r.scratch,
	}
	change.Add, err = job.Run(ctx, slices.Concat(old.files, old.deletes))
	return err
}
