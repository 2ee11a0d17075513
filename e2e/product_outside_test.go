package e2e

// The model test's steps in which a query engine commits through the gateway.

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
	"slices"

	"github.com/apache/iceberg-go"
	"github.com/stretchr/testify/require"
)

// engineCommit is what an engine asks of one version of a table.
type engineCommit struct {
	updates []object
	// onSuccess changes the model.
	onSuccess func()
	// restsOn is the schema of the files or the snapshot that the commit brings, if that may be an earlier one.
	restsOn *iceberg.Schema
	// target is the snapshot of a rollback, which upkeep may archive meanwhile.
	target int64
}

// commitAsEngine plans a commit on the settled table, and reports whether it was accepted. A plan without updates is
// dropped. The commit holds only while main has not moved, so events that wait come after it in the model too.
func (r *productRun) commitAsEngine(table *productTable, what string, plan func(lakeEngine) engineCommit) bool {
	const mostRaces = 20
	openBatch := r.oneIn(2)
	for race := range mostRaces {
		engine := lakeEngine{t: r.t, bucket: r.bucket, table: r.settle(table)}
		commit := plan(engine)
		if commit.updates == nil {
			return false
		}
		if openBatch && race == 0 {
			r.publishTo(ingestTarget(table, ""), 2)
			r.letWriterRead()
		}
		body, err := json.Marshal(engine.request(commit.updates))
		require.NoError(r.t, err)
		reply := r.gateway().do("POST "+tableRoute(table.name), string(body))
		if reply.status == http.StatusOK {
			r.outcome(what + " was committed")
			commit.onSuccess()
			return true
		}
		now := r.loadMetadata(table)
		if reply.status == http.StatusConflict && now.CurrentSnapshotID != engine.table.CurrentSnapshotID {
			r.outcome("an engine lost a race")
			continue
		}
		r.requireExcused(what, reply.text, r.engineExcuses(table, now, commit)...)
		return false
	}
	r.t.Fatalf("%s lost %d races on a table that gets no events", what, mostRaces)
	return false
}

func (r *productRun) engineExcuses(table *productTable, now *lakeTable, commit engineCommit) []productExcuse {
	excuses := []productExcuse{
		{wordsOfSingleWriter, r.singleWriter},
		{"archived", commit.target != 0 && now.snapshot(commit.target) == nil},
		table.cleanedMeanwhile(),
	}
	if commit.restsOn != nil {
		for _, column := range now.givenUp(commit.restsOn) {
			excuses = append(excuses, productExcuse{column, table.changedType[column]})
		}
	}
	return excuses
}

// engineRows draws two rows for one partition, with keys that no event has had.
func (r *productRun) engineRows(table *productTable) []*productEvent {
	var rows []*productEvent
	for range 2 {
		r.lastID++
		event := &productEvent{key: fmt.Sprint("engine", r.lastID)}
		event.row = productRow{"id": r.lastID, "part": "a", "price": r.Int64N(100), "tax": r.Int64N(10)}
		if table.keyed {
			event.rev = r.Int64N(5)
			event.row["key"] = event.key
			event.row["rev"] = event.rev
		}
		r.note("the engine's row for %s: %v", table.name, event.row)
		rows = append(rows, event)
	}
	return rows
}

func writeEngineRows(engine lakeEngine, rows []*productEvent) []iceberg.DataFile {
	var values []productRow
	for _, event := range rows {
		values = append(values, event.row)
	}
	return engine.writeRows(values)
}

func (t *productTable) insert(rows []*productEvent) {
	for _, event := range rows {
		t.rows[event.key] = event
	}
}

// insertAsEngine is followed in a keyed table by an event for one of the new keys, which may be older than its row.
func (r *productRun) insertAsEngine(table *productTable, rows []*productEvent) {
	update := withKey(rows[0].key, r.Int64N(10))
	r.commitAsEngine(table, "an insert", func(engine lakeEngine) engineCommit {
		return engineCommit{updates: engine.addFiles(writeEngineRows(engine, rows)), onSuccess: func() { table.insert(rows) }}
	})
	if table.keyed {
		r.publishOne(table, update)
	}
}

func (r *productRun) engineInserts() {
	table := r.anyTable()
	r.publishOne(table, asUpsert)
	r.insertAsEngine(table, r.engineRows(table))
}

// engineInsertsLate commits files that were written before a widening.
func (r *productRun) engineInsertsLate() {
	table := r.anyTable()
	before := r.withRows(table)
	rows := r.engineRows(table)
	files := writeEngineRows(lakeEngine{t: r.t, bucket: r.bucket, table: before}, rows)
	r.publishOne(table, withFraction(table, r.wholeColumn(table)))
	r.commitAsEngine(table, "an insert of older files", func(engine lakeEngine) engineCommit {
		return engineCommit{updates: engine.addFiles(files), restsOn: before.schema(), onSuccess: func() { table.insert(rows) }}
	})
}

// engineDeletes removes one row by its position. It spares keys that an event has deleted before: the manual does not
// say whether that delete is still remembered afterwards.
func (r *productRun) engineDeletes() {
	table := r.anyTable()
	r.publishOne(table, asUpsert)
	choice := r.Int()
	r.commitAsEngine(table, "a delete", func(engine lakeEngine) engineCommit {
		keys := slices.DeleteFunc(slices.Sorted(maps.Keys(table.rows)), func(key string) bool {
			_, deletedBefore := table.deletedAt[key]
			return deletedBefore
		})
		if len(keys) == 0 {
			return engineCommit{}
		}
		key := keys[choice%len(keys)]
		id := table.rows[key].row["id"]
		r.note("the engine deletes the row of %s with id %v", table.name, id)
		stored := engine.table
		at := slices.IndexFunc(stored.rows, func(row lakeRow) bool { return stored.named(row)["id"] == id })
		deletes := []iceberg.DataFile{engine.writeDelete(stored.rows[at])}
		table.engineDeleted = true
		return engineCommit{updates: engine.addFiles(deletes), onSuccess: func() { delete(table.rows, key) }}
	})
}

// engineAddsColumn also fills it, in rows of its own.
func (r *productRun) engineAddsColumn() {
	table := r.anyTable()
	r.publishOne(table, asUpsert)
	column := fmt.Sprint("remark", r.lastID)
	rows := r.engineRows(table)
	added := r.commitAsEngine(table, "a new column", func(engine lakeEngine) engineCommit {
		return engineCommit{updates: engine.addColumn(column), onSuccess: func() { r.note("%s has the column %s", table.name, column) }}
	})
	if !added {
		return
	}
	for _, event := range rows {
		event.row[column] = "checked"
	}
	r.insertAsEngine(table, rows)
}

// engineSorts often sorts by a column that then gets a fraction.
func (r *productRun) engineSorts() {
	table := r.anyTable()
	r.publishOne(table, asUpsert)
	column := r.wholeColumn(table)
	r.note("the engine sorts %s by %s", table.name, column)
	r.commitAsEngine(table, "a sort order", func(engine lakeEngine) engineCommit {
		field, found := engine.table.schema().FindFieldByName(column)
		require.True(r.t, found, "%s has no column %s", table.name, column)
		return engineCommit{updates: engine.sortBy(field.ID), onSuccess: func() { table.sortedBy[column] = true }}
	})
	if r.oneIn(2) {
		r.publishOne(table, withFraction(table, column))
	}
}

// engineRollsBack goes back to a snapshot that a check has read, often over a widening, a retype or a delete.
func (r *productRun) engineRollsBack() {
	table := r.anyTable()
	r.withRows(table)
	target := len(table.checkpoints) - 1
	if r.oneIn(3) {
		target = max(0, target-r.between(1, 4))
	}
	checkpoint := table.checkpoints[target]
	switch r.IntN(5) {
	case 0:
		r.publishOne(table, withFraction(table, r.wholeColumn(table)))
	case 1:
		r.retypeColumn(table)
	default:
		r.publishTo(r.anyIngestTarget(table), 6)
	}
	// An event for this key loses to its delete, unless that is rolled back.
	key := fmt.Sprint("late", r.lastID)
	if table.ordered {
		r.publishOne(table, withKey(key, 9), asDelete)
	}
	r.note("the engine rolls %s back to its check number %d of %d", table.name, target+1, len(table.checkpoints))
	r.commitAsEngine(table, "a rollback", func(engine lakeEngine) engineCommit {
		snapshot := engine.table.snapshot(checkpoint.snapshotID)
		if snapshot == nil {
			return engineCommit{}
		}
		return engineCommit{
			updates:   engine.moveMain(snapshot.ID),
			target:    snapshot.ID,
			restsOn:   engine.table.schemaByID(snapshot.SchemaID),
			onSuccess: func() { table.productContent = checkpoint.content.clone() },
		}
	})
	r.publishTo(r.anyIngestTarget(table), 4)
	if table.ordered {
		r.publishOne(table, withKey(key, 2))
	}
}
