package e2e

// The model test's steps that take rows out of a table: `lakemill delete`, and data expiry.

import (
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"
)

// productRemoval is a delete or an expiry, and the keys of the rows that it takes.
type productRemoval struct {
	table *productTable
	args  []string
	keys  []string
}

// planDelete picks rows of a settled table by their ids, and so by no column that may have changed its type. It spares
// the keys that an event has deleted before, since that delete may or may not be remembered afterwards.
func (r *productRun) planDelete() productRemoval {
	table := r.anyTable()
	r.publishGood()
	r.withRows(table)
	removal := productRemoval{table: table}
	part := r.oneOf("a", "b", "c")
	ids := []string{"-1"}
	for _, key := range slices.Sorted(maps.Keys(table.rows)) {
		row := table.rows[key].row
		_, deletedBefore := table.deletedAt[key]
		if !deletedBefore && (row["part"] == part || r.oneIn(4)) && len(ids) < 50 {
			ids = append(ids, fmt.Sprint(row["id"]))
			removal.keys = append(removal.keys, key)
		}
	}
	removal.args = []string{"delete", table.name, "--yes", "--where", "row.id in [" + strings.Join(ids, ", ") + "]"}
	return removal
}

// planExpiry gives a table some rows that are too old, and one that is not. Its other rows have no time, and must stay.
func (r *productRun) planExpiry() productRemoval {
	table := r.anyTable()
	removal := productRemoval{table: table, args: []string{"optimize", table.name}}
	publishAged := func(age time.Duration) {
		changes := []eventChange{func(fields object, _ *productEvent) { fields["seen"] = time.Now().Add(-age).Unix() }}
		if table.keyed {
			changes = append(changes, withKey(fmt.Sprint("aged", r.lastID), 5))
		}
		r.publishOne(table, changes...)
	}
	for range r.between(1, 3) {
		publishAged(48 * time.Hour)
	}
	publishAged(0)
	r.publishGood()
	r.settle(table)

	// A rollback may have brought back the old rows of earlier steps.
	for _, key := range slices.Sorted(maps.Keys(table.rows)) {
		seen, err := strconv.ParseInt(fmt.Sprint(table.rows[key].row["seen"]), 10, 64)
		if err == nil && time.Since(time.Unix(seen, 0)) > 24*time.Hour {
			removal.keys = append(removal.keys, key)
		}
	}
	return removal
}

// prepareExpiry sets all but data-expire.enabled.
func (r *productRun) prepareExpiry(table *productTable) {
	r.set(table, "data-expire.field=seen", "data-expire.retention-time=1d", "data-expire.level=row",
		"data-expire.datetime-number-format=TIMESTAMP_S", "data-expire.base-on-rule="+r.oneOf("CURRENT_TIME", "LAST_COMMIT_TIME"))
}

// remove runs the command until its rows are gone, and checks the table. Then an older event for one of the keys must make
// a row again.
func (r *productRun) remove(removal productRemoval) {
	table := removal.table
	for !r.attempt(removal.args, table.cleanedMeanwhile()) {
		r.outcome("a removal met cleaning")
	}
	for _, key := range removal.keys {
		delete(table.rows, key)
	}
	r.settle(table)
	if table.keyed && len(removal.keys) > 0 {
		r.publishOne(table, withKey(removal.keys[0], 0))
	}
}

func (r *productRun) deleteRows() { r.remove(r.planDelete()) }

func (r *productRun) killDuringDelete() {
	removal := r.planDelete()
	var client *process
	r.killAt(r.anyWrite(removal.table), func(seen func() bool) bool {
		r.note("lakemill %s", strings.Join(removal.args, " "))
		client = spawn(r.t, r.command(removal.args...))
		r.awhile(2*time.Second, func() bool { return seen() || !client.running() })
		// Half of the clients go on asking, so that the next process takes their task up.
		if r.oneIn(2) {
			client.kill()
		}
		return seen()
	})
	client.wait()
	r.requireAllOrNone(removal)
	r.remove(removal)
}

// requireAllOrNone reads a table whose removal was cut short.
func (r *productRun) requireAllOrNone(removal productRemoval) {
	table := removal.table
	rows := r.readTable(table).namedRows()
	if len(table.compareRows(rows)) == 0 {
		return
	}
	after := productTable{productContent: table.clone(), textColumns: table.textColumns}
	for _, key := range removal.keys {
		delete(after.rows, key)
	}
	r.requireNone(after.compareRows(rows), table.name+" has neither all nor none of the rows that were being removed")
}

func (r *productRun) expireRows() {
	removal := r.planExpiry()
	r.prepareExpiry(removal.table)
	r.finishExpiry(removal)
}

func (r *productRun) killDuringExpiry() {
	removal := r.planExpiry()
	r.prepareExpiry(removal.table)
	r.killAt(r.anyWrite(removal.table), func(seen func() bool) bool {
		// The kill may come before the command has its answer.
		args := []string{"config", "set", "table." + removal.table.name + ".data-expire.enabled=true"}
		r.note("lakemill %s", strings.Join(args, " "))
		client := spawn(r.t, r.command(args...))
		r.awhile(2*time.Second, seen)
		client.kill()
		client.wait()
		return seen()
	})
	r.requireAllOrNone(removal)
	r.finishExpiry(removal)
}

// finishExpiry turns expiry on, and then off again. Rows that a rollback brings back would otherwise go at a time that
// the model cannot know.
func (r *productRun) finishExpiry(removal productRemoval) {
	r.set(removal.table, "data-expire.enabled=true")
	r.remove(removal)
	r.set(removal.table, "data-expire.enabled=false")
}
