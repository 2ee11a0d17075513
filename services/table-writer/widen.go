package tablewriter

import (
	"context"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/datafile"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// widenLimit is the size from which a table is not rewritten for the sake of one fraction.
const widenLimit = 1 << 30

// canWiden decides, once the sealed batches have committed, whether a long column can become a double.
func (a *attempt) canWiden(ctx context.Context, id int) (bool, error) {
	for a.unended.Load() > 0 && ctx.Err() == nil {
		select {
		case <-a.ended:
		case <-ctx.Done():
		}
	}
	// The signal may also have been for a batch that is due.
	if a.ended.Raise(); ctx.Err() != nil {
		return false, ctx.Err()
	}
	// While other shards keep committing, the rewrite may never get through. The value is then rescued.
	if a.lostWidenings >= 5 {
		return false, nil
	}
	head, err := a.committer.Load(ctx)
	if err != nil {
		return false, err
	}
	return widens(ctx, head, id, widenLimit)
}

func widens(ctx context.Context, head *catalog.Table, id int, limit int64) (bool, error) {
	columns := head.Columns().Clone()
	path := columns.FindID(id)
	if path == nil {
		return false, commit.ErrStale
	}
	if commit.Declared(head.Metadata)(id) || commit.CanReplace(head.Metadata, path.Last()) != nil {
		return false, nil
	}
	totals, err := head.Totals(ctx, head.Current())
	if err != nil || totals.Bytes >= limit {
		return false, err
	}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return false, err
	}
	if ok, err := canCarry(ctx, head, files); !ok {
		return false, err
	}
	// An equality delete names its columns by id too.
	if slices.ContainsFunc(files, func(f catalog.File) bool { return slices.Contains(f.EqualityFieldIDs(), id) }) {
		return false, nil
	}
	// Reading the column as a double fails on the first value that would be rounded.
	path.Last().Kind = schema.Double
	files = slices.DeleteFunc(files, func(f catalog.File) bool {
		return !f.IsData() || small(f.LowerBoundValues()[id]) && small(f.UpperBoundValues()[id])
	})
	err = scan.Files(ctx, head, files, columns.Select(path), func([]byte) error { return nil })
	if errors.Is(err, datafile.ErrRounded) {
		return false, nil
	}
	return err == nil, err
}

// canCarry reports whether a rewrite can read all the values of the files. It cannot once an engine has
// brought back a file from before a retype.
func canCarry(ctx context.Context, head *catalog.Table, files []catalog.File) (bool, error) {
	former, err := commit.FormerIDs(head.Metadata)
	if err != nil {
		return false, err
	}
	retyped := slices.DeleteFunc(former, func(f commit.FormerID) bool { return f.Widened })
	for _, file := range files {
		held, err := commit.HeldBy(ctx, head, file, retyped)
		if err != nil || len(held) > 0 {
			return false, err
		}
	}
	return true, nil
}

// small reports whether a bound is known, and in the range where a double holds every whole number.
func small(bound []byte) bool {
	if len(bound) != 8 {
		return false
	}
	n := int64(binary.LittleEndian.Uint64(bound))
	return n >= -1<<53 && n <= 1<<53
}

// rewriteAll makes the change replace every file of the table with one in the change's schema. keep
// says which rows stay, or is nil for all.
func (a *attempt) rewriteAll(ctx context.Context, head *catalog.Table, change *commit.Change, keep func([]byte) bool) error {
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	change.Alone = true
	return a.replace(ctx, head, change, files, nil, keep)
}

// replace makes the change remove files, and add their rows again but for those that deletes or keep take.
func (a *attempt) replace(ctx context.Context, head *catalog.Table, change *commit.Change, files, deletes []catalog.File, keep func([]byte) bool) (err error) {
	change.Operation = commit.Overwrite
	for _, file := range files {
		change.Remove = append(change.Remove, file.FilePath())
	}
	change.Add, err = rewrite.Job{
		Store: a.Store, Table: head, Write: change.Write, Columns: change.Columns, Spec: change.Spec, Keep: keep,
		Format: a.settings.LandingFormat, TargetSize: a.settings.Maintenance.TargetSize, Scratch: a.Scratch,
	}.Run(ctx, slices.Concat(files, deletes))
	return err
}
