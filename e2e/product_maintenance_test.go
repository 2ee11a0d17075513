package e2e

// The model test's steps of upkeep: optimize, retype, replay, cleaning and purging.

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/lakemill/lakemill/events"
)

// ensureRows makes sure that a table exists with the usual columns. What else waits for it may go on waiting.
func (r *productRun) ensureRows(table *productTable) {
	if len(table.rows) == 0 {
		r.withRows(table)
	}
}

func (r *productRun) optimize() {
	table := r.anyTable()
	r.ensureRows(table)
	r.publishGood()
	args := []string{"optimize", table.name}
	if r.oneIn(2) {
		args = append(args, "--full")
	}
	r.askForCommit(table)
	r.attempt(args, table.cleanedMeanwhile())
}

func (r *productRun) retype() {
	table := r.anyTable()
	r.ensureRows(table)
	r.publishGood()
	r.retypeColumn(table)
}

func (r *productRun) retypeColumn(table *productTable) {
	column := r.oneOf(productNumbers...)
	newType := r.oneOf("double", "long", "string")
	sorted := productExcuse{"sort order", table.sortedBy[column]}
	if !r.attempt([]string{"retype", table.name, column, newType}, sorted, table.cleanedMeanwhile()) {
		return
	}
	table.changedType[column] = true
	if newType == "string" {
		table.textColumns[column] = true
	}
}

// replay sends the rejects through again, often after the change of settings that lets them land.
func (r *productRun) replay() {
	table := r.anyTable()
	if r.oneIn(2) {
		r.setOnMismatch(table, "reject")
		r.publishOne(table, withMisfit)
		r.publishBad()
	}
	r.withRows(table)
	if table.mismatchNow() == "fail" || !r.oneIn(3) {
		r.setOnMismatch(table, "rescue")
		r.settle(table)
	}
	r.replayRejects(table)
}

// replayRejects is for a table that is settled.
func (r *productRun) replayRejects(table *productTable) {
	r.attempt([]string{"rejects", "replay", table.name})
	again := table.rejects
	table.rejects = nil
	r.check(table, again)
	if len(table.rejects) < len(again) {
		r.outcome("a replay landed rejects")
	}
}

// clean lets snapshots and their files go at once, and sometimes leaves it so for the rest of the run.
func (r *productRun) clean() {
	table := r.anyTable()
	r.withRows(table)
	var deleted atomic.Bool
	r.store.set(func(w http.ResponseWriter, request *http.Request, pass func(http.ResponseWriter)) {
		pass(w)
		if request.Method == http.MethodDelete && strings.Contains(request.URL.Path, "/warehouse/"+table.folder()) {
			deleted.Store(true)
		}
	})
	defer r.store.set(nil)
	table.noGrace = true
	r.set(table, "snapshot.keep.duration=0", "lakemill.clean.grace=0")
	if r.awhile(time.Second, deleted.Load) {
		r.outcome("cleaning deleted files")
	}
	r.publishGood()
	if r.oneIn(2) {
		r.set(table, "snapshot.keep.duration=12h")
	}
}

// folder is the part of an object's key that names the table.
func (t *productTable) folder() string { return strings.Replace(t.name, ".", "/", 1) + "/" }

// purge lets committed messages go while others wait, and then has the writer read those again.
func (r *productRun) purge() {
	r.setAll("lakemill.ingest.keep=0")
	r.publishTo(r.anyIngestTarget(r.main), 2)
	r.floodSide()
	r.killNow()
}

// floodSide commits so many messages on one subject of the side table that they are purged at once, whatever waits
// before them on the stream.
func (r *productRun) floodSide() {
	target := ingestTarget(r.side, ".flood.all")
	noted := len(r.journal)
	r.publishTo(target, ingestCap/2)
	r.journal = slices.Delete(r.journal, noted+1, len(r.journal)-1)
	r.settle(r.side)
	stream, err := r.js.Stream(r.ctx(), events.IngestStream)
	require.NoError(r.t, err)
	purged := func() bool {
		_, err := stream.GetLastMsgForSubject(r.ctx(), target.subject)
		return err != nil
	}
	if r.awhile(2*time.Second, purged) {
		r.outcome("purging removed messages")
	}
}
