package pipeline

import (
	"context"
	"errors"
	"slices"

	"github.com/google/uuid"

	"github.com/lakemill/lakemill/services/internal/iceberg/catalog"
	"github.com/lakemill/lakemill/services/internal/iceberg/schema"
	"github.com/lakemill/lakemill/services/internal/ingest/rowbuild"
	"github.com/lakemill/lakemill/services/internal/table/commit"
	"github.com/lakemill/lakemill/services/internal/table/drift"
	"github.com/lakemill/lakemill/services/internal/table/rewrite"
	"github.com/lakemill/lakemill/services/internal/table/scan"
)

// This file has what a table needs to follow a database's table, whose changes come from Debezium.

// followDatabase gives the row builder what the table remembers of the database.
func followDatabase(options *rowbuild.Options, table *planner) error {
	// The state outlives a drop.
	if len(table.columns.Children) > 0 {
		options.Source = table.state.Drift.Source
	}
	// A database's key is unique in its table. Rows that were written under another rule keep that.
	if options.Source.TableWideKey || table.settings.Debezium() && !table.opened.MayHaveRows() {
		options.Source.TableWideKey = true
		options.Scope = nil
	}

	former, err := commit.FormerIDs(table.opened)
	for _, f := range former {
		if !f.Widened {
			options.RetypedByUser = append(options.RetypedByUser, f.Column[0].ID)
		}
	}
	return err
}

// canRetype is rowbuild.Options.CanRetype. It first waits for the sealed batches to commit, since the answer depends on
// their values too.
func (w *widener) canRetype(ctx context.Context, check rowbuild.RetypeCheck) (obstacle string, err error) {
	if err := w.inFlight.drain(ctx); err != nil {
		return "", err
	}
	head, err := w.committer.Load(ctx)
	if err != nil {
		return "", err
	}
	return obstacleToRetype(ctx, head, check)
}

var errMisfit = errors.New("a value does not fit")

func obstacleToRetype(ctx context.Context, head *catalog.Table, check rowbuild.RetypeCheck) (string, error) {
	column := head.Columns().FindID(check.Columns.Children[0].ID)
	if column == nil {
		return "", commit.ErrStale
	}
	if obstacle := commit.CanReplace(head.Metadata, column.Last()); obstacle != nil {
		return obstacle.Error(), nil //nolint:nilerr // it is the answer, and no failure
	}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return "", err
	}
	readable, err := allValuesReadable(ctx, head, files)
	if err != nil {
		return "", err
	}
	if !readable {
		return "is in a table that has files from before an earlier change of type", nil
	}
	if check.Fits == nil {
		return "", nil
	}

	err = scan.Files(ctx, head, files, check.Columns, func(r []byte) error {
		if !check.Fits(r) {
			return errMisfit
		}
		return nil
	})
	if errors.Is(err, errMisfit) {
		return rowbuild.MisfitKey, nil
	}
	return "", err
}

// convertStored rewrites the table in the schema of a batch that has changed the types of some columns. That is a commit
// of its own, so the batch is then merged as any other.
func (c *commitStage) convertStored(ctx context.Context, b *batch) error {
	committer := c.table.Committer
	head, err := committer.Load(ctx)
	if err != nil {
		return err
	}
	change := &commit.Change{Kind: commit.Retype, ID: uuid.NewString(), Run: c.jobRun(), Shape: b.change.Shape}
	if err := commit.CheckColumns(head, change); err != nil {
		return err
	}
	state, err := commit.StateOf(head)
	if err != nil {
		return err
	}
	change.Keyed = keyAfterConversion(head, state.Key, change.Columns)
	// The declared types on record stay the old ones until the batch commits. If its events come again, those from
	// before the change of type then do not change it back.
	change.Drift = &drift.Update{Source: state.Drift.Source, Warnings: b.rows.Drift.Warnings}
	files, err := head.LiveFiles(ctx, head.Current())
	if err != nil {
		return err
	}
	for _, file := range files {
		change.Remove = append(change.Remove, file.FilePath())
	}

	writeFiles := func(ctx context.Context, base *catalog.Table) (err error) {
		conversion := rowbuild.NewConversion(change.Before, &b.rows)
		job := rewrite.Job{
			Store: committer.Store, Table: base, Write: change.Write,
			Columns: change.Columns, From: conversion.From, Convert: conversion.Convert, Spec: change.Spec,
			Format: c.settings.TargetFormat, TargetSize: c.settings.Maintenance.TargetSize, Scratch: c.uploader.rewriter.scratch,
		}
		change.Add, err = job.Run(ctx, files)
		change.Rescued = conversion.Rescued()
		return err
	}
	c.log.Info("rewriting the table, since the database has changed a column's type", "table", c.table.Name, "files", len(files))
	_, err = committer.Run(ctx, commit.Transaction{
		Policy: c.policy, Outbox: c.table.Outbox, Change: change, Base: head, Owner: commit.OwnerOfShard(c.table.Shard),
		WriteFiles: writeFiles,
	})
	// The rewrite has also widened the columns that the batch has.
	b.rows.Widened = false
	return err
}

// keyAfterConversion returns the key of a table under the ids that new columns have, or nil if it has none yet.
func keyAfterConversion(head *catalog.Table, key []int, columns *schema.Field) *commit.Keyed {
	if key == nil || head.Current() == nil {
		return nil
	}
	key = slices.Clone(key)
	for i, id := range key {
		if path := head.Columns().FindID(id); path != nil && columns.Find(path.Name()) != nil {
			key[i] = columns.Find(path.Name()).Last().ID
		}
	}
	return &commit.Keyed{Key: key, Rows: commit.Rows(head.Current())}
}
