package e2e

// The model test's reads of each table's read-optimized view.

import (
	"fmt"
	"net/http"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// readView returns nil if the gateway serves no view of the table. It tries again only if the view has moved meanwhile,
// since cleaning must spare the files of the current one, also with no grace.
func (r *productRun) readView(table *productTable) *lakeTable {
	var failed string
	var failure error
	for {
		reply := r.gateway().do("GET "+tableRoute(table.name+"_ro"), "")
		if reply.status == http.StatusNotFound {
			return nil
		}
		require.NotEqual(r.t, failed, reply.text, "an outside reader fails on the view of %s: %v", table.name, failure)
		failed = reply.text
		if reply.status != http.StatusOK {
			continue
		}
		view, err := parseLakeTable(reply.text)
		require.NoError(r.t, err)
		failure = view.load(r.bucket)
		if failure == nil {
			return view
		}
	}
}

func (t *lakeTable) namedRows() (rows []productRow) {
	for _, row := range t.rows {
		rows = append(rows, t.named(row))
	}
	return rows
}

// checkView requires that a table's view has only what every engine reads, does not go back, and has the rows of the
// commit that it names. Those are the model's if a check has read that commit, and else what an outside reader finds there.
func (r *productRun) checkView(table *productTable, stored *lakeTable) {
	view := r.readView(table)
	if view == nil || len(view.Snapshots) == 0 {
		require.Zero(r.t, table.viewedThrough, "the view of %s has gone back to nothing", table.name)
		return
	}
	require.GreaterOrEqual(r.t, view.LastSequence, table.viewedThrough, "the view of %s has gone back", table.name)
	table.viewedThrough = view.LastSequence
	entries, err := view.liveEntries(r.bucket)
	require.True(r.t, err == nil || table.noGrace, err)
	for _, entry := range entries {
		file := entry.DataFile()
		fits := file.FileFormat() == iceberg.ParquetFile && file.ContentType() != iceberg.EntryContentEqDeletes
		require.True(r.t, fits, "the view of %s has %s", table.name, file.FilePath())
	}

	what := fmt.Sprintf("the view of %s differs from its commit %d", table.name, view.CurrentSnapshotID)
	at := slices.IndexFunc(table.checkpoints, func(c productCheckpoint) bool { return c.snapshotID == view.CurrentSnapshotID })
	if at >= 0 {
		then := productTable{productContent: table.checkpoints[at].content, textColumns: table.textColumns}
		r.requireNone(then.compareRows(view.namedRows()), what)
		r.outcomes.add("a view equalled the model")
		return
	}
	if then := r.readAt(table, stored, view.CurrentSnapshotID); then != nil {
		require.ElementsMatch(r.t, then.namedRows(), view.namedRows(), what)
		r.outcomes.add("a view equalled its commit")
	}
}

// readAt reads an earlier snapshot of a version. It returns nil if that has been archived or cleaned.
func (r *productRun) readAt(table *productTable, stored *lakeTable, snapshotID int64) *lakeTable {
	snapshot := stored.snapshot(snapshotID)
	if snapshot == nil {
		return nil
	}
	then := &lakeTable{
		Schemas: stored.Schemas, CurrentSchemaID: snapshot.SchemaID, Specs: stored.Specs,
		Snapshots: stored.Snapshots, CurrentSnapshotID: snapshotID,
	}
	if err := then.load(r.bucket); err != nil {
		require.True(r.t, table.noGrace, "an outside reader fails on the snapshot %d of %s: %v", snapshotID, table.name, err)
		return nil
	}
	return then
}

// requireViewCatchesUp converts a settled table, after which its view must have the model's rows.
func (r *productRun) requireViewCatchesUp(table *productTable) {
	if r.readView(table) == nil {
		return
	}
	r.set(table, "write.format.default=parquet")
	r.run("optimize", table.name)
	// A table that only had Avro files left from earlier settings may have had them removed by its writer.
	if view := r.readView(table); view != nil {
		r.requireNone(table.compareRows(view.namedRows()), "after `lakemill optimize`, the view of "+table.name+" differs from the model")
		r.outcomes.add("a view caught up")
	}
}

// convertForView has a table land as Avro, with each plan converting all of it. Its view must then reach the model by
// itself, and the checks of later steps find it moving.
func (r *productRun) convertForView() {
	table := r.anyTable()
	r.set(table, "lakemill.write.format=avro", "write.format.default=parquet",
		"self-optimizing.enabled=true", "self-optimizing.rewrite-all-avro=true")
	r.publishOne(table, asUpsert)
	r.publishGood()
	r.settle(table)
	eventually(r.t, "the view of "+table.name+" to equal the model", func() bool {
		view := r.readView(table)
		require.NotNil(r.t, view, "%s lands as Avro, and has no view", table.name)
		return len(view.Snapshots) > 0 && len(table.compareRows(view.namedRows())) == 0
	})
	r.outcome("a view caught up by itself")
	r.publishGood()
}
